"""When each of a take's frames was exposed, on the robot's clock, and where to find it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robostage.dataset.index import Index
from robostage.dataset.movies import Movie
from robostage.geometry.arrays import Floats
from robostage.sync import trains
from robostage.sync.result import UNMEASURED, Alignment, Video
from robostage.takes.take import Record

_FADE_S = 0.15  # for the relay and the lamp, and for a frame that was exposed before a row's time
_BEFORE_RISE_S = 0.02


@dataclass(frozen=True)
class Track:
    """One camera's frames, in the order of time."""

    times_s: Floats
    places: Floats
    """A chunk and an offset in the bag, or a movie's number and a time in it."""
    looks: Floats
    rate_hz: float
    """That it was meant to have."""
    movies: Sequence[Movie] = ()
    digests: Floats | None = None
    latency_s: float = 0.0


def live_tracks(record: Record, index: Index, alignment: Alignment | None) -> dict[str, Track]:
    """A latency that is only a guess is left out: too large a one would put the future in a row."""
    declared = {camera["name"]: camera for camera in record.rig.get("cameras", [])}
    measured = {c.camera: c for c in alignment.live_cameras if c.method != UNMEASURED} if alignment else {}
    tracks = {}
    for name in record.live_cameras:
        latency_s = measured[name].latency_s if name in measured else declared[name].get("latency_s") or 0.0
        frames, looks = index[f"colour/{name}"], index[f"looks/{name}"] - np.array([latency_s, 0, 0, 0, 0])
        tracks[name] = Track(
            frames[:, 0] - latency_s, frames[:, 1:3], looks, declared[name]["rate_hz"], (), frames[:, 3], latency_s
        )
    return tracks


def movie_track(movies: Sequence[Movie], videos: dict[Path, Video]) -> Track | None:
    """Of the movies that sync could place."""
    placed = [
        (m, video) for m in movies if not m.problem and (video := videos.get(m.path)) and video.start_s is not None
    ]
    if not placed:
        return None
    rows, looks, end_s = [], [], -np.inf
    for number, (movie, video) in enumerate(placed := sorted(placed, key=lambda each: each[1].time_s(0))):
        times_s = video.time_s(0) + movie.frames_s * (video.time_s(1) - video.time_s(0))
        rows.append(np.column_stack([times_s, np.full(len(times_s), number), movie.frames_s])[times_s > end_s])
        looks.append(np.column_stack([np.interp(movie.looks[:, 0], movie.frames_s, times_s), movie.looks[:, 1:]]))
        end_s = max(end_s, times_s[-1])
    table = np.concatenate(rows)
    period_s = np.percentile(np.diff(table[:, 0]), 30) if len(table) > 1 else 1.0
    return Track(table[:, 0], table[:, 1:], np.concatenate(looks), float(1 / period_s), [movie for movie, _ in placed])


def edges_of(table: Floats) -> list[tuple[float, bool]]:
    return trains.alternating([(time_s, bool(on)) for time_s, on, *_ in table.tolist()])


def between_flashes(
    record: Record, index: Index, alignment: Alignment | None, whole_s: tuple[float, float]
) -> tuple[float, float]:
    """From the opening flash to the closing one. A lamp that was switched by hand leaves its longest steady time."""
    commanded = edges_of(index["light"])
    edges = (alignment and alignment.light_edges) or commanded or edges_of(index["noticed"])
    # With no lamp known, a lone change of brightness may be a shadow or auto-exposure, unless a movie saw it too.
    is_lamp = record.rig.get("light") or (alignment and any(video.method == "flash" for video in alignment.videos))
    bursts = [burst for burst in trains.bursts(edges) if commanded or is_lamp or len(burst) >= 2 * trains.END_PULSES]
    spans_s = [(edges[burst[0]][0], edges[burst[-1]][0]) for burst in bursts]
    starts_s = [whole_s[0], *(end_s + _FADE_S for _, end_s in spans_s)]
    ends_s = [*(start_s - _BEFORE_RISE_S for start_s, _ in spans_s), whole_s[1]]
    chosen = 1 if commanded and spans_s else int(np.argmax(np.subtract(ends_s, starts_s)))
    return max(starts_s[chosen], whole_s[0]), min(ends_s[chosen], whole_s[1])
