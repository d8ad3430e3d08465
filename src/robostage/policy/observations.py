"""Gathers frames and joint states as they come, and matches them by time as an episode's rows are."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.series import newest_by
from robostage.policy.card import Card

STALE_S = 0.25
_SPARE_S, _FASTEST_HZ = 1.0, 250
_EARLY_S = 0.001

Frame = Callable[[], Pixels]
"""Decodes it. Most are never needed."""


class Observation(NamedTuple):
    time_s: float
    frames: list[list[Frame]]
    joints: Floats

    def pixels(self) -> list[list[Pixels]]:
        return [[frame() for frame in history] for history in self.frames]


class Observations:
    """Times are those of the stamps."""

    def __init__(self, card: Card, cameras: Sequence[str]) -> None:
        self._period_s, self._back_s = 1 / card.rate_hz, np.arange(card.history)[::-1] / card.rate_hz
        self._latencies_s = [view.latency_s for view in card.views]
        self._names, self._kept_s = [*cameras, "the arm"], _SPARE_S + self._back_s[0]
        self._streams: list[deque[tuple[float, object]]] = [
            deque(maxlen=round(self._kept_s * _FASTEST_HZ)) for _ in self._names
        ]

    def add_frame(self, view: int, stamp_s: float, frame: Frame) -> None:
        self._add(view, stamp_s - self._latencies_s[view], frame)

    def add_joints(self, stamp_s: float, positions: Floats) -> None:
        self._add(-1, stamp_s, positions)

    def _add(self, index: int, time_s: float, value: object) -> None:
        stream = self._streams[index]
        if stream and time_s < stream[-1][0]:
            stream.clear()  # the clock has stepped back
        stream.append((time_s, value))
        while stream[0][0] < time_s - self._kept_s:
            stream.popleft()

    def problem(self, now_s: float) -> str:
        patience_s = max(STALE_S, 2 * self._period_s)
        for name, stream in zip(self._names, self._streams, strict=True):
            if not stream or abs(now_s - stream[-1][0]) > patience_s:
                return f"nothing recent has come from {name}"
        return ""

    def newest(self) -> Observation | None:
        """At the latest time for which no frame is still to come. None until there is a whole history."""
        *views, joints = self._streams
        time_s = min(joints[-1][0], *(view[-1][0] + self._period_s - _EARLY_S for view in views))
        matched = []
        for stream in self._streams:
            numbers = newest_by([each_s for each_s, _ in stream], time_s - self._back_s).tolist()
            if numbers[0] < 0:
                return None
            matched.append([stream[number][1] for number in numbers])
        return Observation(time_s, matched[:-1], np.array(matched[-1]))  # type: ignore[arg-type]
