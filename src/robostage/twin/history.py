"""What the twin looked like at each instant, for cameras that expose between two steps of the physics."""

import bisect
from collections.abc import Iterable

import numpy as np

from robostage.geometry.arrays import Floats

_TELEPORT = 0.2  # more than anything moves in a step, unless the scene was reset


class History:
    def __init__(self, keep_s: float = np.inf) -> None:
        self._keep_s = keep_s
        self.times_s: list[float] = []
        self._states: list[Floats] = []
        self.light_edges: list[tuple[float, bool]] = []
        """When the floodlight truly switched, and whether to on."""

    def add(self, time_s: float, state: Floats) -> None:
        self.times_s.append(time_s)
        self._states.append(state)
        if time_s - self.times_s[0] > 2 * self._keep_s:
            old = bisect.bisect(self.times_s, time_s - self._keep_s) - 1
            del self.times_s[:old], self._states[:old]
            del self.light_edges[: max(bisect.bisect(self.light_edges, (self.times_s[0],)) - 1, 0)]

    def extend(self, rows: Iterable[Floats]) -> None:
        """Each row is a time and then a state."""
        for row in rows:
            self.add(row[0], row[1:])

    def between(self, start_s: float, end_s: float) -> "History":
        """A copy that knows only what these times need."""
        part, first = History(), max(bisect.bisect(self.times_s, start_s) - 1, 0)
        last = bisect.bisect(self.times_s, end_s) + 1
        part.times_s, part._states = self.times_s[first:last], self._states[first:last]
        part.light_edges = list(self.light_edges)
        return part

    def state_at(self, time_s: float) -> Floats:
        after = bisect.bisect(self.times_s, time_s)
        if after in (0, len(self.times_s)):
            return self._states[max(after - 1, 0)]
        change = self._states[after] - self._states[after - 1]
        share = (time_s - self.times_s[after - 1]) / (self.times_s[after] - self.times_s[after - 1])
        return self._states[after - 1] + (share if np.abs(change).max() < _TELEPORT else round(share)) * change

    def lit_share(self, middles_s: Floats, exposure_s: float) -> Floats:
        """For exposures centred on each of these times, how much of it the floodlight was on for."""
        share = np.zeros(len(middles_s))
        was_on = False
        for time_s, on in self.light_edges:
            share += (int(on) - int(was_on)) * np.clip((middles_s - time_s) / exposure_s + 0.5, 0, 1)
            was_on = on
        return share
