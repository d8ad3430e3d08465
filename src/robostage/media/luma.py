"""Reads parts of a video as small grids of brightness, decoding as little as it can."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

import av
import cv2
import numpy as np
import numpy.typing as npt
from av.video.reformatter import ColorRange

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels

GRID = 64
MAX_DURATION_S = 4 * 3600.0
Grids = npt.NDArray[np.float32]
"""Brightness from 0 to 1 as it was coded, with rows and columns as they were stored, whatever the video's rotation."""
_SAMPLED = 256
_SHORTFALL_S = 0.5
_SAME_S = 1e-6


class Samples(NamedTuple):
    times_s: Floats
    grids: Grids

    @classmethod
    def of(cls, frames: Iterable[tuple[float, Grids]]) -> "Samples":
        pairs = list(frames)
        grids = np.array([grid for _, grid in pairs], np.float32) if pairs else np.empty((0, GRID, GRID), np.float32)
        return cls(np.array([time_s for time_s, _ in pairs]), grids)


def grid_of(grey: Pixels, size: int = GRID) -> Grids:
    down, across = (max(side // _SAMPLED, 1) for side in grey.shape)
    sampled = grey[down // 2 :: down, across // 2 :: across].astype(np.float32)
    return cast(Grids, cv2.resize(sampled, (size, size), interpolation=cv2.INTER_AREA) / 255)


def _frame_grid(frame: av.VideoFrame, size: int) -> Grids:
    layout = frame.format
    full_range = frame.color_range == ColorRange.JPEG or layout.name.startswith("yuvj")
    if not layout.name.startswith("yuv") or not layout.is_planar or layout.components[0].bits != 8:
        return grid_of(cast(Pixels, frame.to_ndarray(format="gray")), size)
    plane = frame.planes[0]
    grid = grid_of(
        np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width], size
    )
    return grid if full_range else np.maximum((grid - 16 / 255) * np.float32(255 / 219), 0)


class LumaReader:
    """Times are presentation times, in seconds after the first frame's."""

    def __init__(self, path: Path, for_viewing: bool) -> None:
        self._path, self._for_viewing = path, for_viewing
        self._open()
        self.seeks = any(name in self._container.format.name for name in ("mp4", "matroska"))
        """Whether its container has an index. Any other is read from its start each time."""
        try:
            self._read_start()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        options = {"probesize": "32768", "analyzeduration": "1", "skip_frame": "all"}
        is_indexed = self._path.suffix.lower() in (".mp4", ".m4v", ".mov", ".mkv", ".webm")
        # The prefix keeps a name with a colon from being taken for a protocol.
        container = av.open(f"file:{self._path}", options=options if is_indexed else {})
        self._container = container
        if not container.streams.video:
            raise RefusedError("it holds no video")
        self._stream = container.streams.video[0]
        if self._stream.cctx is None:
            raise RefusedError("its video codec is not supported")
        self._stream.cctx.thread_count = 1  # threads decode ahead, past where a read ends
        if not self._for_viewing:
            self._stream.cctx.options = {"skip_loop_filter": "all"}  # block edges vanish in a cell's mean

    def close(self) -> None:
        self._container.close()

    def _read_start(self) -> None:
        self._tick_s = float(self._stream.time_base or 0)
        shown = (packet.pts for packet in self._packets() if not packet.is_discard and packet.pts is not None)
        # A frame may be stored after some that it is shown before.
        if not (first := [pts for pts, _ in zip(shown, range(8), strict=False)]):
            raise RefusedError("it holds no frames with timestamps")
        self._first_pts = min(first)
        self.duration_s = self._declared_s()
        if self.duration_s > MAX_DURATION_S:
            raise RefusedError(f"it is over the limit of {MAX_DURATION_S / 3600:g} hours")

    def _declared_s(self) -> float:
        duration_s = (self._stream.duration or 0) * self._tick_s
        if "matroska" not in self._container.format.name:
            return duration_s
        if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", self._stream.metadata.get("DURATION", "")):
            duration_s = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
        return max(duration_s - self.start_s, 0.0)  # Matroska's is when the stream ends

    @property
    def start_s(self) -> float:
        """The first frame's time on the container's own timeline."""
        return self._first_pts * self._tick_s

    def _packets(self) -> Iterator["av.Packet[av.VideoStream]"]:
        return self._container.demux(self._stream)

    def _packets_from(self, time_s: float) -> Iterator["av.Packet[av.VideoStream]"]:
        """From a keyframe that is shown at or before this time. A seek may land on one only stored before it."""
        if not self.seeks:
            self.close()
            self._open()
            return self._packets()
        back_s = 0.0
        while True:
            self._container.seek(self._first_pts + max(round((time_s - back_s) / self._tick_s), 0), stream=self._stream)
            first = next(packets := self._packets())
            if back_s >= time_s or (first.size and self._time_s(first.pts) <= time_s + _SAME_S):
                return itertools.chain([first], packets)
            back_s = 2 * back_s + 0.25

    def _time_s(self, pts: int | None) -> float:
        return -1.0 if pts is None else (pts - self._first_pts) * self._tick_s

    def survey(self) -> tuple[Floats, Floats]:
        """The times of all frames and of the keyframes, with no decoding. It refuses a file that is cut short."""
        packets = [(self._time_s(p.pts), p.is_keyframe, p.is_corrupt) for p in self._packets_from(0) if p.size]
        times_s, is_key, is_corrupt = np.array(sorted(packet for packet in packets if packet[0] >= 0)).reshape(-1, 3).T
        last_s = times_s[-1] + np.diff(times_s).max(initial=0) if len(times_s) else 0.0
        if (
            is_corrupt.any()
            or last_s < self.duration_s - _SHORTFALL_S
            or not ((len(times_s) and self.duration_s) or last_s)
        ):
            raise RefusedError(f"it is truncated or damaged: it holds {last_s:.1f} s of {self.duration_s:.1f}")
        self.duration_s = float(times_s[-1] + np.median(np.diff(times_s)) if len(times_s) > 1 else 0.0)
        return times_s, times_s[is_key > 0]

    def pictures(self, from_s: float, to_s: float) -> Iterator[tuple[float, av.VideoFrame]]:
        packets, from_s, to_s = self._packets_from(from_s), from_s - _SAME_S, to_s + _SAME_S
        codec, last_s = self._stream.cctx, -1.0
        for packet in packets:
            early = packet.pts is not None and self._time_s(packet.pts) < from_s
            codec.skip_frame = "NONREF" if early else "DEFAULT"
            for frame in codec.decode(packet):
                if (time_s := self._time_s(frame.pts)) > to_s:
                    return
                if 0 <= time_s < last_s:
                    raise RefusedError("its frames' timestamps are out of order, as in an AVI. Convert it to MP4")
                if time_s >= max(from_s, 0) and time_s != last_s:
                    yield (last_s := time_s), frame

    def frames(self, from_s: float, to_s: float, size: int = GRID) -> Iterator[tuple[float, Grids]]:
        return ((time_s, _frame_grid(frame, size)) for time_s, frame in self.pictures(from_s, to_s))

    def keyframe(self, time_s: float) -> av.VideoFrame | None:
        """Alone, without the frames that the decoder would want before it gave one out."""
        codec = self._stream.cctx
        codec.skip_frame = "DEFAULT"
        for packet in self._packets_from(time_s):
            if packet.is_keyframe and self._time_s(packet.pts) >= time_s - _SAME_S:
                return next(iter([*codec.decode(packet), *codec.decode(None)]), None)
        return None

    def keyframes(self, times_s: Iterable[float], size: int) -> Samples:
        frames = ((time_s, self.keyframe(time_s)) for time_s in times_s)
        return Samples.of((time_s, _frame_grid(frame, size)) for time_s, frame in frames if frame)


@contextlib.contextmanager
def open_luma(path: Path, for_viewing: bool = False) -> Iterator[LumaReader]:
    """Whatever is wrong with the file is refused in words."""
    if not path.is_file() or not path.stat().st_size:
        raise RefusedError("it is empty" if path.is_file() else "there is no such file")
    try:
        with contextlib.closing(LumaReader(path, for_viewing)) as reader:
            yield reader
    except av.FFmpegError as error:
        raise RefusedError(f"it is truncated, damaged or no video ({error.strerror})") from error
