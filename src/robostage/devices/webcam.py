"""A V4L2 camera, or a video file that plays in its place, over and over."""

import contextlib
import errno
import fcntl
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from robostage.devices import usb
from robostage.devices.live_camera import Frame, Imager, check_mode
from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.rig.cameras import Camera

SYSFS = Path("/sys/class/video4linux")
_VIDIOC_S_CTRL = 0xC008561C
_EXPOSURE_AUTO, _EXPOSURE_ABSOLUTE, _EXPOSURE_AUTO_PRIORITY, _GAIN = 0x9A0901, 0x9A0902, 0x9A0903, 0x980913
_MANUAL, _AUTOMATIC, _EXPOSURE_UNIT_S = 1, 3, 1e-4


def find() -> list[usb.Found]:
    """Each USB camera once. Its further nodes carry metadata or infrared."""
    found: dict[str, usb.Found] = {}
    for node in sorted(SYSFS.glob("video*"), key=lambda node: (len(node.name), node.name)):
        with contextlib.suppress(OSError):  # it is being unplugged
            model, interface = (node / "name").read_text(errors="replace").strip(), (node / "device").resolve()
            port, serial_file = usb.port_in(str(interface)), interface.parent / "serial"
            if port and "RealSense" not in model and (node / "index").read_text().strip() == "0":
                serial = serial_file.read_text(errors="replace").strip() if serial_file.exists() else ""
                found.setdefault(port, usb.Found(model, serial, port, f"/dev/{node.name}"))
    return list(found.values())


class Webcam:
    def __init__(self, camera: Camera, file: Path | None) -> None:
        self._camera, self._reformatter = camera, VideoReformatter()
        self.lenses = [Imager(camera.size_px, camera.matrix)]
        path = str(file) if file else usb.choose(camera, find()).path
        try:
            with contextlib.ExitStack() as undo:
                self._container = undo.enter_context(av.open(path) if file else _open_device(path, camera))
                if not self._container.streams.video:
                    raise RefusedError(f"{path} holds no video")
                stream = self._container.streams.video[0]
                check_mode(
                    camera, (stream.cctx.width, stream.cctx.height), float(stream.average_rate or camera.rate_hz)
                )
                if not file:
                    _set_controls(path, camera)
                undo.pop_all()
        except (av.FFmpegError, OSError) as error:
            raise RefusedError(f"{camera.name} can't open {path}: {error.strerror}") from error
        self._frames = self._played() if file else self._captured()

    def _captured(self) -> Iterator[tuple[float, av.VideoFrame]]:
        for packet in self._container.demux(video=0):
            with contextlib.suppress(av.InvalidDataError):  # a torn JPEG is a dropped frame
                for frame in packet.decode():
                    yield cast(float, frame.time), frame  # V4L2 stamps each one

    def _played(self) -> Iterator[tuple[float, av.VideoFrame]]:
        due_s = time.monotonic()
        while True:
            offset_s = None
            for frame in self._container.decode(video=0):
                shown_s = frame.time or 0.0
                offset_s = due_s - shown_s if offset_s is None else offset_s
                due_s = shown_s + offset_s
                time.sleep(max(due_s - time.monotonic(), 0))
                yield due_s, frame
            if offset_s is None:
                return
            due_s = max(due_s + 1 / self._camera.rate_hz, time.monotonic())
            self._container.seek(0)

    def read(self, timeout_s: float) -> Frame | None:
        """FFmpeg's V4L2 input has no timeout, so a camera that stalls hangs here."""
        try:
            device_s, frame = next(self._frames)
        except (av.FFmpegError, StopIteration) as error:
            raise RefusedError(f"{self._camera.name} has stopped: {error}".strip(": ")) from error
        arrived_s = time.monotonic()
        rgb = self._reformatter.reformat(frame, format="rgb24").to_ndarray()
        return Frame(device_s, arrived_s, None, cast(Pixels, rgb))

    def close(self, stalled: bool) -> None:
        self._container.close()


def _open_device(path: str, camera: Camera) -> InputContainer:
    options = {"video_size": "{}x{}".format(*camera.size_px), "framerate": f"{camera.rate_hz:g}"}
    try:
        # Two uncompressed streams can fill a USB 2 bus.
        return av.open(path, format="v4l2", options=options | {"input_format": "mjpeg"})
    except av.ArgumentError:
        return av.open(path, format="v4l2", options=options)


def _set_controls(path: str, camera: Camera) -> None:
    with open(path, "rb", buffering=0) as device:  # noqa: PTH123

        def put(control: int, value: float) -> None:
            fcntl.ioctl(device, _VIDIOC_S_CTRL, struct.pack("Ii", control, round(value)))

        with contextlib.suppress(OSError):  # a camera without this control never lowers its rate
            put(_EXPOSURE_AUTO_PRIORITY, 0)
        if camera.exposure_s is None:
            with contextlib.suppress(OSError):
                put(_EXPOSURE_AUTO, _AUTOMATIC)
        try:
            if camera.exposure_s is not None:
                put(_EXPOSURE_AUTO, _MANUAL)
                put(_EXPOSURE_ABSOLUTE, camera.exposure_s / _EXPOSURE_UNIT_S)
            if camera.gain is not None:
                put(_GAIN, camera.gain)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ERANGE):
                raise
            fix = "Write `exposure_s: auto`, and leave out `gain`"
            raise RefusedError(f"{camera.name} has no such manual exposure or gain. {fix}") from error
