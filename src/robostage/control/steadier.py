"""Takes the jitter out of a tracked pose, with little lag: a low-pass filter that opens up as the hand moves faster.

This is the one-euro filter of Casiez, Roussel and Vogel, with position and orientation sharing one cutoff.
"""

import math

import numpy as np

from robostage.control.ik import METRES_PER_RAD
from robostage.geometry.arrays import Floats

_RESTING_HZ = 3.0
_HZ_PER_M_S = 200.0
_SPEED_HZ = 6.0
# A small turn changes a rotation matrix by its angle times the root of two.
_WEIGHTS = np.array([*[METRES_PER_RAD / math.sqrt(2)] * 3, 1.0])
_THREE_HALVES = 1.5 * np.eye(3)


def _share(cutoff_hz: float, dt_s: float) -> float:
    return 1 - math.exp(-2 * math.pi * cutoff_hz * dt_s)


class Steadier:
    def __init__(self, time_s: float, world_from_hand: Floats) -> None:
        self._time_s, self._raw, self._steady = time_s, world_from_hand, world_from_hand.copy()
        self._velocity = np.zeros((4, 4))

    def add(self, time_s: float, world_from_hand: Floats) -> Floats:
        dt_s = max(time_s - self._time_s, 1e-3)
        self._velocity += _share(_SPEED_HZ, dt_s) * ((world_from_hand - self._raw) * (_WEIGHTS / dt_s) - self._velocity)
        cutoff_hz = _RESTING_HZ + _HZ_PER_M_S * math.sqrt(np.vdot(self._velocity, self._velocity))
        steady = self._steady + _share(cutoff_hz, dt_s) * (world_from_hand - self._steady)
        rotation = steady[:3, :3]
        steady[:3, :3] = rotation @ (
            _THREE_HALVES - 0.5 * rotation.T @ rotation
        )  # a blend of rotations isn't quite one
        self._time_s, self._raw, self._steady = time_s, world_from_hand, steady
        return steady
