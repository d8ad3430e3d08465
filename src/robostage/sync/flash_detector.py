"""Finds the floodlight's edges in a live stream, to about a frame."""

from collections import deque
from typing import NamedTuple

import numpy as np

from robostage.geometry.arrays import Floats, Pixels

_LEAST_CHANGE = 0.12  # in log brightness
_AGREEING_SHARE = 0.75
_BLACK_OFFSET = 8.0  # keeps noise in dark pixels from counting as a large ratio
_SATURATED = np.log(250 + _BLACK_OFFSET)


class Edge(NamedTuple):
    stamp_ns: int
    on: bool


class FlashDetector:
    """A flash changes most pixels in the same direction at once. A passing arm or person changes only some."""

    def __init__(self) -> None:
        self._frames: deque[tuple[int, Floats]] = deque(maxlen=4)

    def add(self, stamp_ns: int, grey: Pixels) -> Edge | None:
        """An edge is reported one frame after the first frame that shows it."""
        level = np.log(grey.reshape(-1) + _BLACK_OFFSET)
        if self._frames and self._frames[-1][1].shape != level.shape:
            self._frames.clear()
        self._frames.append((stamp_ns, level))
        if len(self._frames) < 4:
            return None
        (_, before), (early_ns, early), (late_ns, late), (_, after) = self._frames
        usable = np.minimum(before, after) < _SATURATED
        change = (after - before)[usable]
        if not change.size or abs(total := float(change.mean())) < _LEAST_CHANGE:
            return None
        if np.mean(change * np.sign(total) > _LEAST_CHANGE / 2) < _AGREEING_SHARE:
            return None
        # Only one position of the window has the half-way point between its middle frames.
        early_share, late_share = (float((frame - before)[usable].mean()) / total for frame in (early, late))
        if not early_share < 0.5 <= late_share:
            return None
        return Edge(
            early_ns + round((late_ns - early_ns) * (0.5 - early_share) / (late_share - early_share)), total > 0
        )
