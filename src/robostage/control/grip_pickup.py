"""Hands the gripper to an operator without loosening it."""

import math

_NEAR_M = 0.005
_DELIBERATE_M = 0.002


class GripPickup:
    """A trigger that is slacker than the grip counts for nothing until it has been squeezed about as far."""

    def __init__(self, held_m: float) -> None:
        self._held_m, self._least_m, self._is_picked_up = held_m, math.inf, False

    def opening_m(self, wished_m: float) -> float:
        self._least_m = min(self._least_m, wished_m)
        # A trigger may not reach quite as far as the grip. Coming near it and then easing off counts too.
        eased_off = self._least_m <= self._held_m + _NEAR_M and wished_m > self._least_m + _DELIBERATE_M
        self._is_picked_up |= wished_m <= self._held_m or eased_off
        return wished_m if self._is_picked_up else self._held_m
