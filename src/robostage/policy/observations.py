"""Gathers frames and joint states as they come, and matches them by time as an episode's rows are."""

import statistics
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.series import newest_by
from robostage.policy.card import LEAST_VIEWS, Card

STALE_S = 0.25
_SPARE_S, _FASTEST_HZ = 1.0, 250
_EARLY_S = 0.001

Frame = Callable[[], Pixels]
"""Decodes it. Most are never needed."""


class Observation(NamedTuple):
    time_s: float
    frames: list[list[Frame]]
    joints: Floats
    views: list[int]
    """Which cameras the frames are of."""

    def pixels(self) -> list[list[Pixels]]:
        return [[frame() for frame in history] for history in self.frames]


class Observations:
    """Times are those of the stamps."""

    def __init__(self, card: Card, cameras: Sequence[str], spare_views: int = 0) -> None:
        """It carries on without as many as `spare_views` of the cameras."""
        if not 0 <= spare_views <= (most := max(len(cameras) - LEAST_VIEWS, 0) * card.is_calibrated):
            raise RefusedError(f"this policy can do without {most} of its {len(cameras)} views, and not {spare_views}")
        self._spare_views, latencies_s = spare_views, {view.name: view.latency_s for view in card.views}
        self._period_s, self._back_s = 1 / card.rate_hz, np.arange(card.history)[::-1] / card.rate_hz
        self._latencies_s = [latencies_s.get(name, statistics.median(latencies_s.values())) for name in cameras]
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

    def silent(self, now_s: float) -> list[str]:
        patience_s = max(STALE_S, 2 * self._period_s)
        streams = zip(self._names, self._streams, strict=True)
        return [name for name, stream in streams if not stream or abs(now_s - stream[-1][0]) > patience_s]

    def problem(self, now_s: float) -> str:
        is_too_many = len(silent := self.silent(now_s)) > self._spare_views or self._names[-1] in silent
        return f"nothing recent has come from {', '.join(silent)}" if is_too_many else ""

    def newest(self, now_s: float) -> Observation | None:
        """At the latest time for which no frame is still to come. None until there is a whole history."""
        silent, joints = self.silent(now_s), self._streams[-1]
        views = [view for view, name in enumerate(self._names[:-1]) if name not in silent]
        time_s = min(joints[-1][0], *(self._streams[view][-1][0] + self._period_s - _EARLY_S for view in views))
        matched = []
        for stream in *(self._streams[view] for view in views), joints:
            numbers = newest_by([each_s for each_s, _ in stream], time_s - self._back_s).tolist()
            if numbers[0] < 0:
                return None
            matched.append([stream[number][1] for number in numbers])
        return Observation(time_s, matched[:-1], np.array(matched[-1]), views)  # type: ignore[arg-type]

    def moved_since(self, time_s: float) -> Floats:
        """How far each of the arm's joints has."""
        joints = self._streams[-1]
        (then,) = newest_by([each_s for each_s, _ in joints], np.array([time_s])).tolist()
        return np.append(np.subtract(joints[-1][1], joints[max(then, 0)][1])[:-1], 0)  # type: ignore[call-overload]
