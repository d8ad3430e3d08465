"""Keeps a live camera streaming: stamps its frames, counts those dropped, and opens it again when it fails."""

import threading
import time
from collections.abc import Callable
from functools import partial

from robostage import extras
from robostage.devices.device_clock import DeviceClock
from robostage.devices.live_camera import Frame, Imager, LiveCamera
from robostage.errors import RefusedError
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab

STALL_S = 2.0
FIRST_FRAME_S = 5.0
_RETRY_S = 0.5


def opener(lab: Lab, camera: Camera) -> Callable[[], LiveCamera]:
    """It refuses now what no retry could mend."""
    file = lab.file(camera.file) if camera.file else None
    if file and not file.is_file():
        raise RefusedError(f"the file of {camera.name}, {file}, does not exist")
    if camera.driver == "realsense":
        extras.require("realsense")
        from robostage.devices.realsense import RealSense

        return partial(RealSense, camera, file)
    from robostage.devices.webcam import Webcam

    return partial(Webcam, camera, file)


class CameraFeed:
    def __init__(
        self,
        camera: Camera,
        open_camera: Callable[[], LiveCamera],
        on_frame: Callable[[float, Frame, list[Imager]], object],
        on_progress: Callable[[], object] = lambda: None,
    ) -> None:
        """`on_frame` is given a monotonic stamp. `on_progress` is called for as long as the driver doesn't hang."""
        self._camera, self._open, self._on_frame, self._on_progress = camera, open_camera, on_frame, on_progress
        self.frames = self.dropped = self.reopened = 0
        self.streaming, self.problem = False, ""
        self.closing = threading.Event()
        self._last: tuple[int | None, float] | None = None

    def run(self) -> None:
        while not self.closing.is_set():
            self._on_progress()
            try:
                self._stream(self._open())
            except RefusedError as error:
                self.problem = str(error)
            self.reopened += self.streaming
            self.streaming = False
            self.closing.wait(_RETRY_S)

    def _stream(self, device: LiveCamera) -> None:
        clock, stalled = DeviceClock(), False
        try:
            while not self.closing.is_set():
                self._on_progress()
                patience_s = max(STALL_S, 3 / self._camera.rate_hz) if self.streaming else FIRST_FRAME_S
                if stalled := (frame := device.read(patience_s)) is None:
                    raise RefusedError(f"{self._camera.name} sent nothing for {patience_s:g} s, and is being restarted")
                assert frame is not None
                stamp_s = clock.monotonic_s(frame.device_s, frame.arrived_s)
                self._count(frame.number, stamp_s)
                self.streaming, self.problem = True, ""
                self._on_frame(stamp_s, frame, device.lenses)
        finally:
            device.close(stalled)

    def _count(self, number: int | None, stamp_s: float) -> None:
        if self._last:
            last_number, last_s = self._last
            if self.streaming and number is not None and last_number is not None:
                steps = number - last_number
            else:
                steps = round((stamp_s - last_s) * self._camera.rate_hz)
            self.dropped += max(steps - 1, 0)
        self.frames, self._last = self.frames + 1, (number, stamp_s)


def first_frame(open_camera: Callable[[], LiveCamera], after_s: float = 0.0) -> Frame:
    device = open_camera()
    try:
        deadline_s = time.monotonic() + after_s
        while (frame := device.read(FIRST_FRAME_S)) and time.monotonic() < deadline_s:
            pass
    finally:
        device.close(stalled=False)
    if frame is None:
        raise RefusedError(f"it opens, but sent nothing for {FIRST_FRAME_S:g} s. Plug it in again")
    return frame
