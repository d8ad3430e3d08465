"""Paces commands to a control box, which runs at full speed to whichever target is newest."""

from collections import deque

import numpy as np

from robostage.geometry.arrays import Floats

_LONGEST_STEP_S = 0.008
_CATCH_UP = 1.1
_LEAST_SPACING_S = 0.002


class ServoStream:
    """After a delay the arm retraces the commands that it missed, a little faster, and never jumps to the newest."""

    def __init__(self, start: Floats, max_speed_rad_s: float) -> None:
        self._max_speed_rad_s = max_speed_rad_s
        self._sent = self._newest = start
        self._stamp_s = self._sent_s = -np.inf
        self._steps: deque[tuple[float, Floats]] = deque()
        """How long each step still to come should take, and where it ends."""

    def add(self, stamp_s: float, target: Floats) -> None:
        if distance_rad := float(np.abs(target - self._newest).max()):
            duration_s = min(max(stamp_s - self._stamp_s, 0.0), _LONGEST_STEP_S)
            self._steps.append((max(duration_s, distance_rad / self._max_speed_rad_s), target))
        self._newest, self._stamp_s = target, stamp_s

    @property
    def backlog_s(self) -> float:
        return sum(duration_s for duration_s, _ in self._steps)

    def next(self, now_s: float) -> Floats | None:
        """What to send now, or None if the last was only just sent."""
        if now_s - self._sent_s < _LEAST_SPACING_S:
            return None
        left_s, self._sent_s = _CATCH_UP * min(now_s - self._sent_s, _LONGEST_STEP_S), now_s
        while self._steps and self._steps[0][0] <= left_s:
            duration_s, self._sent = self._steps.popleft()
            left_s -= duration_s
        if self._steps:
            duration_s, end = self._steps[0]
            self._sent = self._sent + (end - self._sent) * left_s / duration_s
            self._steps[0] = duration_s - left_s, end
        return self._sent
