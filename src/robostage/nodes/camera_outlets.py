"""One camera's publishers. An image is encoded only in the forms that someone listens to."""

from robostage.geometry.arrays import DepthMm, Pixels
from robostage.messages import images
from robostage.messages import types as msg
from robostage.messages.topics import CameraTopics
from robostage.nodes.wire import Wire
from robostage.rig.cameras import Camera


class CameraOutlets:
    def __init__(self, wire: Wire, camera: Camera) -> None:
        names = CameraTopics(camera.name)
        self._frame = camera.frame
        self._info = images.camera_info(msg.header(0), camera.size_px, camera.matrix)
        self._colour, self._jpeg = wire.publisher(names.colour), wire.publisher(names.jpeg)
        self._colour_info = wire.publisher(names.colour_info)
        self._depth = (wire.publisher(names.depth), wire.publisher(names.depth_info)) if camera.live else None

    @property
    def watched(self) -> bool:
        return bool(self._colour.listeners or self._jpeg.listeners)

    def send(self, stamp_ns: int, rgb: Pixels, depth_mm: DepthMm | None = None) -> None:
        """Depth is aligned to colour, so the two share a frame and a lens."""
        header = self._info.header = msg.header(stamp_ns, self._frame)
        if self._jpeg.listeners:
            self._jpeg.send(images.jpeg_image(header, rgb))
        if self._colour.listeners:
            self._colour.send(images.colour_image(header, rgb))
        self._colour_info.send(self._info)
        if self._depth and depth_mm is not None:
            self._depth[0].send(images.depth_image(header, depth_mm))
            self._depth[1].send(self._info)
