"""What is in the twin when its rig has a calibration board: the board, and printed things for features."""

import math

import cv2
import mujoco
import numpy as np

from robostage.calibration.pattern import Pattern
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.rig.board import Board
from robostage.rig.urdf import WORLD

_BOARD_PX_PER_M = 2500
_HOLD_ERROR = poses.pose((0.003, -0.002, 0.001), poses.rotation_from_rpy(0.01, -0.015, 0.02))
_FACE_PX = 256
_BOXES_M = [  # x, y, and half of each side
    (0.02, 0.42, 0.08, 0.07, 0.17),
    (0.0, -0.4, 0.08, 0.09, 0.12),
    (0.28, 0.34, 0.06, 0.06, 0.05),
    (0.27, -0.32, 0.06, 0.07, 0.07),
    (0.52, 0.48, 0.08, 0.08, 0.11),
    (0.53, -0.5, 0.07, 0.08, 0.16),
    (0.25, 0.63, 0.09, 0.07, 0.08),
    (0.25, -0.62, 0.08, 0.08, 0.05),
    (0.19, 0.12, 0.05, 0.05, 0.035),
    (0.03, -0.19, 0.05, 0.05, 0.04),
]
_SHEETS_M = [(0.22, -0.12, 0.12, 0.12, 0.0005), (0.47, 0.1, 0.13, 0.13, 0.0005), (0.2, 0.2, 0.12, 0.12, 0.0005)]


def true_link_from_board(board: Board) -> Floats:
    """A board on the table is where its file says. One in the gripper is some millimetres and a degree off."""
    assert board.place is not None
    return board.place.link_from_board @ (np.eye(4) if board.place.link == WORLD else _HOLD_ERROR)


def add_props(spec: mujoco.MjSpec, board: Board) -> None:
    """Nothing collides with them."""
    if board.place is None:
        return
    body, link_from_board = spec.body(board.place.link), true_link_from_board(board)
    width_px, height_px = (math.ceil(side_m * _BOARD_PX_PER_M) for side_m in board.size_m)
    ink = Pattern(board).picture((width_px, height_px), board.size_m)
    half_m, skin_m = np.divide(board.size_m, 2), 0.0005
    face = _add_box(body, link_from_board @ poses.pose((0, 0, -skin_m)), (*half_m, skin_m))
    face.material = _add_print(spec, "board_print", cv2.cvtColor(ink // 10 * 9 + 20, cv2.COLOR_GRAY2RGB), cube=False)  # type: ignore[arg-type]
    behind = poses.pose((0, 0, -2 * skin_m - board.thickness_m / 2))
    _add_box(body, link_from_board @ behind, (*half_m, board.thickness_m / 2)).rgba = 0.6, 0.6, 0.55, 1
    # An arm that carries the board needs the room, so it gets only flat sheets.
    for number, (x_m, y_m, *halves_m) in enumerate(_BOXES_M if board.place.link == WORLD else _SHEETS_M):
        random = np.random.default_rng(number)
        placed = poses.pose(
            (x_m, y_m, halves_m[2] + number / 1000), poses.rotation_from_rpy(0, 0, random.uniform(0, 1))
        )
        faces = np.concatenate([_dead_leaves(random) for _ in range(6)])
        is_cube = board.place.link == WORLD
        material = _add_print(spec, f"prop{number}", faces if is_cube else faces[:_FACE_PX], is_cube)
        _add_box(spec.body(WORLD), placed, tuple(halves_m)).material = material


def _add_box(body: mujoco.MjsBody, placed: Floats, half_m: tuple[float, ...]) -> mujoco.MjsGeom:
    place = {"pos": placed[:3, 3], "quat": poses.wxyz_from_pose(placed)}
    return body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=half_m, contype=0, conaffinity=0, density=0, **place)


def _add_print(spec: mujoco.MjSpec, name: str, rgb: Pixels, cube: bool) -> str:
    kind = mujoco.mjtTexture.mjTEXTURE_CUBE if cube else mujoco.mjtTexture.mjTEXTURE_2D
    texture = spec.add_texture(name=name, type=kind, nchannel=3)
    texture.height, texture.width, texture.data = *rgb.shape[:2], rgb.tobytes()
    spec.add_material(name=name, specular=0).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return name


def _dead_leaves(random: np.random.Generator) -> Pixels:
    """Overlapping shapes of all sizes, which have the statistics of a photograph."""
    rgb = np.full((_FACE_PX, _FACE_PX, 3), 128, np.uint8)
    for radius_px in np.sort(4 / np.sqrt(random.uniform(0.005, 1, 1500)))[::-1]:
        corners = random.uniform(0, _FACE_PX, 2) + random.normal(0, radius_px, (3, 2))
        cv2.fillConvexPoly(rgb, corners.astype(np.int32), random.uniform(20, 255, 3).tolist(), cv2.LINE_AA)
    return rgb
