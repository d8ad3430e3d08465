"""Reading and writing video files."""

from collections import deque
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from robostage import files
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels

SOUND_RATE_HZ, SOUND_BYTES_PER_S = 48_000, 8000
SUFFIXES = {".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mts", ".webm"}
_BT709 = 1


def write_h264(
    path: Path,
    frames: Iterable[Pixels],
    size_px: tuple[int, int],
    rate_hz: Fraction,
    most_bytes_per_s: int = 0,
    sound: Floats | None = None,
) -> None:
    """Write an MP4 as a DSLR does: B-frames, half-second groups, full-range BT.709. It appears whole or not at all."""
    with av.open(f"file:{files.partial_path(path)}", "w", format="mp4") as container:
        options = {
            "preset": "superfast",
            "crf": "20",
            "threads": "1",
            "bf": "2",
            "g": str(round(rate_hz / 2)),
            "sc_threshold": "0",
        }
        if most_bytes_per_s:
            options |= {"maxrate": str(8 * most_bytes_per_s), "bufsize": str(4 * most_bytes_per_s)}  # one group's worth
        stream = container.add_stream("libx264", rate=rate_hz, options=options)
        codec = stream.cctx
        codec.width, codec.height = size_px
        codec.color_range = ColorRange.JPEG
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        packets: deque[Any] = deque()
        if sound is not None:
            track = container.add_stream("aac", rate=SOUND_RATE_HZ, layout="mono", options={"aac_coder": "fast"})
            track.cctx.bit_rate = 8 * SOUND_BYTES_PER_S
            whole = av.AudioFrame.from_ndarray(sound.astype(np.float32)[None], format="fltp", layout="mono")
            whole.sample_rate, whole.pts = SOUND_RATE_HZ, 0
            packets = deque([*track.encode(whole), *track.encode()])
        reformatter = av.video.reformatter.VideoReformatter()
        for number, rgb in enumerate(frames):
            while packets and (packets[0].pts or 0) < number / rate_hz * SOUND_RATE_HZ:
                container.mux(packets.popleft())
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(rgb, format="rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.JPEG,
            )
            container.mux(stream.encode(frame))
        container.mux([*stream.encode(), *packets])
    files.commit(path)


def mode_of(path: Path) -> tuple[tuple[int, int], float]:
    """A video's size in pixels, and its mean frame rate."""
    try:
        with av.open(str(path), options={"fflags": "nofillin", "probesize": "32", "skip_frame": "all"}) as container:
            stream = container.streams.video[0]
            return (stream.cctx.width, stream.cctx.height), float(stream.average_rate or 0)
    except (av.FFmpegError, IndexError) as error:
        raise RefusedError(f"{path} is no video") from error


def is_whole_mp4(path: Path) -> bool:
    """Whether its boxes end exactly where the file does, and hold an index and frames. A MOV is made the same way."""
    kinds, size = set(), path.stat().st_size
    with path.open("rb") as file:
        while len(head := file.read(16)) >= 8:
            length = int.from_bytes(head[8:] if head[:4] == bytes([0, 0, 0, 1]) else head[:4])
            kinds.add(head[4:8])
            if length < 8 or file.seek(length - len(head), 1) >= size:
                return file.tell() == size and length >= 8 and {b"moov", b"mdat"} <= kinds
    return False


def frame_before_end(path: Path, before_end_s: float) -> Pixels | None:
    with av.open(str(path)) as container:
        time_s = max((container.duration or 0) / av.time_base - before_end_s, 0)
        container.seek(int(time_s * av.time_base))
        frame = None
        for frame in container.decode(video=0):
            if (frame.time or 0.0) >= time_s:
                break
        return None if frame is None else cast(Pixels, frame.to_ndarray(format="rgb24"))
