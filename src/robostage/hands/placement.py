"""Where the virtual arm stands: on the table that depth shows, by a click, or by a board."""

from collections.abc import Sequence

import cv2
import numpy as np

from robostage.calibration.finder import Finder
from robostage.calibration.pattern import Pattern
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.hands.recording import Shot
from robostage.rig.board import Board
from robostage.rig.urdf import WORLD

WORK_M = 0.38
"""How far ahead of its base the arm works best."""
_ON_PLANE_M, _FARTHEST_M, _LEAST_SHARE, _TRIES = 0.008, 1.5, 0.1, 200
_LEVEL = np.cos(np.radians(12))


def table_from_room(shots: Sequence[Shot], up: Floats | None) -> Floats:
    """A frame on the largest near plane, with z out of it. If `up` is known, only a level plane counts."""
    eye_m = shots[0].world_from_camera[:3, 3]
    points_m = np.concatenate([shot.cloud_m(6).reshape(-1, 3) for shot in shots]).astype(float)
    points_m = points_m[np.linalg.norm(points_m - eye_m, axis=1) < _FARTHEST_M]
    if len(points_m) < 100:
        raise RefusedError(f"there is no depth within {_FARTHEST_M} m to find the table by. Place the arm by a board")
    a, b, c = points_m[np.random.default_rng(0).integers(len(points_m), size=(3, _TRIES))]
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    normals *= np.sign(((eye_m - a) * normals).sum(axis=1, keepdims=True))
    # A camera that stands upright has a wall ahead of it, and a table below.
    is_level = normals @ up > _LEVEL if up is not None else normals @ shots[0].world_from_camera[:3, 1] < 0.1
    is_on = (abs(normals @ points_m.T - (normals * a).sum(axis=1, keepdims=True)) < _ON_PLANE_M) & (
        is_level & normals.any(axis=1)
    )[:, None]
    if (on := is_on[best := is_on.sum(axis=1).argmax()]).mean() < _LEAST_SHARE:
        raise RefusedError("no table was found in the first frame. Film more of it, or place the arm by a board")
    middle_m = points_m[on].mean(axis=0)
    normal = np.linalg.eigh(np.cov(points_m[on].T))[1][:, 0]
    normal *= np.sign(normal @ normals[best])
    return poses.inverse(poses.look_at(middle_m, middle_m + normal, np.eye(3)[abs(normal).argmin()]))


def base_from_table(base_m: Floats, facing: Floats) -> Floats:
    yaw_rad = float(np.arctan2(facing[1], facing[0]))
    return poses.inverse(poses.pose((*base_m[:2], 0), poses.rotation_from_rpy(0, 0, yaw_rad)))


def beside(work_m: Floats, facing: Floats) -> Floats:
    """base_from_table, for an arm that faces this way and has `work_m` before it."""
    return base_from_table(work_m[:2] - WORK_M * facing[:2] / np.linalg.norm(facing[:2]), facing)


def clicked_m(shot: Shot, pixel: Floats) -> Floats:
    """On the table, for a shot whose world has it at z = 0."""
    if not shot.lens.shows(pixel, -0.5) or np.isnan(point_m := shot.on_table_m(pixel)).any():
        raise RefusedError(f"that point of {shot.camera}'s picture is not on the table")
    return point_m


def base_from_room(shots: Sequence[Shot], board: Board) -> Floats | None:
    """By the board's `place`. A board with none lies where the arm works, and the arm faces along its x."""
    if board.place and board.place.link != WORLD:
        raise RefusedError(f"this board rides on {board.place.link}. Give one that lies on the table")
    for shot in shots:
        if (found := Finder(board).find(np.asarray(cv2.cvtColor(shot.rgb, cv2.COLOR_RGB2GRAY), np.uint8))) is None:
            continue
        corners_m = Pattern(board).corners_m[found.ids]
        _, turn, shift_m = cv2.solvePnP(
            corners_m, found.pixels, shot.lens.matrix, np.zeros(5), flags=cv2.SOLVEPNP_SQPNP
        )
        room_from_board = shot.world_from_camera @ poses.pose(shift_m.ravel(), cv2.Rodrigues(turn)[0])
        world_from_board = board.place.link_from_board if board.place else poses.pose((WORK_M, 0, board.thickness_m))
        return world_from_board @ poses.inverse(room_from_board)
    return None
