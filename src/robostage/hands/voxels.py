"""What a voxel agent is shown, and how it words a key pose. Training and running share all of it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray
from transforms3d.axangles import axangle2mat

from robostage.control.reach import ABOVE_TABLE_M, Reach
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.hands.recording import Shot
from robostage.takes.catalogue import folded

SIDE, LAYERS, WORDS, MARKS = 64, 32, 256, 3
STATE = 8 * MARKS + 2
BELOW = 1.5
"""Cells of the grid under the table."""
_DOWN = np.diag([1.0, -1.0, -1.0])
_ARM_SKIN_M, _SPARE = 0.008, 0.25


class Choice(NamedTuple):
    """A value that is one of so many even steps from `low` on."""

    low: float
    step: float
    steps: int
    wraps: bool = False


_TILT = Choice(-120, 5, 49)
CHOICES = Choice(0, 1, LAYERS + 16), Choice(-90, 5, 36, wraps=True), _TILT, _TILT, Choice(0, 0.125, 9), Choice(0, 1, 2)
"""Height in cells, yaw and two tilts in degrees, the share that the gripper is open, and whether this is the last."""


class Grid(NamedTuple):
    """It stands on the table. A key pose may be half as high again as its top."""

    centre_m: tuple[float, float]
    cell_m: float

    def cells(self, points_m: Floats) -> Floats:
        """Whole numbers are cells' middles."""
        return np.asarray(
            (points_m - (*self.centre_m, 0)) / self.cell_m + ((SIDE - 1) / 2, (SIDE - 1) / 2, BELOW - 0.5)
        )

    def point_m(self, cell: Floats) -> Floats:
        return np.asarray((cell - self.cells(np.zeros(3))) * self.cell_m)


class Cloud(NamedTuple):
    points_m: Floats
    rgb: Floats


class Mark(NamedTuple):
    world_from_tool: Floats
    openness: float
    """From 0 to 1."""


def cloud_of(shots: Sequence[Shot], reach: Reach, joints: Floats, grid: Grid) -> Cloud:
    """Without the arm, so that a drawn one and a real one look alike, and thinned to a point each half cell."""
    if not (deep := [shot for shot in shots if shot.depth_mm is not None]):
        raise RefusedError("no camera has depth")
    points_m = np.concatenate([shot.cloud_m(2).reshape(-1, 3) for shot in deep]).astype(float)
    rgb, cells = np.concatenate([shot.rgb[::2, ::2].reshape(-1, 3) for shot in deep]), grid.cells(points_m)
    inside = np.flatnonzero(
        ((cells > (-_SPARE * SIDE, -_SPARE * SIDE, -0.5)) & (cells < (SIDE * (1 + _SPARE),) * 2 + (LAYERS,))).all(
            axis=1
        )
    )
    if len(inside) < SIDE:
        raise RefusedError("the cameras have almost no depth where the agent works")
    inside = inside[np.unique(np.floor(2 * cells[inside]) @ (1 << 20, 1 << 10, 1), return_index=True)[1]]
    is_high = points_m[inside, 2] > ABOVE_TABLE_M / 2
    is_high[is_high] = reach.within(joints, points_m[inside[is_high]], _ARM_SKIN_M)
    return Cloud(points_m[inside[~is_high]], rgb[inside[~is_high]] / 255)


def voxels_of(cloud: Cloud, grid: Grid) -> NDArray[np.float32]:
    """Occupancy, red, green and blue, by height, x and y."""
    cells = np.rint(grid.cells(cloud.points_m)).astype(int)
    inside = ((cells >= 0) & (cells < (SIDE, SIDE, LAYERS))).all(axis=1)
    taken, owners, counts = np.unique(cells[inside] @ (SIDE, 1, SIDE**2), return_inverse=True, return_counts=True)
    voxels = np.zeros((4, LAYERS * SIDE**2), np.float32)
    voxels[0, taken] = 1
    voxels[1:, taken] = [np.bincount(owners, colour) / counts for colour in cloud.rgb[inside].T]
    return voxels.reshape(4, LAYERS, SIDE, SIDE)


