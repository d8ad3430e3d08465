"""Recordings on an action camera's card: their chapters, their flashes, and cutting a piece out of one."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import xxhash

from robostage import files
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.media.luma import Samples, open_luma
from robostage.sync import flashes, trains
from robostage.sync.steps import COARSE, find_steps

# GoPro's: GX010123 and GX020123, or on old ones GOPR0123 and GP010123. DJI's: DJI_0123_001 and DJI_0123_002.
_CHAPTERS = (
    re.compile(r"(?:GOPR|G[HXP](?P<part>\d\d))(?P<name>\d{4})"),
    re.compile(r"(?P<name>DJI_\d{4})_(?P<part>\d{3})"),
)
_LEAD_S = 2.0
_WINDOW, _OVERLAP = 1800, 60


class Recording(NamedTuple):
    paths: list[Path]
    starts_s: Floats
    """Of each chapter, and then its end."""
    keyframes_s: Floats
    period_s: float

    @property
    def digest(self) -> str:
        with self.paths[0].open("rb") as file:
            return xxhash.xxh3_64_hexdigest(file.read(1 << 20))


def chapters_of(paths: Sequence[Path]) -> list[list[Path]]:
    """Files that are one recording, in order. A chapter that is missing breaks it in two."""
    groups: dict[object, list[tuple[int, Path]]] = defaultdict(list)
    for path in paths:
        found = next(filter(None, (pattern.fullmatch(path.stem.upper()) for pattern in _CHAPTERS)), None)
        groups[(path.parent, found["name"]) if found else path].append((int(found["part"] or 0) if found else 0, path))
    runs = (itertools.groupby(enumerate(sorted(own)), lambda each: each[1][0] - each[0]) for own in groups.values())
    return [[path for _, (_, path) in run] for own in runs for _, run in own]


def open_recording(paths: list[Path]) -> tuple[Recording, list[str]]:
    """Up to its first damaged chapter, as a flat battery leaves the last. Also what is wrong with that one."""
    starts_s, keyframes_s, problems, frames = [0.0], list[Floats](), [], 0
    for path in paths:
        try:
            with _naming(path), open_luma(path) as reader:
                frames_s, own_s = reader.survey()
        except RefusedError as error:
            if not keyframes_s:
                raise
            problems.append(f"{error}. The recording is used up to there")
            break
        keyframes_s.append(starts_s[-1] + own_s)
        starts_s.append(starts_s[-1] + reader.duration_s)
        frames += len(frames_s)
    return Recording(
        paths[: len(keyframes_s)], np.array(starts_s), np.concatenate(keyframes_s), starts_s[-1] / frames
    ), problems


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (RefusedError, av.FFmpegError) as error:
        raise RefusedError(f"{path.name}: {error}") from error


def edges_in(recording: Recording) -> trains.Edges:
    """A minute at a time, so that hours cost no more memory, and one strong change hides no flash far from it."""

    def frames() -> Iterator[Any]:
        for path, start_s in zip(recording.paths, recording.starts_s, strict=False):
            with _naming(path), open_luma(path) as reader:
                yield from ((start_s + time_s, grid) for time_s, grid in reader.frames(0.0, np.inf, COARSE))

    edges: list[tuple[float, bool]] = []
    stream, window = frames(), list[Any]()
    while more := list(itertools.islice(stream, _WINDOW)):
        window = window[-_OVERLAP:] + more
        for step in flashes.strong(find_steps(Samples.of(window))):
            if not edges or step.time_s > edges[-1][0] + recording.period_s:
                edges.append((step.time_s, step.on))
    return edges


def cut(recording: Recording, from_s: float, to_s: float, path: Path) -> list[str]:
    """From the keyframe before `from_s`, with its sound and no new encoding. Returns the files that it drew on."""
    from_s = recording.keyframes_s[max(int((recording.keyframes_s <= from_s).sum()) - 1, 0)]
    to_s = min(recording.keyframes_s[recording.keyframes_s >= to_s], default=np.inf)
    spans = zip(recording.paths, recording.starts_s, recording.starts_s[1:], strict=False)
    used = [(source, start_s) for source, start_s, end_s in spans if start_s < to_s and end_s > from_s + 1e-6]
    with (
        _naming(used[0][0]),
        av.open(f"file:{files.partial_path(path)}", "w", format="mov" if path.suffix == ".mov" else "mp4") as out,
    ):
        streams: dict[str, Any] = {}
        last_dts: dict[str, Fraction] = {}
        for source, start_s in used:
            with open_luma(source) as reader, av.open(f"file:{source}") as chapter:
                own = [chapter.streams.video[0], *chapter.streams.audio[:1]]
                streams = streams or {each.type: out.add_stream_from_template(each, opaque=True) for each in own}
                shift_s = start_s - reader.start_s - from_s
                if from_s > start_s + _LEAD_S and reader.seeks:
                    chapter.seek(round((-shift_s - _LEAD_S) / own[0].time_base), stream=own[0])
                for packet in chapter.demux([each for each in own if each.type in streams]):
                    if packet.pts is None:
                        continue
                    assert packet.stream
                    kind, tick_s = packet.stream.type, packet.time_base
                    shift, last_s = round(shift_s / tick_s), last_dts.get(kind, Fraction(-1, 2))
                    if (shown_s := (packet.pts + shift) * tick_s) > to_s - from_s + _LEAD_S:
                        break
                    # Matroska doesn't say when its first frames are decoded.
                    dts = round(last_s / tick_s) + 1 if packet.dts is None else packet.dts + shift
                    if (
                        dts * tick_s > last_s
                        and -recording.period_s / 2 < shown_s < to_s - from_s - recording.period_s / 2
                    ):
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, dts, streams[kind]
                        last_dts[kind] = dts * tick_s
                        out.mux(packet)
    with _naming(used[0][0]), open_luma(files.partial_path(path)) as piece:
        if not len(keyframes_s := piece.survey()[1]) or piece.keyframe(keyframes_s[0]) is None:
            raise RefusedError("it can't be cut without a new encoding. Convert it to MP4")
    files.commit(path)
    return [source.name for source, _ in used]
