"""Measures a light's edges inside frames.

Each row is exposed at its own time. So in a frame that an edge falls in, the share of its exposure that a row spent
after the edge climbs along the rows, from 0 to 1. That climb's slope is the readout time over the exposure time.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.media.luma import GRID, Samples
from robostage.sync.crossings import LEAST_NOISE, USUAL_GAMMA, Crossing, crossing_of
from robostage.sync.steps import Step

_PLACES = (np.arange(GRID) + 0.5) / GRID - 0.5
_SLOPES = np.append(0, np.geomspace(0.1, GRID, 60))
_LEAST_AREA = 0.04
_FAINT = 0.06
_EVEN_DOUBT = 0.03  # a frame that is partly lit all over has no dark or lit rows to go by
Run = tuple[Samples, list[Step]]
"""Frames in a row, and the steps among them."""


class Reading(NamedTuple):
    """At this place along one frame's readout, from -0.5 to 0.5, this share of the exposure was after the edge."""

    frame_s: float
    place: float
    share: float
    noise: float


class Edge(NamedTuple):
    on: bool
    readings: list[Reading]
    before: Reading | None
    after: Reading | None
    """The last place that the edge had hardly reached, and the first that it had all but passed."""
    slow: tuple[float, float] | None = None
    """The time and deviation of an edge that takes several frames, and needs nothing else."""


class Sighting(NamedTuple):
    """One camera's view of some edges."""

    edges: list[Edge]
    period_s: float
    slope: float | None
    """Readout over exposure. None if no edge fell inside a frame."""
    slope_deviation: float
    downward: float
    """1 if it is read from the top row down, -1 from the bottom up, and 0 sideways."""
    saturated: bool
    bend: float
    """The deviation of a share that the unknown tone curve causes."""

    def only(self, edges: Iterable[int]) -> "Sighting":
        return self._replace(edges=[self.edges[index] for index in edges])


def _misfit(profile: Floats, slopes: Floats, middles: Floats) -> Floats:
    """Mean squared, for each pair of a slope and a share at the middle row, which broadcast together."""
    known = np.isfinite(profile)
    model = np.clip(middles[..., None] + slopes[..., None] * _PLACES[known], 0, 1)
    return np.asarray(np.mean((model - profile[known]) ** 2, axis=-1))


def _fit_middles(profile: Floats, slopes: Floats, points: int) -> tuple[Floats, Floats]:
    """For each slope, the best share at the middle row and its misfit."""
    middles, reach = np.full(len(slopes), 0.5), (1 + np.abs(slopes)) / 2
    for _ in range(3):
        tried = middles[:, None] + reach[:, None] * np.linspace(-1, 1, points)
        misfits = _misfit(profile, slopes[:, None], tried)
        middles, reach = np.take_along_axis(tried, misfits.argmin(axis=1)[:, None], 1)[:, 0], reach * 2 / (points - 1)
    return middles, misfits.min(axis=1)


def _fit_shutter(crossings: Sequence[Crossing]) -> tuple[float, int, float | None, float, float]:
    """The gamma, the axis that is read along, the signed slope, its deviation, and how much of the tone curve's effect
    is in doubt."""
    frames = [
        (distance, crossing, index)
        for crossing in crossings
        for index, usual in enumerate(crossing.shares[USUAL_GAMMA])
        if not crossing.is_slow
        and (distance := abs(np.nanmean(usual, axis=1) - 0.5).min()) < 0.5 - _least_area(crossing)
    ]
    if not (frames := sorted(frames, key=lambda frame: frame[0])[:3]):
        return USUAL_GAMMA, 0, None, 0.0, 0.3
    by_rows, by_columns = np.sum([crossing.unexplained[index] for _, crossing, index in frames], axis=0)
    axis = int(by_columns < 0.85 * by_rows)
    profiles = np.array([crossing.shares[USUAL_GAMMA][index, axis] for _, crossing, index in frames])
    trend = np.nansum((profiles - np.nanmean(profiles, axis=1, keepdims=True)) * _PLACES)
    slopes = _SLOPES * (1 if trend >= 0 else -1)
    misfits = {
        gamma: np.sum([_fit_middles(c.shares[gamma][i, axis], slopes, 13)[1] for _, c, i in frames], axis=0)
        for gamma in (USUAL_GAMMA, 1.0)
    }
    floor = len(frames) * LEAST_NOISE**2
    odds = (misfits[1.0].min() + floor) / (misfits[USUAL_GAMMA].min() + floor)
    gamma = 1.0 if odds < 0.6 else USUAL_GAMMA
    best = int(misfits[gamma].argmin())
    # A row's errors go with its neighbours', so the rows count as only a few measurements.
    near = np.abs(slopes[misfits[gamma] <= 1.3 * misfits[gamma][best] + floor])
    deviation = max(np.ptp(near) / 2, 0.06 * abs(slopes[best]), 0.03)
    return gamma, axis, float(slopes[best]), float(deviation), 0.15 if abs(np.log(odds)) > 0.5 else 0.35


def _least_area(crossing: Crossing) -> float:
    """A frame that is within this of all dark or all lit may owe the rest to a passer-by, or to compression."""
    return min(max(_LEAST_AREA, crossing.noise), 0.25)


