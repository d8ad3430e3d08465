"""One source's wishes: checks each, and turns the stream into a target for any instant."""

import bisect
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from robostage.geometry.arrays import Floats

STALE_S = 0.075
MAX_POINTS = 500  # reading more would hold up a step
_MAX_AGE_S = 0.1
_MAX_EARLY_S = 0.05
_MAX_MAGNITUDE = 100.0
_STREAM_PERIOD_S = 0.06
_STREAM_COUNT = 3
POLICY_PRESENT_S = 1.0
"""For so long after a policy's last word, whoever else drives overrides it."""


class Wish(NamedTuple):
    """One with no points lets go of the arm at once."""

    age_s: float
    """How long ago it was stamped."""
    names: Sequence[str]
    times_s: Sequence[float]
    """Of each point, after the stamp."""
    points: Sequence[Floats]


class BadWishError(ValueError):
    pass


class Track:
    """Times are monotonic. A wish may leave out the gripper, which is the last of `joint_names`."""

    def __init__(self, joint_names: Sequence[str]) -> None:
        self._joint_names = list(joint_names)
        self._times_s: list[float] = []
        self._points: list[list[float]] = []  # lists, which at this size are quicker than arrays
        self._heard_s = self._expires_s = -math.inf
        self._in_a_row = 0

    def accept(self, now_s: float, wish: Wish) -> None:
        """Follow this wish from now on, or raise what is wrong with it."""
        points = self._checked_points(wish)
        times_s = [now_s - wish.age_s + time_s for time_s in wish.times_s]
        since_s, end_s = now_s - self._heard_s, max(times_s[-1], now_s)
        if (current := self.target(now_s)) is not None:
            # Arrive as the next wish is due, so that a slow stream becomes a ramp and not a staircase.
            arrive_s = now_s + min(since_s, _STREAM_PERIOD_S)
            first = bisect.bisect(times_s, arrive_s)
            times_s, points = (times_s[first:], points[first:]) if first < len(points) else ([arrive_s], points[-1:])
            if math.isnan(current[-1]):
                current = [*current[:-1], points[0][-1]]
            times_s, points = [now_s, *times_s], [current, *points]
        # A source that streams has died if it pauses, however far ahead its last chunk reaches.
        self._in_a_row = self._in_a_row + 1 if since_s < _STREAM_PERIOD_S else 0
        self._expires_s = (now_s if self._in_a_row >= _STREAM_COUNT else end_s) + STALE_S
        self._times_s, self._points, self._heard_s = times_s, points, now_s

    def is_live(self, now_s: float) -> bool:
        return now_s <= self._expires_s

    def target(self, now_s: float) -> list[float] | None:
        """None once the source has gone quiet. The gripper is NaN if the source leaves it alone."""
        if not self.is_live(now_s):
            return None
        after = bisect.bisect(self._times_s, now_s)
        if after in (0, len(self._times_s)):
            return self._points[max(after - 1, 0)]
        share = (now_s - self._times_s[after - 1]) / (self._times_s[after] - self._times_s[after - 1])
        return [a + share * (b - a) for a, b in zip(self._points[after - 1], self._points[after], strict=True)]

    def clear(self) -> None:
        self._expires_s, self._in_a_row = -math.inf, 0

    def _checked_points(self, wish: Wish) -> list[list[float]]:
        columns = None if wish.names == self._joint_names else self._columns(wish.names)
        if len(wish.points) > MAX_POINTS:
            raise BadWishError(f"it has over {MAX_POINTS} points")
        if any(map(operator.le, wish.times_s[1:], wish.times_s)):
            raise BadWishError("its points are not in order of time")
        if wish.age_s < -_MAX_EARLY_S:
            raise BadWishError("its stamp is in the future")
        if wish.age_s - wish.times_s[-1] > _MAX_AGE_S:
            raise BadWishError("its stamp is old. Stamp each wish with the present time")
        points: list[list[float]] = [point.tolist() for point in wish.points]
        for point in points:
            if len(point) != len(wish.names):
                raise BadWishError("a point lacks a position for each name")
            if not sum(map(abs, point)) < _MAX_MAGNITUDE:
                raise BadWishError("a position is not finite, or is absurdly large")
        return points if columns is None else [[(*point, math.nan)[column] for column in columns] for point in points]

    def _columns(self, names: Sequence[str]) -> list[int]:
        """Where each joint is among `names`. A missing gripper is one past the end."""
        if unknown := set(names).difference(self._joint_names):
            raise BadWishError(f"unknown joint {min(unknown)[:40]!r}")
        if missing := set(self._joint_names[:-1]).difference(names):
            raise BadWishError(f"{min(missing)} is missing")
        if len(set(names)) != len(names):
            raise BadWishError("a joint is named twice")
        return [names.index(name) if name in names else len(names) for name in self._joint_names]
