"""Places one camera by the scene that calibrated cameras see at the same time. They stay as they are."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from robostage.calibration import bundle, features, tracks
from robostage.calibration.model import Eye, Model, Observations
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.jobs import threads
from robostage.rig.calibration import Calibrated

_NEIGHBOURS = 6
_LEAST_POINTS = 25
_AGREES = 0.003  # of the image's width
_MOST_M, _MOST_DEG = 0.01, 0.5


class Placed(NamedTuple):
    world_from_camera: Floats
    uncertainty_m: float
    uncertainty_deg: float

    def agrees_with(self, world_from_camera: Floats, slack_deg: float) -> bool:
        apart_m = np.linalg.norm((self.world_from_camera - world_from_camera)[:3, 3])
        apart_deg = poses.angle_deg(self.world_from_camera, world_from_camera)
        return bool(apart_m < 0.002 + self.uncertainty_m and apart_deg < slack_deg + self.uncertainty_deg)


class Witnesses:
    def __init__(self, cameras: Mapping[str, tuple[Calibrated, Pixels]]) -> None:
        self._cameras = {name: each for name, each in cameras.items() if each[0].mount is not None}
        self._features = functools.cache(lambda name: features.describe(self._cameras[name][1]))

    def _eye(self, name: str) -> Eye:
        known = self._cameras[name][0]
        return Eye(name, known.lens, np.array(known.link_from_camera), knows_lens=True, knows_pose=True)

    def place(self, grey: Pixels, lens: Lens, near: Floats | None) -> Placed | None:
        """`near` is about where it is."""
        if len(self._cameras) < 2 or near is None:
            return None
        eyes = sorted(
            map(self._eye, self._cameras), key=lambda eye: float(np.linalg.norm((eye.link_from_camera - near)[:3, 2:]))
        )
        eyes, own = eyes[:_NEIGHBOURS], features.describe(grey)
        views = [tracks.View(index, 0, self._cameras[eye.name][1]) for index, eye in enumerate(eyes)]
        images, pairs = (
            threads.each(self._features, [eye.name for eye in eyes]),
            list(itertools.combinations(range(len(eyes)), 2)),
        )
        matched = dict(
            zip(pairs, threads.each(lambda pair: features.match(images[pair[0]], images[pair[1]]), pairs), strict=True)
        )
        model = tracks.from_matches(Model(eyes), views, images, matched, _AGREES)
        body_at = {
            (eye, *pixel): body
            for (eye, _, body), pixel in zip(model.seen.indices.tolist(), model.seen.pixels.tolist(), strict=True)
        }
        pixel_of = {
            body_at[key]: own.pixels[i]
            for index, image in enumerate(images)
            for i, j in features.match(own, image)
            if (key := (index, *image.pixels[j])) in body_at
        }
        if len(pixel_of) < _LEAST_POINTS:
            return None
        bodies, pixels = np.array(list(pixel_of)), np.array(list(pixel_of.values()))
        rays, reach = lens.rays(pixels), _AGREES * max(lens.size_px) / lens.focal_px
        flat, points_m = rays[:, :2] / rays[:, 2:].clip(0.05), model.world_from_body[bodies, :3, 3]
        _, turn, shift_m, agreeing = cv2.solvePnPRansac(
            points_m, flat, np.eye(3), None, reprojectionError=reach, flags=cv2.SOLVEPNP_SQPNP
        )
        if agreeing is None or len(agreeing) < _LEAST_POINTS:
            return None
        eye = Eye("moved", lens, poses.inverse(poses.pose(shift_m.ravel(), cv2.Rodrigues(turn)[0])), knows_lens=True)
        seen = Observations.of(len(eyes), bodies, pixels)[agreeing.ravel().astype(np.int64)]
        model = replace(model, eyes=[*eyes, eye], seen=Observations.join([model.seen, seen]))
        model = bundle.adjust(tracks.sharpen(model, [*views, tracks.View(len(eyes), 0, grey)]))
        if (model.seen.eye == len(eyes)).sum() < _LEAST_POINTS:
            return None
        spread = 2 * bundle.deviations(model)[-1]
        placed = Placed(
            model.eyes[-1].link_from_camera,
            float(np.linalg.norm(spread[:3])),
            float(np.degrees(np.linalg.norm(spread[3:6]))),
        )
        return placed if placed.uncertainty_m < _MOST_M and placed.uncertainty_deg < _MOST_DEG else None
