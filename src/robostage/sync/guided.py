"""Finds a take's flashes in one of its movies, decoding only around the times at which the light fired."""

from pathlib import Path
from typing import NamedTuple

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
_LOOK_EVERY = 3


class Seen(NamedTuple):
    sighting: edges.Sighting
    edges: list[int]
    offset_s: float
    frames_s: Floats
    """From the first frame to past the first flash. It is empty if they were not all read."""


def _pairs(steps: list[Step], samples: Samples, expected: trains.Edges) -> trains.Match | None:
    period_s = (samples.times_s[-1] - samples.times_s[0]) / max(len(samples.times_s) - 1, 1) if steps else 0.0
    return trains.match([(step.time_s, step.on) for step in steps], expected, 1.5 * period_s)


def _run(reader: LumaReader, from_s: float, to_s: float, burst: trains.Edges) -> tuple[edges.Run, trains.Match | None]:
    """It stops as soon as it has the whole burst."""
    frames, length_s = [], burst[-1][0] - burst[0][0]
    for frame in reader.frames(from_s, to_s):
        frames.append(frame)
        if frame[0] > frames[0][0] + length_s + _MARGIN_S and len(frames) % (_LOOK_EVERY + len(frames) // 40) == 0:
            steps = flashes.strong(find_steps(samples := Samples.of(frames)))
            found = _pairs(steps, samples, burst) if len(steps) >= len(burst) else None
            if found and len(found.pairs) == len(burst) and steps[-1].after + search.spare(steps[-1]) - 2 < len(frames):
                return (samples, steps), found
    steps = flashes.strong(find_steps(samples := Samples.of(frames)))
    return (samples, steps), _pairs(steps, samples, burst)


def _runs(reader: LumaReader, expected: trains.Edges) -> list[edges.Run]:
    first, *later = [expected[burst[0] : burst[-1] + 1] for burst in trains.bursts(expected)]
    run, found = _run(reader, first[0][0] - _LONGEST_START_S, first[-1][0] + 0.5, first)
    runs, start = [run], first
    if found is None:
        # It started late, is the second part of a split movie, or missed that flash.
        samples, steps = search.scan(reader)
        if (found := _pairs(steps := flashes.strong(steps), samples, expected)) is None:
            raise RefusedError(MISFILED) if flashes.find_flashes(steps) else flashes.no_flash(samples.grids)
        runs, later = [], [start, *later]
    for burst in later:
        from_s, to_s = burst[0][0] - found.offset_s, burst[-1][0] - found.offset_s
        if to_s > 0 and from_s < reader.duration_s:
            slack_s = _MARGIN_S + 2e-4 * from_s
            run, again = _run(reader, from_s - slack_s, to_s + slack_s + 0.3, burst)
            if again and abs(again.offset_s - found.offset_s) < slack_s / 2:
                runs.append(run)
            elif (
                run[1] and from_s > _MARGIN_S and to_s + _MARGIN_S < reader.duration_s and len(run[1]) >= len(burst) / 2
            ):
                raise RefusedError(MISFILED)
    return runs


def look(path: Path, expected: trains.Edges) -> tuple[Seen | str, float | None]:
    """What it saw or else what is wrong, and its duration."""
    duration_s = None
    try:
        with open_luma(path) as reader:
            duration_s = reader.duration_s
            runs = _runs(reader, expected)
    except RefusedError as error:
        return str(error), duration_s
    sighting = edges.measure(runs)[0] if runs else None
    if sighting is None or not (found := trains.match(rough_edges(sighting), expected, sighting.period_s)):
        return MISFILED, duration_s
    frames_s = runs[0][0].times_s
    return Seen(
        sighting.only(found.pairs),
        list(found.pairs.values()),
        found.offset_s,
        frames_s[: len(frames_s) * (frames_s[0] == 0)],
    ), duration_s
