"""Aligns videos from any cameras by their flash."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.media.luma import open_luma
from robostage.sync import edges, search, trains
from robostage.sync.clocks import Shutter, Solution, View, rough_edges, rough_time_s
from robostage.sync.result import Alignment, Video

PAPER_PULSE_S = 3.0
MAX_VIDEOS = 1000


class Seen(NamedTuple):
    sighting: edges.Sighting
    frames_s: Floats

    @property
    def edges(self) -> trains.Edges:
        return rough_edges(self.sighting)


def readers() -> ThreadPoolExecutor:
    """Decoding releases the GIL."""
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))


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
    with readers() as pool:
        looks = list(pool.map(lambda path: look(path, pulse_s), paths))
    videos = [Video(path=str(path), camera=path.stem) for path in paths]
    left = {}
    for number, (seen, duration_s) in enumerate(looks):
        videos[number].duration_s = duration_s
        if isinstance(seen, str):
            videos[number].problem = seen
        else:
            left[number] = seen
    while left:
        leader = max(left, key=lambda number: len(left[number].edges))
        # Videos that saw the same trains tell each other's shutters. A single edge has nothing to share.
        light = left[leader].edges
        matches = {
            n: trains.match(seen.edges, light, 2 * seen.sighting.period_s) for n, seen in left.items() if len(light) > 2
        }
        group = {n: found for n, found in matches.items() if found and len(found.pairs) == len(left[n].edges) > 2}
        alone = {leader: trains.Match(0.0, {n: n for n in range(len(light))})}
        if not _solve(group := group | alone, left, light, shutter, videos):
            _solve(group := alone, left, light, shutter, videos)
        left = {number: seen for number, seen in left.items() if number not in group}
    return Alignment(videos=videos)


def _solve(
    group: dict[int, trains.Match], looks: dict[int, Seen], light: trains.Edges, shutter: Shutter, videos: list[Video]
) -> bool:
    """Returns False, and fills in nothing, if they turn out not to have seen the same light."""
    views = [
        View(looks[n].sighting, list(found.pairs.values()), (found.offset_s, 0.3), shutter)
        for n, found in group.items()
    ]
    solution = Solution(views, light, leeway_s=0.3)
    if len(views) > 1 and any(solution.clock(index).strays for index in range(len(views))):
        return False
    for index, number in enumerate(group):
        describe(video := videos[number], solution, index, looks[number].frames_s)
        video.start_s = solution.clock(index).offset_s - float(solution.edges_s[0])
    return True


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