def state_of(marks: Sequence[Mark], grid: Grid) -> NDArray[np.float32]:
    """Of the tool now, at the key pose before, and at the start: its cell, and then what else there is to know."""
    cells = grid.cells(np.array([mark.world_from_tool[:3, 3] for mark in marks]))
    rest = []
    for mark, cell in zip(marks, cells, strict=True):
        yaw_rad, *tilts_rad = np.radians(angles_deg(mark.world_from_tool))
        rest += [cell[2] / 10, np.cos(2 * yaw_rad), np.sin(2 * yaw_rad), *tilts_rad, 2 * mark.openness - 1]
    gone = np.tanh(np.linalg.norm(cells[1:] - cells[0], axis=1) / 8)
    return np.array([*cells[:, :2].ravel(), *rest, *gone], np.float32)


def words_in(text: str) -> list[str]:
    return "".join(each if each.isalnum() else " " for each in folded(text)).split()


def text_of(text: str) -> NDArray[np.float32]:
    """Its words and their pairs, hashed, so that fine-tuning can bring new ones."""
    counts, words = np.zeros(WORDS, np.float32), words_in(text)
    for each in *words, *map(" ".join, itertools.pairwise(words)):
        counts[xxhash.xxh32_intdigest(each.encode()) % WORDS] += 1
    return counts / max(float(np.linalg.norm(counts)), 1.0)


def _tilted(tilts_deg: Floats) -> Floats:
    size_deg = float(np.hypot(*tilts_deg))
    return np.asarray(axangle2mat((*tilts_deg, 0), np.radians(size_deg))) if size_deg > 1e-9 else np.eye(3)


def angles_deg(world_from_tool: Floats) -> Floats:
    """Yaw from pointing down, and then the tilt about the world's x and y, which a half turn of the gripper leaves."""
    x, y, z = world_from_tool[:3, 2]
    tilts_deg = np.array([y, -x]) * np.degrees(np.arctan2(np.hypot(x, y), -z)) / max(np.hypot(x, y), 1e-9)
    level = _tilted(tilts_deg).T @ world_from_tool[:3, :3]
    return np.array([(np.degrees(np.arctan2(level[1, 0], level[0, 0])) + 90) % 180 - 90, *tilts_deg])


def answer_of(mark: Mark, is_last: bool, grid: Grid) -> NDArray[np.float32]:
    """Its column, and its step of each choice."""
    x, y, z = grid.cells(mark.world_from_tool[:3, 3])
    values = z, *angles_deg(mark.world_from_tool), mark.openness, is_last
    return np.array([x, y, *((v - c.low) / c.step for v, c in zip(values, CHOICES, strict=True))], np.float32)


def _peak(logits: Floats, wraps: bool = False) -> Floats:
    """Between the steps: the mean of those near the likeliest."""
    best = np.array(np.unravel_index(logits.argmax(), logits.shape))
    away = np.indices(logits.shape).reshape(logits.ndim, -1).T - best
    away = (away + len(logits) // 2) % len(logits) - len(logits) // 2 if wraps else away
    weights = np.exp(logits.ravel() - logits.max()) * (abs(away) <= 2).all(axis=1)
    return np.asarray(best + weights @ away / weights.sum())


def read_answer(columns: Floats, choices: Floats, grid: Grid) -> tuple[Mark, bool]:
    parts = np.split(choices, np.cumsum([each.steps for each in CHOICES])[:-1])
    z, yaw_deg, *tilts_deg, openness, last = (
        c.low + c.step * _peak(p, c.wraps)[0] for c, p in zip(CHOICES, parts, strict=True)
    )
    rotation = _tilted(np.array(tilts_deg)) @ poses.rotation_from_rpy(0, 0, np.radians(yaw_deg)) @ _DOWN
    return Mark(poses.pose(grid.point_m(np.append(_peak(columns), z)), rotation), float(openness)), bool(last > 0.5)
