"""Finds a take's flashes in one of its movies, decoding only around the times at which the light fired."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.media.luma import LumaReader, Samples, open_luma
from robostage.sync import edges, flashes, search, trains
from robostage.sync.clocks import rough_edges
from robostage.sync.steps import Step, find_steps

MISFILED = "its flashes are not this take's, so it may be another take's movie"
_LONGEST_START_S = 10.0
"""From a take's start to a movie's."""
_MARGIN_S = 0.14
_LEAST_EDGES = 4, 3
"""Of the first burst and of a later one, in a quick look. It goes on until this many, less one, fell inside frames."""


class Seen(NamedTuple):
    sighting: edges.Sighting
    edges: list[int]
    offset_s: float
    frames_s: Floats
    """From the first frame to past the first flash. It is empty if they were not all read."""


class _Glimpse(NamedTuple):
    run: edges.Run
    wanted: Sequence[int]
    """The edges that it went on for."""
    offset_s: float | None


def _offset_s(steps: list[Step], samples: Samples, expected: trains.Edges) -> float | None:
    if not steps:
        return None
    seen, period_s = [(step.time_s, step.on) for step in steps], float(np.median(np.diff(samples.times_s)))
    found = trains.match(seen, expected, 1.5 * period_s, strays=2)  # such as a shadow that came and went
    return found and found.offset_s


def _glimpse(
    reader: LumaReader, span_s: tuple[float, float], light: trains.Edges, burst: range, least: int
) -> _Glimpse:
    """It stops as soon as it has the burst, or enough from its first `least` edges or more."""
    frames, tried, least = [], 0, min(least, len(burst))
    earliest_s = light[burst[least - 1]][0] - light[burst[0]][0] + _MARGIN_S
    for frame in reader.frames(*span_s):
        frames.append(frame)
        if frame[0] < frames[0][0] + earliest_s or len(frames) % (1 + len(frames) // 60):
            continue
        steps = flashes.strong(find_steps(samples := Samples.of(frames)))
        if len(steps) < max(least, tried + 1) or steps[-1].after + search.spare(steps[-1]) - 3 >= len(frames):
            continue
        tried, wanted = len(steps), burst[: len(steps)]
        if (offset_s := _offset_s(steps, samples, [light[n] for n in wanted])) is not None:
            run = samples, steps
            if wanted == burst or sum(bool(edge.readings) for edge in edges.measure([run])[0].edges) >= least - 1:
                return _Glimpse(run, wanted, offset_s)
    steps = flashes.strong(find_steps(samples := Samples.of(frames)))
    return _Glimpse((samples, steps), burst, _offset_s(steps, samples, [light[n] for n in burst]))


def _glimpses(reader: LumaReader, light: trains.Edges, quickly: bool) -> list[_Glimpse]:
    """Those that fit. A quick look has too few edges to be sure of, so it gives none unless every burst fits."""
    first, *later = trains.bursts(light)
    least = _LEAST_EDGES if quickly else (len(light),) * 2
    span_s = light[first[0]][0] - _LONGEST_START_S, light[first[-1]][0] + 0.5
    found = [_glimpse(reader, span_s, light, first, least[0])]
    if (offset_s := found[0].offset_s) is None:
        if quickly:
            return []
        # It started late, is the second part of a split movie, or missed that flash.
        samples, steps = search.scan(reader)
        if (offset_s := _offset_s(steps := flashes.strong(steps), samples, light)) is None:
            raise (
                RefusedError(MISFILED)
                if flashes.find_flashes(steps, samples.times_s)
                else flashes.no_flash(samples.grids)
            )
        found, later = [], [first, *later]
    for burst in later:
        from_s, to_s = light[burst[0]][0] - offset_s, light[burst[-1]][0] - offset_s
        if to_s > 0 and from_s < reader.duration_s:
            slack_s = _MARGIN_S + 2e-4 * from_s
            glimpse = _glimpse(reader, (from_s - slack_s, to_s + slack_s + 0.3), light, burst, least[1])
            is_covered = from_s > _MARGIN_S and to_s + _MARGIN_S < reader.duration_s
            if glimpse.offset_s is not None and abs(glimpse.offset_s - offset_s) < slack_s / 2:
                found.append(glimpse)
            elif not quickly and is_covered and len(glimpse.run[1]) >= len(burst) / 2:
                raise RefusedError(MISFILED)
    return found if not quickly or len(found) == len(later) + 1 else []


def _seen(glimpses: list[_Glimpse], light: trains.Edges) -> Seen | None:
    if not glimpses:
        return None
    sighting, wanted = edges.measure([g.run for g in glimpses])[0], [n for glimpse in glimpses for n in glimpse.wanted]
    if not (found := trains.match(rough_edges(sighting), [light[n] for n in wanted], sighting.period_s, strays=2)):
        return None
    frames_s = glimpses[0].run[0].times_s
    numbers = [wanted[index] for index in found.pairs.values()]
    return Seen(sighting.only(found.pairs), numbers, found.offset_s, frames_s if frames_s[0] == 0 else np.empty(0))


def look(path: Path, light: trains.Edges, quickly: bool) -> tuple[Seen | str, float | None]:
    """What it saw or else what is wrong, and its duration."""
    duration_s = None
    try:
        with open_luma(path) as reader:
            duration_s = reader.duration_s
            seen = _seen(_glimpses(reader, light, True), light) if quickly and len(trains.bursts(light)) > 1 else None
            return seen or _seen(_glimpses(reader, light, False), light) or MISFILED, duration_s
    except RefusedError as error:
        return str(error), duration_s
