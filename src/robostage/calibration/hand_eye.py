"""Ties cameras to the arm's base by the arm's own motion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robostage.calibration.model import BOARD, Eye, Model, Observations
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens
from robostage.rig.board import Board

ARM = ""
"""The name of the eye that stands for the arm, which no camera can have."""
LEAST_POSES = 4
_LEAST_TURN_DEG = 4.0
_FOLLOWS_M, _FOLLOWS_DEG = 0.015, 3.0
_WRONG_SCALE = 0.015
_ARM_LENS = Lens((2, 2), np.diag([150.0, 150.0, 1.0]))
_ARM_MARKS_M = 0.15 * np.array([(1, 1, 1), (-1, -1, 1), (1, -1, 1), (-1, 1, 1), (0, 0, 0.5)])


class Tie(NamedTuple):
    world_from_frame: Floats
    link_from_carried: Floats
    scale: float
    """By which the frame's lengths would fit the arm's best."""
    scale_deviation: float

    def check_scale(self, board: Board) -> None:
        if abs(self.scale - 1) > max(_WRONG_SCALE, 4 * self.scale_deviation):
            raise RefusedError(wrong_size(board, self.scale, "the arm's motion"))


def wrong_size(board: Board, scale: float, witness: str) -> str:
    return (
        f"the board's size is not as its file says: by {witness}, a square is about {board.square_m * scale:.4f} m, "
        f"and square_m is {board.square_m:g}. Measure it, since printers scale pages"
    )


def tie(world_from_link: Floats, frame_from_carried: Floats) -> Tie | str:
    """Solves world_from_frame frame_from_carried = world_from_link link_from_carried, or says why it can't be."""
    links, seen, count = world_from_link, frame_from_carried, len(world_from_link)
    if count < LEAST_POSES:
        return f"the board was seen at {count} of the arm's poses, and hand-eye needs {LEAST_POSES}"
    # The axis that the link turns least is the one along which an offset can't be told.
    steadiest = np.linalg.svd(links[:, :3, :3].mean(axis=0), compute_uv=False)[0]
    if steadiest > np.cos(np.radians(_LEAST_TURN_DEG)):
        return "the arm's poses have too little variety: it must turn about two different axes"
    weights = np.ones(count)
    for _ in range(5):
        together = np.einsum("k,kia,kjb->ijab", weights, links[:, :3, :3], seen[:, :3, :3]).reshape(9, 9)
        left, _, right = np.linalg.svd(together)
        outer, inner = (
            poses.nearest_rotation(m * np.sign(np.linalg.det(m)))
            for m in (left[:, 0].reshape(3, 3), right[0].reshape(3, 3))
        )
        off_deg = poses.angle_deg(outer @ seen[:, :3, :3], links[:, :3, :3] @ inner)
        weights = 1 / (1 + (off_deg / (3 * np.median(off_deg) + 1e-6)) ** 2)
    turned_m, root = seen[:, :3, 3] @ outer.T, np.repeat(np.sqrt(weights), 3)
    rows = np.concatenate([np.tile(np.eye(3), (count, 1, 1)), -links[:, :3, :3], turned_m[..., None]], 2).reshape(-1, 7)
    rows, wanted_m = rows * root[:, None], links[:, :3, 3].ravel() * root
    free = np.linalg.lstsq(rows, wanted_m, rcond=None)[0]
    off_m = np.linalg.norm((rows @ free - wanted_m).reshape(-1, 3), axis=1) / np.sqrt(weights)
    if np.median(off_m) > _FOLLOWS_M or np.median(off_deg) > _FOLLOWS_DEG:
        return (
            f"what was seen does not follow the arm: it is {1000 * np.median(off_m):.0f} mm and "
            f"{np.median(off_deg):.1f} degrees off. Fix the board and the cameras firmly"
        )
    deviation = np.median(off_m) * np.sqrt(np.linalg.inv(rows.T @ rows + 1e-12 * np.eye(7))[6, 6])
    shifts_m = np.linalg.lstsq(rows[:, :6], wanted_m - rows[:, 6], rcond=None)[0]
    return Tie(poses.pose(shifts_m[:3], outer), poses.pose(shifts_m[3:], inner), float(free[6]), float(deviation))


def on_arm(groups: Sequence[Model], link_from_board: Floats, world_from_link: Floats) -> Model:
    """One model, of groups that are each in the world already, and whose bodies are the instants.

    An arm's kinematics are less exact than a camera, so the board is not forced to where they put it. The arm joins as
    one more eye, which rides where the board does and sees marks around it, with pixels of about a millimetre.
    """
    count, eyes, parts = len(world_from_link), list[Eye](), []
    boards = world_from_link @ link_from_board
    for group in groups:
        parts.append(Observations(group.seen.indices + np.array([len(eyes), 0, 0]), group.seen.values))
        boards[group.seen.body] = group.world_from_body[group.seen.body]
        eyes += group.eyes
    instants, marks_m = np.arange(count).repeat(len(_ARM_MARKS_M)), np.tile(_ARM_MARKS_M, (count, 1))
    felt = Observations.of(len(eyes), instants, _ARM_LENS.project(marks_m), marks_m, link=instants + 1)
    felt = felt[np.isin(instants, Observations.join(parts).body)]
    arm = Eye(ARM, _ARM_LENS, link_from_board, delay_deviation_s=0.0, knows_lens=True, least_noise_px=0.1)
    model = Model([*eyes, arm]).plus(boards, BOARD, Observations.join([*parts, felt]))
    return replace(model, link_from_world=np.concatenate([np.eye(4)[None], poses.inverse(world_from_link)]))
