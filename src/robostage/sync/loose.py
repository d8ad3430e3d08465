"""Aligns videos from any cameras by their flash."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.jobs import threads
from robostage.media.luma import open_luma
from robostage.sync import consensus, edges, search, trains
from robostage.sync.clocks import Shutter, Solution, View, rough_edges, rough_time_s
from robostage.sync.result import Alignment, Video

PAPER_PULSE_S = 3.0
MAX_VIDEOS = 1000
_LEEWAY_S = 0.3


class Seen(NamedTuple):
    sighting: edges.Sighting
    frames_s: Floats

    @property
    def edges(self) -> trains.Edges:
        return rough_edges(self.sighting)


def look(path: Path, pulse_s: float) -> tuple[Seen | str, float | None]:
    """What it saw or else what is wrong, and its duration."""
    reader = None
    try:
        with open_luma(path) as reader:
            found = search.find_flash(reader, pulse_s)
    except RefusedError as error:
        return str(error), reader.duration_s if reader else None
    sighting, steps = edges.measure(found.runs)
    if steps[:1] != found.runs[0][1][:1]:
        return "too little of its view shows the flash's edge", reader.duration_s
    return Seen(sighting, found.frames_s), reader.duration_s


def align_videos(paths: Sequence[Path], shutter: Shutter, pulse_s: float = PAPER_PULSE_S) -> Alignment:
    if len(paths) > MAX_VIDEOS:
        raise RefusedError(f"{len(paths)} videos are over the limit of {MAX_VIDEOS}")
    looks = threads.each(lambda path: look(path, pulse_s), paths)
    videos = [Video(path=str(path), camera=path.stem) for path in paths]
    left = {}
    for number, (seen, duration_s) in enumerate(looks):
        videos[number].duration_s = duration_s
        if isinstance(seen, str):
            videos[number].problem = seen
        else:
            left[number] = seen
    timelines = []
    while left:
        leader = max(left, key=lambda number: len(left[number].edges))
        # Videos that saw the same trains tell each other's shutters. A single edge has nothing to share.
        light, group = left[leader].edges, {}
        for number, seen in left.items() if len(light) > 2 else ():
            if len(seen.edges) > 2 and (found := trains.match(seen.edges, light, 2 * seen.sighting.period_s, strays=0)):
                group[number] = View(seen.sighting, list(found.pairs.values()), (found.offset_s, _LEEWAY_S), shutter)
        group[leader] = View(left[leader].sighting, list(range(len(light))), (0.0, _LEEWAY_S), shutter)
        odd = [list(group)[index] for index in consensus.dissenters(list(group.values()), light)]
        group = {
            number: view for number, view in group.items() if (number == leader if leader in odd else number not in odd)
        }
        solution = Solution(list(group.values()), light, _LEEWAY_S)
        for index, number in enumerate(group):
            describe(videos[number], solution, index, left.pop(number).frames_s)
            videos[number].start_s = solution.clock(index).offset_s - float(solution.edges_s[0])
        timelines += [list(group)] * (len(light) > 2)
    for number in (number for group in sorted(timelines, key=len, reverse=True)[1:] for number in group):
        videos[number].start_s, videos[number].note = (
            None,
            "its pulses are spaced unlike the others', so it is of another take",
        )
    return Alignment(videos=videos)


def describe(video: Video, solution: Solution, index: int, frames_s: Floats) -> None:
    """`frames_s` run from the first frame to at least the first edge."""
    view = solution.views[index]
    assert view.sighting is not None
    clock = solution.clock(index)
    video.light_on_s = light_on_s = clock.own_s(float(solution.edges_s[0]))
    video.uncertainty_s = solution.uncertainty_s(index, light_on_s, from_edge=0)
    video.method, video.rate_hz = "flash", 1 / view.sighting.period_s
    video.readout_s, video.drift_ppm = clock.readout_s, clock.drift * 1e6
    if view.edges[0] == 0:
        first = view.sighting.edges[0]
        video.keyframe = int(np.searchsorted(frames_s, rough_time_s(first, view.sighting))) if len(frames_s) else None
        video.in_blind_gap = not (first.readings or first.slow)
