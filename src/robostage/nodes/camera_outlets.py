"""One camera's publishers. An image is encoded only in the forms that someone listens to."""

import time
from collections.abc import Sequence

import numpy as np

from robostage.devices.live_camera import Imager
from robostage.errors import RefusedError
from robostage.geometry.arrays import DepthMm, Pixels
from robostage.geometry.lens import Lens, pinhole_matrix
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.nodes.base import RigNode
from robostage.nodes.wire import Outlet
from robostage.rig.cameras import Camera, infrared_frames

_STILLS_HZ, _STILLS_ROUND_S = 10.0, 2.0


def own_camera(node: RigNode, simulated: bool) -> Camera:
    cameras = {camera.name: camera for camera in node.lab.rig.live_cameras if camera.simulated == simulated}
    name = node.parameter("camera", "", "The name of one of the rig's live cameras")
    if name not in cameras:
        raise RefusedError(f"the rig has no live camera {name!r} for this node. It has: {', '.join(cameras)}")
    return cameras[name]


class Stills:
    """The publishers that all DSLRs share, so that a wall of 86 costs about as much as one live view."""

    def __init__(self, wire: RigNode) -> None:
        self.jpeg, self.info = wire.publisher(topics.DSLR_STILLS.jpeg), wire.publisher(topics.DSLR_STILLS.colour_info)
        self.period_s = max(1 / _STILLS_HZ, _STILLS_ROUND_S / len(wire.lab.rig.dslrs))


class CameraOutlets:
    def __init__(self, wire: RigNode, camera: Camera) -> None:
        names = topics.CameraTopics(camera.name)
        self._camera, self._measured = camera, wire.lab.measured_lens(camera)
        self._colour, self._jpeg = wire.publisher(names.colour), wire.publisher(names.jpeg)
        self._colour_info = wire.publisher(names.colour_info)
        self._depth = (wire.publisher(names.depth), wire.publisher(names.depth_info)) if camera.has_depth else None
        self._infrared = [(wire.publisher(i), wire.publisher(info)) for i, info in names.infrared if camera.infrared]
        self._static: Outlet[msg.TFMessage] | None = wire.publisher(topics.TF_STATIC) if camera.infrared else None
        self._lenses: Sequence[Imager] = []
        self._describe_nominal(camera.size_px)

    @property
    def watched(self) -> bool:
        return bool(self._colour.listeners or self._jpeg.listeners)

    def _describe_nominal(self, size_px: tuple[int, int]) -> None:
        self.describe([Imager(size_px, pinhole_matrix(size_px, self._camera.fov_deg))])

    def describe(self, lenses: Sequence[Imager]) -> None:
        """Colour, and then any infrared pair. A calibration of the colour at this size takes its place."""
        if lenses is self._lenses:
            return
        self._lenses, frames = lenses, [self._camera.frame, *infrared_frames(self._camera.name)]
        colour: Lens = self._measured if self._measured and self._measured.size_px == lenses[0].size_px else lenses[0]
        described = zip(frames, [colour, *lenses[1:]], strict=False)
        self._infos = [images.camera_info(msg.header(0, frame), each) for frame, each in described]
        if self._static and (
            mounts := [each.colour_from_lens for each in lenses[1:] if each.colour_from_lens is not None]
        ):
            baseline_m = np.linalg.norm(mounts[1][:3, 3] - mounts[0][:3, 3])
            self._infos[2].p[3] = -lenses[2].matrix[0, 0] * baseline_m  # as ROS describes a stereo pair's right camera
            edges = [(frames[0], frame, mount) for frame, mount in zip(frames[1:], mounts, strict=True)]
            self._static.send(motion.transforms(time.time_ns(), edges))

    def _stamp(self, index: int, stamp_ns: int) -> msg.CameraInfo:
        info = self._infos[index]
        info.header = msg.header(stamp_ns, info.header.frame_id)
        return info

    def send(
        self, stamp_ns: int, rgb: Pixels, depth_mm: DepthMm | None = None, infrared: Sequence[Pixels] = ()
    ) -> None:
        """Depth is aligned to colour, so the two share a frame and a lens."""
        info = self._stamp(0, stamp_ns)
        if self._jpeg.listeners:
            self._jpeg.send(images.jpeg_image(info.header, rgb))
        if self._colour.listeners:
            self._colour.send(images.colour_image(info.header, rgb))
        self._colour_info.send(info)
        if self._depth and depth_mm is not None:
            self._depth[0].send(images.depth_image(info.header, depth_mm))
            self._depth[1].send(info)
        for index, (grey, (image_outlet, info_outlet)) in enumerate(zip(infrared, self._infrared, strict=False), 1):
            image_outlet.send(images.grey_image(self._stamp(index, stamp_ns).header, grey))
            info_outlet.send(self._infos[index])

    def send_jpeg(self, stamp_ns: int, jpeg: bytes, stills: Stills | None = None) -> None:
        """A live view as the camera gave it, whose size is not its movies'."""
        if (size_px := images.jpeg_size_px(jpeg)) is None:
            return
        if size_px != self._lenses[0].size_px:
            self._describe_nominal(size_px)
        info = self._stamp(0, stamp_ns)
        image = images.wrapped_jpeg(info.header, jpeg)
        if stills:
            stills.info.send(info)
            stills.jpeg.send(image)
            return
        self._jpeg.send(image)
        if self._colour.listeners:
            self._colour.send(images.colour_image(info.header, images.rgb_of(image)))
        self._colour_info.send(info)
