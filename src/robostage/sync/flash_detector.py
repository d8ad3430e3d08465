"""Finds the floodlight's edges in a live stream, to about a frame."""

from collections import deque
from typing import NamedTuple

from robostage.geometry.arrays import Pixels
from robostage.media.luma import Grids, Samples, grid_of
from robostage.sync.steps import COARSE, LEAST_STEP, find_steps

_KEPT_FRAMES = 24
_SETTLED_FRAMES = 2
_LEAST_SIZE = 2 * LEAST_STEP  # it has no stronger step to compare with, as a whole video has


class Edge(NamedTuple):
    stamp_ns: int
    on: bool


class FlashDetector:
    def __init__(self) -> None:
        self._frames: deque[tuple[int, Grids]] = deque(maxlen=_KEPT_FRAMES)
        self._reported_ns = -1

    def add(self, stamp_ns: int, grey: Pixels) -> Edge | None:
        """An edge is reported two frames after it is over."""
        if self._frames and stamp_ns <= self._frames[-1][0]:
            self._frames.clear()  # the clock was set back
            self._reported_ns = -1
        self._frames.append((stamp_ns, grid_of(grey, COARSE)))
        frames = self._frames
        lately = frames[-1][1].mean() / (frames[max(-len(frames), -_KEPT_FRAMES // 3)][1].mean() + 1e-3)
        just_before = frames[-1][1].mean() / (frames[max(-len(frames), -2 - _SETTLED_FRAMES)][1].mean() + 1e-3)
        if max(abs(lately - 1), abs(just_before - 1)) < LEAST_STEP / 2:
            return None  # which spares nearly every frame the search
        for step in find_steps(Samples.of(((ns - stamp_ns) / 1e9, grid) for ns, grid in frames)):
            is_new = frames[step.before][0] >= self._reported_ns and step.before > 0
            if is_new and abs(step.size) > _LEAST_SIZE and step.after + _SETTLED_FRAMES < len(frames):
                self._reported_ns = frames[step.after][0]
                return Edge(stamp_ns + round(step.time_s * 1e9), step.on)
        return None
