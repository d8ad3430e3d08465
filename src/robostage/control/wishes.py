"""One source's wishes: checks each, and turns the stream into a target for any instant."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robostage.geometry.arrays import Floats

STALE_S = 0.08
MAX_POINTS = 10_000
_MAX_AGE_S = 0.1
_MAX_EARLY_S = 0.05
_MAX_MAGNITUDE = 100.0
_MAX_RAMP_S = 0.05


class Wish(NamedTuple):
    age_s: float
    """How long ago it was stamped."""
    names: Sequence[str]
    times_s: Sequence[float]
    """Of each point, after the stamp."""
    points: Sequence[Floats]


class Track:
    """Times are monotonic. A wish may leave out the gripper, which is the last of `joint_names`."""

    def __init__(self, joint_names: Sequence[str]) -> None:
        self._joint_names = list(joint_names)
        self._times_s: Floats = np.empty(0)
        self._points: Floats = np.empty((0, len(joint_names)))
        self._heard_s = self._expires_s = -np.inf

    def accept(self, now_s: float, wish: Wish) -> str | None:
        """Follow this wish from now on, or say what is wrong with it."""
        if problem := self._problem(wish):
            return problem
        columns = [wish.names.index(name) for name in self._joint_names if name in wish.names]
        points = np.full((len(wish.points), len(self._joint_names)), np.nan)
        points[:, : len(columns)] = np.array(wish.points)[:, columns]
        if not (np.abs(points[:, : len(columns)]) < _MAX_MAGNITUDE).all():
            return "a position is not finite, or is absurdly large"
        times_s = np.array(wish.times_s) + (now_s - wish.age_s)
        expires_s = max(times_s[-1], now_s) + STALE_S
        if (current := self.target(now_s)) is not None:
            # Arrive as the next wish is due, so that a slow stream becomes a ramp and not a staircase.
            arrive_s = now_s + min(now_s - self._heard_s, _MAX_RAMP_S)
            ahead = times_s > arrive_s
            if ahead.any():
                times_s, points = times_s[ahead], points[ahead]
            else:
                times_s, points = np.array([arrive_s]), points[-1:]
            current = np.where(np.isnan(current), points[0], current)
            times_s, points = np.append(now_s, times_s), np.vstack([current, points])
        self._times_s, self._points, self._heard_s, self._expires_s = times_s, points, now_s, expires_s
        return None

    def target(self, now_s: float) -> Floats | None:
        """None once the source has gone quiet. The gripper is NaN if the source leaves it alone."""
        if now_s > self._expires_s:
            return None
        after = int(self._times_s.searchsorted(now_s, side="right"))
        if after in (0, len(self._times_s)):
            return np.array(self._points[max(after - 1, 0)])
        share = (now_s - self._times_s[after - 1]) / (self._times_s[after] - self._times_s[after - 1])
        return np.asarray(self._points[after - 1] + share * (self._points[after] - self._points[after - 1]))

    def clear(self) -> None:
        self._expires_s = -np.inf

    def _problem(self, wish: Wish) -> str | None:
        names = set(wish.names)
        if unknown := names.difference(self._joint_names):
            return f"unknown joint {min(unknown)[:40]!r}"
        if missing := set(self._joint_names[:-1]) - names:
            return f"{min(missing)} is missing"
        if len(names) != len(wish.names):
            return "a joint is named twice"
        if not 1 <= len(wish.points) <= MAX_POINTS:
            return f"it must have 1 to {MAX_POINTS} points"
        if any(len(point) != len(names) for point in wish.points):
            return "a point lacks a position for each name"
        if any(later <= earlier for earlier, later in itertools.pairwise(wish.times_s)):
            return "its points are not in order of time"
        if wish.age_s < -_MAX_EARLY_S:
            return "its stamp is in the future"
        if wish.age_s - wish.times_s[-1] > _MAX_AGE_S:
            return "its stamp is old. Stamp each wish with the present time"
        return None
