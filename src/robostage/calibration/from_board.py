"""A first estimate from a board's corners: each lens alone, and then the cameras one by one."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from robostage.calibration import bundle, holdout
from robostage.calibration.model import BOARD, Eye, Model, Observations
from robostage.calibration.watching import Spotted, Watch
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens, pinhole_matrix

LEAST_SHARED = 3
_FOVS_DEG = 12, 25, 40, 55, 70, 85, 100, 120
_FISHEYE_FOVS_DEG = 90, 120, 150, 185
_VIEWS_FOR_FOCAL, _VIEWS_FOR_LENS = 8, 40
_CANDIDATES = 12


class Alone(NamedTuple):
    """One camera, as its own views of the board show it."""

    eye: Eye
    camera_from_board: dict[int, Floats]
    spotted: Mapping[int, Spotted]
    error_px: float


def observations_of(eye: int, spotted: Mapping[int, Spotted], corners_m: Floats) -> Observations:
    """Each instant is a body."""
    return Observations.join(
        [
            Observations.of(eye, instant, each.pixels, corners_m[each.ids], 0, each.velocity_px_s, each.doubt)
            for instant, each in spotted.items()
        ]
    )


def board_pose(lens: Lens, seen: Spotted, corners_m: Floats) -> Floats:
    """camera_from_board. It is solved as if the camera faced the board, which suits a fisheye too."""
    rays = lens.rays(seen.pixels)
    middle = rays.mean(axis=0)
    camera_from_facing = poses.look_at((0, 0, 0), middle, np.eye(3)[np.abs(middle).argmin()])
    facing = rays @ camera_from_facing[:3, :3]
    flat = facing[:, :2] / facing[:, 2:].clip(0.05)
    try:
        _, turn, shift_m = cv2.solvePnP(corners_m[seen.ids], flat, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # a lens that is far from right can squeeze the corners into one
        turn, shift_m = np.zeros(3), np.array([0.0, 0.0, 1.0])
    return camera_from_facing @ poses.pose(shift_m.ravel(), cv2.Rodrigues(turn)[0])


def _own_model(eye: Eye, views: Sequence[Spotted], corners_m: Floats) -> Model:
    boards = np.array([board_pose(eye.lens, seen, corners_m) for seen in views])
    held = replace(eye, knows_pose=True, delay_deviation_s=0.0)
    still = {number: seen._replace(doubt=1.0) for number, seen in enumerate(views)}
    return Model([held]).plus(boards, BOARD, observations_of(0, still, corners_m))


def _spread(views: Sequence[Spotted], count: int) -> list[Spotted]:
    return [views[index] for index in np.unique(np.linspace(0, len(views) - 1, count).round().astype(int))]


def guess_lens(size_px: tuple[int, int], views: Sequence[Spotted], corners_m: Floats) -> Lens:
    """Pinhole or fisheye, whichever fits views that it was not fitted to."""
    few, some, fitted = _spread(views, _VIEWS_FOR_FOCAL), _spread(views, _VIEWS_FOR_LENS), []
    pinholes = [Lens(size_px, pinhole_matrix(size_px, fov_deg)) for fov_deg in _FOVS_DEG]
    fisheyes = [Lens(size_px, pinhole_matrix(size_px, 90), np.zeros(4), True) for _ in _FISHEYE_FOVS_DEG]
    for lens, fov_deg in zip(fisheyes, _FISHEYE_FOVS_DEG, strict=True):
        lens.matrix[[0, 1], [0, 1]] = size_px[0] / math.radians(fov_deg)
    for lenses in (pinholes, fisheyes):
        lens = min(lenses, key=lambda lens: _own_model(Eye("", lens), few, corners_m).errors_px().mean())
        train, test = holdout.split(_own_model(Eye("", lens), some, corners_m))
        train = bundle.adjust(train, enough=1e-3)
        fitted.append((train.eyes[0].lens, holdout.errors_px(train, test)[0]))
    return fitted[holdout.prefers_fisheye(*fitted[0], fitted[1][1])][0]


def alone(watch: Watch, corners_m: Floats) -> Alone:
    source, views = watch.source, list(watch.spotted.values())
    lens = source.lens or guess_lens(source.size_px, views, corners_m)
    eye = Eye(watch.name, lens, delay_deviation_s=source.delay_deviation_s, knows_lens=source.lens is not None)
    own = bundle.adjust(_own_model(eye, views, corners_m), 5, hold_eyes=True)
    return Alone(
        eye, dict(zip(watch.spotted, own.world_from_body, strict=True)), watch.spotted, float(own.errors_px().mean())
    )


def groups_of(cameras: Sequence[Alone]) -> list[list[Alone]]:
    """Cameras that saw the board together, the largest group first. One instant would join any two, rightly or not."""
    groups = [([camera], set(camera.spotted)) for camera in cameras]
    pairs = itertools.combinations
    while pair := next(((a, b) for a, b in pairs(groups, 2) if len(a[1] & b[1]) >= LEAST_SHARED), None):
        pair[0][0].extend(pair[1][0])
        pair[0][1].update(pair[1][1])
        groups = [group for group in groups if group is not pair[1]]
    return [members for members, _ in sorted(groups, key=lambda group: (len(group[0]), len(group[1])), reverse=True)]


def join(group: Sequence[Alone], corners_m: Floats, instants: int) -> Model:
    """In the frame of one of them. A flat board's pose can flip, so each guess is judged by all that it explains."""
    world_from_board: dict[int, Floats] = {}
    sureness: dict[int, float] = {}
    eyes, left = [camera.eye for camera in group], dict(enumerate(group))
    while left:
        index = max(left, key=lambda i: (len(left[i].spotted.keys() & world_from_board.keys()), len(left[i].spotted)))
        camera, world_from_camera = left.pop(index), np.eye(4)
        if shared := [instant for instant in camera.spotted if instant in world_from_board]:
            boards = np.array([world_from_board.get(instant, np.eye(4)) for instant in range(instants)])
            seen = observations_of(0, {instant: camera.spotted[instant] for instant in shared}, corners_m)
            best = sorted(shared, key=lambda each: -min(sureness[each], _sureness(camera, each)))[:_CANDIDATES]
            guesses = [world_from_board[each] @ poses.inverse(camera.camera_from_board[each]) for each in best]
            held = replace(camera.eye, knows_lens=True, delay_deviation_s=0.0)
            models = [Model([replace(held, link_from_camera=guess)]).plus(boards, BOARD, seen) for guess in guesses]
            model = min(models, key=lambda model: np.median(model.errors_px()))
            world_from_camera = bundle.adjust(model, 6, hold_bodies=True, enough=1e-2).eyes[0].link_from_camera
        eyes[index] = replace(camera.eye, link_from_camera=world_from_camera)
        for instant, camera_from_board in camera.camera_from_board.items():
            if (own := _sureness(camera, instant)) > sureness.get(instant, -1):
                world_from_board[instant], sureness[instant] = world_from_camera @ camera_from_board, own
    boards = np.array([world_from_board.get(instant, np.eye(4)) for instant in range(instants)])
    seen = Observations.join([observations_of(i, camera.spotted, corners_m) for i, camera in enumerate(group)])
    return Model(eyes).plus(boards, BOARD, seen)


def _sureness(camera: Alone, instant: int) -> float:
    """A board that looks large, and stands still, is placed best."""
    seen = camera.spotted[instant]
    return (
        float(abs(np.linalg.det(np.cov(seen.pixels.T))) ** 0.25) / camera.eye.lens.focal_px * len(seen.ids) / seen.doubt
    )