def _slow_edge(crossing: Crossing) -> Edge:
    times_s, found = crossing.times_s, []
    for gamma in USUAL_GAMMA, 1.0:
        means = crossing.overall[gamma]
        split = int(np.argmin(np.cumsum(means - 0.5)))
        near = np.flatnonzero(
            (np.abs(means - 0.5) < 0.15 + crossing.noise) | np.isin(np.arange(len(means)), [split, split + 1])
        )
        rate, middle = np.polyfit(times_s[near] - times_s[split], means[near], 1)
        rate = max(rate, 0.5 / (times_s[-1] - times_s[0]))
        found.append((times_s[split] + (0.5 - middle) / rate, rate))
    (time_s, rate), (without_gamma_s, _) = found
    unsure = crossing.noise + 0.04 + 0.25 * crossing.saturated  # a clipped view never shows where the ramp ends
    deviation_s = np.linalg.norm([unsure / rate, 0.5 * (time_s - without_gamma_s)])
    return Edge(crossing.on, [], None, None, (float(time_s), float(deviation_s)))


def _sharp_edge(crossing: Crossing, gamma: float, axis: int, slope: float) -> Edge:
    frames, rims, way = [], [], -1 if slope < 0 else 1
    for time_s, profiles in zip(crossing.times_s.tolist(), crossing.shares[gamma], strict=True):
        places = np.sort(way * _PLACES[np.isfinite(profiles[axis])])
        (middle,), (misfit,) = _fit_middles(profiles[axis], np.array([slope]), 41)
        # Across the readout a frame is even, unless compression has left some of its blocks behind.
        patches = (np.nanvar(profiles[1 - axis]) + _EVEN_DOUBT**2) * (abs(slope) < 1)
        noise = float(np.sqrt(crossing.noise**2 + misfit + patches))
        frames.append((time_s, places, middle + abs(slope) * places, noise))
        rims.append([np.mean(ends) for p in profiles for ends in (p[np.isfinite(p)][:2], p[np.isfinite(p)][-2:])])
    areas = np.array([np.clip(line, 0, 1).mean() for _, _, line, _ in frames])
    inside = np.minimum(areas, 1 - areas)
    # An edge can straddle two frames, but a sliver of a second one is more often noise.
    split = int(np.argmin(np.cumsum(areas - 0.5)))
    inside[np.abs(np.arange(len(inside)) - split - 0.5) > 1] = 0
    least = _least_area(crossing) * (2 if abs(slope) < 1 else 1)  # an even shade is easily flicker, and a border is not
    read = np.flatnonzero((inside > least) & ((inside == inside.max()) | (inside > 0.2) | (abs(slope) < 1)))
    readings = []
    for time_s, places, line, noise in (frames[index] for index in read):
        climbing = (line > 0) & (line < 1)
        place = places[climbing].mean() if climbing.any() else np.interp(0.5, line, places)
        # Where no row shows the climb itself, it lies anywhere between the nearest that do.
        unseen = 0.0 if climbing.sum() > 1 else abs(slope) * np.sort(np.abs(places - place))[:2].sum() / 3
        readings.append(Reading(time_s, place, float(np.interp(place, places, line)), float(np.hypot(noise, unseen))))
    last_dark = read[0] - 1 if len(read) else split
    first_lit = read[-1] + 1 if len(read) else last_dark + 1
    before = _bound(*frames[last_dark], lit=False) if last_dark >= 0 else None
    after = _bound(*frames[first_lit], lit=True) if first_lit < len(frames) else None
    if not slope:
        # With no direction of readout to go by, the edge may have touched any rim of these frames.
        before = before and before._replace(
            place=before.place - _LEAST_AREA * (max(rims[last_dark]) > 0.3),
            share=min(max(*rims[last_dark], before.share), 1),
        )
        after = after and after._replace(
            place=after.place + _LEAST_AREA * (min(rims[first_lit]) < 0.7),
            share=max(min(*rims[first_lit], after.share), 0),
        )
    return Edge(crossing.on, readings, before, after)


def _bound(time_s: float, places: Floats, line: Floats, noise: float, lit: bool) -> Reading:
    """From the part of a frame that is wholly on one side of the edge."""
    shares = np.clip(line, 0, 1)
    clear = np.flatnonzero(np.abs(shares - lit) <= max(np.abs(shares - lit).min(), 0.01))
    index = clear[0 if lit else -1]
    return Reading(time_s, places[index], shares[index], float(np.hypot(noise, _FAINT)))


def measure(runs: Sequence[Run]) -> tuple[Sighting, list[Step]]:
    """From one camera's runs of frames, each with its steps. The steps that could be measured come back too."""
    crossings, measured = [], []
    for samples, steps in runs:
        earliest = [0, *(step.after for step in steps)]
        latest = [*(step.before for step in steps[1:]), len(samples.times_s) - 1]
        for step, first, last in zip(steps, earliest, latest, strict=False):
            if crossing := crossing_of(samples, step, first, last):
                crossings.append(crossing)
                measured.append(step)
    gamma, axis, slope, deviation, doubt = _fit_shutter(crossings)
    edges = [_slow_edge(c) if c.is_slow else _sharp_edge(c, gamma, axis, slope or 0.0) for c in crossings]
    gaps = [np.nanmax(np.abs(c.shares[1.0] - c.shares[USUAL_GAMMA]), initial=0) for c in crossings if not c.is_slow]
    return Sighting(
        edges=edges,
        period_s=float(np.median(np.concatenate([np.diff(samples.times_s) for samples, _ in runs]))),
        slope=abs(slope) if slope is not None and any(edge.readings for edge in edges) else None,
        slope_deviation=deviation,
        downward=0.0 if axis else float(np.sign(slope or 0.0)),
        saturated=any(crossing.saturated for crossing in crossings),
        bend=0.02 + doubt * min(max(gaps, default=0.0), 0.3),
    ), measured
