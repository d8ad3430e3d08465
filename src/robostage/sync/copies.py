"""Aligned videos, cut to the time that they share: a copy of each, or all in one mosaic."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.jobs import threads
from robostage.media import contact_sheet
from robostage.media.luma import open_luma
from robostage.media.video import write_h264
from robostage.sync.result import Video

_MOSAIC_WIDTH_PX = 1920


def shared_times_s(videos: Sequence[Video]) -> tuple[Floats, Fraction]:
    """At the rate that most of them have, from when the last camera began to when the first ended."""
    if not videos:
        raise RefusedError("no video could be aligned, so there is nothing to copy")
    spans_s: dict[str, list[float]] = {}
    for video in videos:
        spans_s.setdefault(video.camera, []).extend([video.time_s(0), video.time_s(video.duration_s or 0.0)])
    rates_hz = sorted(video.rate_hz or 30 for video in videos)
    rate_hz = Fraction(round(rates_hz[len(rates_hz) // 2] * 1.001) * 1000, 1001)
    rate_hz = min(rate_hz, Fraction(round(rate_hz)), key=lambda rate: abs(rate - rates_hz[len(rates_hz) // 2]))
    start_s, end_s = max(map(min, spans_s.values())), min(map(max, spans_s.values()))
    if not len(times_s := np.arange(start_s, end_s - 1 / rate_hz, 1 / float(rate_hz))):
        raise RefusedError("the videos share no time, so there is nothing to copy")
    return times_s, rate_hz


def _frames(parts: Sequence[Video], from_s: float) -> Generator[tuple[float, av.VideoFrame], None, None]:
    for video in sorted(parts, key=lambda video: video.time_s(0)):
        with open_luma(Path(video.path), for_viewing=True) as reader:
            for frame_s, frame in reader.pictures(from_s - video.time_s(0) - 0.5, np.inf):
                yield video.time_s(frame_s), frame


def nearest_frames(parts: Sequence[Video], times_s: Floats, width_px: int | None = None) -> Iterator[Pixels]:
    """For each time, the one camera's nearest frame, upright."""
    with contextlib.closing(_frames(parts, times_s[0])) as frames:
        shown, following = next(frames), next(frames, None)
        for time_s in times_s:
            while following and following[0] + shown[0] < 2 * time_s:
                shown, following = following, next(frames, None)
            frame = shown[1]
            scale = min((width_px or frame.width) / frame.width, 1) / 2
            width, height = (2 * max(round(side * scale), 1) for side in (frame.width, frame.height))
            rgb = frame.reformat(width, height, "rgb24").to_ndarray()
            yield cast(Pixels, np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90))))


def _by_camera(videos: Sequence[Video]) -> dict[str, list[Video]]:
    return {
        name: [video for video in videos if video.camera == name] for name in dict.fromkeys(v.camera for v in videos)
    }


def write_copies(folder: Path, videos: Sequence[Video]) -> None:
    """Frame N of each copy is its camera's nearest to one instant. They have no sound."""
    (times_s, rate_hz), cameras = shared_times_s(videos), _by_camera(videos)
    folder.mkdir(parents=True, exist_ok=True)

    def copy(name: str) -> None:
        height, width = next(nearest_frames(cameras[name], times_s[:1])).shape[:2]
        write_h264(folder / f"{name}.mp4", nearest_frames(cameras[name], times_s), (width, height), rate_hz)

    threads.each(copy, cameras)


def write_mosaic(path: Path, videos: Sequence[Video]) -> None:
    (times_s, rate_hz), cameras = shared_times_s(videos), _by_camera(videos)
    tile_px = min(2 * (_MOSAIC_WIDTH_PX // contact_sheet.columns_for(len(cameras)) // 2), 640)
    streams = [nearest_frames(parts, times_s, tile_px) for parts in cameras.values()]
    sheets = (
        contact_sheet.sheet_of(dict(zip(cameras, views, strict=True)), tile_px) for views in zip(*streams, strict=True)
    )
    first = next(sheets)
    write_h264(path, (sheet for part in ([first], sheets) for sheet in part), (first.shape[1], first.shape[0]), rate_hz)
