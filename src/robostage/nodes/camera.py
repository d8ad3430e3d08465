"""One RealSense or webcam."""

import threading
import time

from robostage.devices import camera_feed
from robostage.devices.live_camera import Frame, Imager
from robostage.jobs import children, priority
from robostage.messages import stamps
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.camera_outlets import CameraOutlets, own_camera

_HUNG_S = {True: 8.0, False: 25.0}  # by whether it was streaming. A RealSense can take 15 s to refuse


class CameraNode(RigNode):
    name = "camera"
    carries_images = True
    schedule = priority.run_next

    def __init__(self) -> None:
        super().__init__()
        camera = own_camera(self, simulated=False)
        self._outlets = CameraOutlets(self, camera)
        self._feed = camera_feed.CameraFeed(
            camera, camera_feed.opener(self.lab, camera), self._on_frame, self._stay_alive
        )
        self._thread = threading.Thread(target=self._feed.run, daemon=True)
        self._frame_s = time.monotonic()
        self._thread.start()

    def _stay_alive(self) -> None:
        """If the driver deadlocks, this process ends, and is started again."""
        children.die_within(_HUNG_S[self._feed.streaming])

    def _on_frame(self, stamp_s: float, frame: Frame, lenses: list[Imager]) -> None:
        self._frame_s = time.monotonic()
        self._outlets.describe(lenses)
        self._outlets.send(stamps.system_ns(stamp_s), frame.rgb, frame.depth_mm, frame.infrared)

    def health(self) -> Health:
        feed = self._feed
        if not (self._thread.is_alive() or self.ending):
            raise RuntimeError("the camera's thread has crashed")
        values = {"frames": str(feed.frames), "dropped": str(feed.dropped), "reopened": str(feed.reopened)}
        if feed.problem or (feed.streaming and time.monotonic() - self._frame_s > camera_feed.STALL_S):
            return Health(feed.problem or "it has stalled", Level.ERROR, values)
        return Health("streaming", values=values) if feed.streaming else Health("opening", Level.WARN, values)

    def wind_down(self) -> bool:
        self._feed.closing.set()
        return not self._thread.is_alive()


NODE = CameraNode
