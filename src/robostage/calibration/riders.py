"""Places a camera on the arm by the still scene that it sees from the arm's known poses. It needs no board."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from robostage.calibration import features, tracks
from robostage.calibration.model import Model
from robostage.calibration.tracks import View
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.geometry.lens import Lens
from robostage.jobs import threads

_PARTNERS = 4
_LEAST_MATCHES, _LEAST_PAIRS = 15, 3
_PER_PAIR = 12
_RIDES_ALONG_PX = 3.0
_AGREES = 0.006  # of the image's width


def _matches(a: features.Features, b: features.Features) -> Ints:
    matches = features.match(a, b)
    matches = matches[np.hypot(*(a.pixels[matches[:, 0]] - b.pixels[matches[:, 1]]).T) > _RIDES_ALONG_PX]
    none = np.zeros((0, 2), np.int64)
    if len(matches) < _LEAST_MATCHES:
        return none
    agrees = cv2.findFundamentalMat(a.pixels[matches[:, 0]], b.pixels[matches[:, 1]], cv2.USAC_DEFAULT, 2.0, 0.999)[1]
    return none if agrees is None or agrees.sum() < _LEAST_MATCHES else np.array(matches[agrees.ravel() > 0])


def _fit_mount(lens: Lens, knows_lens: bool, first_from_second: Floats, pixels: Floats) -> tuple[Floats, Lens] | None:
    """The mount that makes each match's two rays meet, from a start in each of 24 directions."""
    rays = lens.rays(pixels)

    def unpack(values: Floats) -> tuple[Floats, float]:
        return poses.pose(values[3:6], cv2.Rodrigues(values[:3])[0]), 1.0 if knows_lens else float(
            np.exp(values[6].clip(-2, 2))
        )

    def misses(values: Floats) -> Floats:
        link_from_camera, zoom = unpack(values)
        own = rays * (1, 1, zoom)
        a, b = (own / np.linalg.norm(own, axis=-1, keepdims=True) @ link_from_camera[:3, :3].T).transpose(1, 0, 2)
        b = np.einsum("nij,nj->ni", first_from_second[:, :3, :3], b)
        baseline = poses.apply(first_from_second, link_from_camera[:3, 3]) - link_from_camera[:3, 3]
        normals = np.cross(baseline, a), np.cross(baseline, b)
        angles = np.einsum("ni,ni->n", normals[0], b) / np.sqrt(sum((n**2).sum(axis=1) for n in normals) + 1e-12)
        return np.asarray(angles * zoom * lens.focal_px / max(lens.size_px))

    starts = [np.append(turn, np.zeros(4)) for turn in Rotation.create_group("O").as_rotvec()]
    rough = [least_squares(misses, start, loss="soft_l1", f_scale=0.02, max_nfev=12) for start in starts]
    fine = [
        least_squares(misses, each.x, loss="cauchy", f_scale=_AGREES / 2)
        for each in sorted(rough, key=lambda r: r.cost)[:4]
    ]
    best = min(fine, key=lambda each: each.cost)
    if np.mean(abs(best.fun) < _AGREES) < 0.6:
        return None
    link_from_camera, zoom = unpack(best.x)
    return link_from_camera, lens if knows_lens else lens.zoomed(zoom)


def place_by_scene(model: Model, views: Sequence[View]) -> Model | None:
    """`views` are one eye's. The result has its mount, and the points that it saw."""
    index, links = views[0].eye, poses.inverse(model.link_from_world[[view.link for view in views]])
    images = threads.each(lambda view: features.describe(view.grey), views)
    apart = poses.angle_deg(links[:, None], links) + 150 * np.linalg.norm(
        links[:, None, :3, 3] - links[:, :3, 3], axis=2
    )
    pairs = sorted(
        {
            (min(a, int(b)), max(a, int(b)))
            for a, row in enumerate(apart)
            for b in np.argsort(row)[: _PARTNERS + 1]
            if a != b
        }
    )
    matched = dict(
        zip(pairs, threads.each(lambda pair: _matches(images[pair[0]], images[pair[1]]), pairs), strict=True)
    )
    if len(matched := {pair: matches for pair, matches in matched.items() if len(matches)}) < _LEAST_PAIRS:
        return None
    few = [(a, b, i, j) for (a, b), matches in matched.items() for i, j in matches[:: len(matches) // _PER_PAIR + 1]]
    first_from_second = np.array([poses.inverse(links[a]) @ links[b] for a, b, *_ in few])
    pixels = np.array([(images[a].pixels[i], images[b].pixels[j]) for a, b, i, j in few])
    eye = model.eyes[index]
    if (mounted := _fit_mount(eye.lens, eye.knows_lens, first_from_second, pixels)) is None:
        return None
    model = model.with_eye(index, replace(eye, link_from_camera=mounted[0], lens=mounted[1]))
    own = tracks.from_matches(
        Model(model.eyes, link_from_world=model.link_from_world), views, images, matched, 3 * _AGREES
    )
    if not len((own := tracks.sharpen(own, views)).seen):
        return None
    return replace(model, eyes=own.eyes).plus_points(own.world_from_body[:, :3, 3], own.seen)
