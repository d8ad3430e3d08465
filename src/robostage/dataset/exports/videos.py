"""Encodes rows as video, and joins episodes' videos into larger files without encoding them again."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorRange

from robostage.errors import RefusedError

_BT601 = 6
ENCODERS = {
    # Groups of two, as LeRobot's own, so that any frame costs at most two to decode.
    "h264": ("libx264", {"preset": "veryfast", "crf": "22", "g": "2", "bf": "0"}),
    "av1": ("libsvtav1", {"preset": "10", "crf": "30", "g": "2", "svtav1-params": "lp=1"}),
    "fine": ("libx264", {"preset": "veryfast", "crf": "12", "bf": "0"}),
}


def encode(
    path: Path, frames: Iterable[av.VideoFrame], size_px: tuple[int, int], fps: int, codec: str, rows: int
) -> None:
    """The frames are limited-range BT.601. Frame N is at exactly N / fps."""
    with av.open(f"file:{path}", "w", format="mp4") as container:
        name, options = ENCODERS[codec]
        stream = container.add_stream(name, rate=fps, options=options)
        assert isinstance(stream, av.VideoStream)
        context = stream.cctx
        (context.width, context.height), context.pix_fmt = size_px, "yuv420p"
        context.thread_count, context.color_range, context.colorspace = 1, ColorRange.MPEG, _BT601
        decoded = written = 0
        for frame in frames:
            frame.pts, frame.time_base, frame.pict_type, frame.duration = decoded, Fraction(1, fps), 0, 1
            container.mux(packets := stream.encode(frame))
            decoded, written = decoded + 1, written + len(packets)
        container.mux(packets := stream.encode())
    if not decoded == written + len(packets) == rows:
        raise RefusedError(f"{decoded} frames were decoded and {written + len(packets)} written, for {rows} rows")


def join(parts: list[Path], path: Path, fps: int) -> None:
    """The parts are removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if len(parts) == 1:
        parts[0].rename(path)
        return
    with av.open(f"file:{path}", "w", format="mp4") as joined:
        number = 0
        for part in parts:
            with av.open(f"file:{part}", options={"skip_frame": "all", "probesize": "32"}) as source:
                if not number:
                    stream = joined.add_stream_from_template(source.streams.video[0], opaque=True)
                for packet in (packet for packet in source.demux() if packet.size):
                    packet.pts = packet.dts = number
                    packet.time_base, packet.duration, packet.stream = Fraction(1, fps), 1, stream
                    joined.mux(packet)
                    number += 1
            part.unlink()
