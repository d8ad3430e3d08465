"""A hand's 21 landmarks, in MediaPipe's order, and the gripper that they stand for."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats

WRIST, THUMB_TIP, INDEX_TIP = 0, 4, 8
KNUCKLES = [5, 9, 13, 17]
PALM = [0, 1, 2, *KNUCKLES]
BONES = [bone for first in range(1, 21, 4) for bone in itertools.pairwise([WRIST, *range(first, first + 4)])]
RADII_M = np.array([0.02, 0.015, 0.011, 0.009, 0.008, *[0.011, 0.009, 0.008, 0.007] * 4])
"""From each landmark out to the skin."""
_PAST_TIPS_M = 0.005
_CHANGE_M, _CHANGE_SHARE, _SQUEEZE_M, _STARTS_SHUT_M, _FINGERS_M = 0.022, 0.3, 0.045, 0.04, 0.02
_SHUTS_AFTER_S, _OPENS_AFTER_S = 0.06, 0.19


class Seen(NamedTuple):
    """A hand in one picture."""

    pixels: Floats
    ahead_m: Floats
    """How much further from the camera each landmark is than the hand's middle."""
    size_m: float
    """Its spread across the line of sight, as a root mean square."""
    is_right: bool


def spread(points: Floats) -> float:
    return float(np.sqrt(points.var(axis=0).sum()))


def grip_of(landmarks_m: Floats) -> tuple[Floats, float]:
    """The tool's pose, and the pinch's width. It reaches along z and closes along y, and either hand gives the same."""
    thumb_m, index_m = landmarks_m[2:5], landmarks_m[[5, 6, INDEX_TIP]]
    pinch_m = (thumb_m[-1] + index_m[-1]) / 2
    reach = pinch_m - (thumb_m[0] + index_m[0]) / 2
    reach /= np.linalg.norm(reach)
    across = (index_m - thumb_m).sum(axis=0)  # the tips alone give no direction once they touch
    facing = np.cross(across, reach)
    facing /= np.linalg.norm(facing)
    pose = poses.pose(pinch_m + _PAST_TIPS_M * reach, np.column_stack([facing, np.cross(reach, facing), reach]))
    return pose, float(np.linalg.norm(index_m[-1] - thumb_m[-1]))


class Grip:
    """From widths of a pinch to openings of a gripper, which holds only what it is told to close past.

    What is held hides the fingertips, which then seem to part. So only a clear change closes or opens it.
    """

    def __init__(self, open_m: float) -> None:
        self._open_m, self._is_shut, self._doubted_s = open_m, False, math.inf
        self._extreme_m: float | None = None

    def opening_m(self, time_s: float, width_m: float) -> float:
        width_m = min(width_m, self._open_m + _FINGERS_M)  # a wide hand that relaxes grips nothing
        if self._extreme_m is None:
            self._is_shut, self._extreme_m = width_m < _STARTS_SHUT_M, width_m
        self._extreme_m = (min if self._is_shut else max)(self._extreme_m, width_m)
        least_m = _CHANGE_M if self._is_shut else min(_CHANGE_M, _CHANGE_SHARE * self._extreme_m)
        self._doubted_s = min(self._doubted_s, time_s) if abs(width_m - self._extreme_m) > least_m else math.inf
        if time_s - self._doubted_s >= (_OPENS_AFTER_S if self._is_shut else _SHUTS_AFTER_S):
            self._is_shut, self._extreme_m, self._doubted_s = not self._is_shut, width_m, math.inf
        return max(self._extreme_m - _SQUEEZE_M, 0.0) if self._is_shut else self._open_m
