"""Solves cameras together for their offsets, drifts and shutters, and for when the light truly switched."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from robostage.sync.edges import Edge, Reading, Sighting
from robostage.sync.gaussian import System, Terms

COVERAGE = 2.0
"""Each stated uncertainty is this many standard deviations."""
CRYSTAL_DRIFT = 70e-6
_FLOOR_S = 30e-6
_RELAY_DELAY_S, _RELAY_JITTER_S = (0.06, 0.08), 0.006
_STRAY_S = 0.004
_MOST_OFFSET_S = 2.0


class Shutter(NamedTuple):
    """What is known beforehand."""

    readout_s: float | None = None
    exposure_s: float | None = None


@dataclass
class View:
    """One stream of frames. Its `edges` say which of the light's each of its sighting's is."""

    sighting: Sighting | None
    edges: list[int]
    offset_s: tuple[float, float]
    """The mean and the deviation, beforehand, of the shared time at its own time zero."""
    shutter: Shutter = field(default_factory=Shutter)
    drift: float = CRYSTAL_DRIFT
    may_be_wrong: bool = False
    """Whether `offset_s` should give way to views that agree against it."""


class Clock(NamedTuple):
    offset_s: float
    drift: float
    readout_s: float | None

    def own_s(self, shared_s: float) -> float:
        return (shared_s - self.offset_s) / (1 + self.drift)


def rough_time_s(edge: Edge, sighting: Sighting) -> float:
    """With a typical shutter, to some milliseconds."""
    if edge.slow:
        return edge.slow[0]
    exposure_s = _longest_exposure_s(sighting) * 0.6
    readout_s = (sighting.slope or 0.0) * exposure_s
    if edge.readings:
        return float(np.mean([r.frame_s + r.place * readout_s - (r.share - 0.5) * exposure_s for r in edge.readings]))
    return float(np.mean([reading.frame_s for reading in (edge.before, edge.after) if reading]))


def rough_edges(sighting: Sighting) -> list[tuple[float, bool]]:
    return [(rough_time_s(edge, sighting), edge.on) for edge in sighting.edges]


def _longest_exposure_s(sighting: Sighting) -> float:
    return sighting.period_s / max(sighting.slope or 0.0, 1.0)


class _Unknowns(NamedTuple):
    offset: int
    drift: int
    readout: int
    exposure: int
    lean: int
    """How much too early a rise looks, and a fall too late, through the tone curve or clipping."""


class Solution:
    def __init__(
        self, views: Sequence[View], edges: Sequence[tuple[float, bool]], leeway_s: float, commanded: bool = False
    ) -> None:
        """`edges` are the light's, each within about `leeway_s` of the shared time, or else as they were commanded."""
        self.views = views
        scales_s: list[float | None] = [None] * len(views)
        for _ in range(2):  # a reading's noise in seconds depends on the exposure, which the first pass finds
            self._system = system = System()
            self._edges = [system.unknown(time_s, leeway_s) for time_s, _ in edges]
            if commanded:
                delays = {on: system.unknown(*_RELAY_DELAY_S) for on in (True, False)}
                system.equal({delays[True]: 1, delays[False]: -1}, 0.0, 0.03)
                for edge, (time_s, on) in zip(self._edges, edges, strict=True):
                    system.equal({edge: 1, delays[on]: -1}, time_s, _RELAY_JITTER_S, may_be_wrong=True)
            self._unknowns, self._rows = [], []
            for view, scale_s in zip(views, scales_s, strict=True):
                self._unknowns.append(unknowns := self._add_camera(view))
                self._rows.append(self._add_edges(view, unknowns, scale_s))
            system.solve()
            scales_s = [max(system.mean[u.exposure] + system.deviation({u.exposure: 1}), 0) for u in self._unknowns]
        self.edges_s = system.mean[self._edges]

    def _add_camera(self, view: View) -> _Unknowns:
        system, sighting, (readout_s, exposure_s) = self._system, view.sighting, view.shutter
        clock = system.unknown(view.offset_s[0], _MOST_OFFSET_S), system.unknown(0.0, view.drift)
        system.equal({clock[0]: 1}, *view.offset_s, view.may_be_wrong)
        if sighting is None or (slope := sighting.slope) is None:
            # With no edge inside a frame, the shortest shutter leaves the widest gap, which is the safe one to assume.
            clipped = sighting is not None and sighting.saturated
            shutter = (
                system.unknown(readout_s or 0.0, _FLOOR_S),
                system.unknown(0.0 if clipped else exposure_s or 0.0, _FLOOR_S),
            )
            return _Unknowns(*clock, *shutter, system.unknown(0.0, 0.002 if clipped else _FLOOR_S))
        if readout_s == 0 and slope > 0.5:
            readout_s = None  # the frames contradict it
        longest_s, seen_s = _longest_exposure_s(sighting), readout_s / slope if readout_s and slope > 0.3 else None
        if readout_s and (seen_s is None or seen_s > longest_s * 1.3):
            # A rolling shutter that shows so little slope has seen a lamp that takes longer than a frame to light.
            longest_s, exposure_s = 3 * sighting.period_s, None
        readout, exposure = (
            system.unknown(0.5 * sighting.period_s, 1.0),
            system.unknown(0.55 * longest_s, 0.35 * longest_s),
        )
        likely_s = seen_s or (exposure_s if exposure_s and not sighting.saturated else 0.55 * longest_s)
        system.equal({readout: 1, exposure: -slope}, 0.0, sighting.slope_deviation * likely_s)
        system.at_least({exposure: 1}, 0.0, _FLOOR_S)
        system.at_least({readout: -1}, -sighting.period_s, 0.001)
        if readout_s is not None:
            system.equal({readout: 1}, readout_s, 0.01 * readout_s + _FLOOR_S)
        if sighting.saturated:
            lean = system.unknown(0.002, 0.004)
            if exposure_s:  # clipping cuts the climb short, but leaves its start where it was
                system.equal({lean: 2, exposure: 1}, exposure_s, 0.3 * exposure_s, may_be_wrong=True)
        else:
            lean = system.unknown(0.0, sighting.bend * likely_s)
            if exposure_s and (seen_s is None or abs(seen_s / exposure_s - 1) < 0.3):
                system.equal({exposure: 1}, exposure_s, 0.2 * exposure_s, may_be_wrong=True)
        return _Unknowns(*clock, readout, exposure, lean)

    def _add_edges(self, view: View, unknowns: _Unknowns, scale_s: float | None) -> list[list[int]]:
        if (sighting := view.sighting) is None:
            return []
        system, rows = self._system, []
        scale_s = 0.6 * _longest_exposure_s(sighting) if scale_s is None else scale_s
        for edge, number in zip(sighting.edges, view.edges, strict=True):

            def lateness(
                reading: Reading, sign: int = 1, edge: Edge = edge, number: int = number
            ) -> tuple[Terms, float, float, bool]:
                """How long after the edge the reading would put it."""
                terms = {
                    unknowns.offset: 1.0,
                    unknowns.drift: reading.frame_s,
                    unknowns.readout: reading.place,
                    unknowns.exposure: 0.5 - reading.share,
                    unknowns.lean: 1.0 if edge.on else -1.0,
                    self._edges[number]: -1.0,
                }
                return (
                    {k: sign * v for k, v in terms.items()},
                    -sign * reading.frame_s,
                    reading.noise * scale_s + _FLOOR_S,
                    True,
                )

            if edge.slow:
                terms, value, *_ = lateness(Reading(edge.slow[0], 0.0, 0.5, 0.0))
                rows.append([system.equal(terms, value, edge.slow[1] + _FLOOR_S, may_be_wrong=True)])
                continue
            rows.append([system.equal(*lateness(reading)) for reading in edge.readings])
            rows[-1] += [system.at_least(*lateness(r, sign)) for r, sign in ((edge.before, -1), (edge.after, 1)) if r]
        return rows

    def clock(self, view: int) -> Clock:
        system, unknowns, sighting = self._system, self._unknowns[view], self.views[view].sighting
        offset_s, drift, readout_s, *_ = system.mean[list(unknowns)].tolist()
        known = sighting is not None and sighting.slope is not None and system.deviation({unknowns.readout: 1}) < 0.0015
        return Clock(offset_s, drift, max(readout_s, 0.0) if known else None)

    def worst_stray(self, among: int) -> list[int]:
        """Of the first views, the one whose edges disagree most with the rest, if any does."""
        system, shares = self._system, []
        for edges in self._rows[:among]:
            stray = sum(any(system.misses[r] > _STRAY_S and system.surprises[r] > 4 for r in rows) for rows in edges)
            shares.append(stray / len(edges) if stray > max(1, len(edges) / 6) else 0.0)
        return [int(np.argmax(shares))] if any(shares) else []

    def uncertainty_s(self, view: int, own_s: float, from_edge: int | None = None) -> float:
        """Of the shared time at the view's own time, or of how long that is after one of the light's edges."""
        terms = {self._unknowns[view].offset: 1.0, self._unknowns[view].drift: own_s}
        return COVERAGE * self._system.deviation(terms | ({} if from_edge is None else {self._edges[from_edge]: -1.0}))
