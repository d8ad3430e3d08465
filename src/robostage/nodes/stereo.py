"""A pair of cameras in; depth, a point cloud, the surface and boxes out."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.jobs import threads
from robostage.messages import clouds, images, markers, motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.stereo_feeds import StereoFeeds
from robostage.policy.runtime import Device
from robostage.rig.frames import world_from_links
from robostage.rig.urdf import WORLD
from robostage.stereo import drawing
from robostage.stereo.examples import ON_SURFACE
from robostage.stereo.model import SHIPPED, StereoModel
from robostage.stereo.rectifying import in_mm
from robostage.stereo.seeing import NEAREST_M, Frames, Seen, Seer
from robostage.stereo.table import outlook_of

FRAME = "stereo_optical_frame"
_JOINTS_LAST_S = 0.02
_BOX_RGBA, _BOXES_LAST_NS = (1.0, 0.9, 0.1, 0.45), 5 * 10**9


class StereoNode(RigNode):
    name = "stereo"
    status_topic = topics.STEREO_STATUS
    carries_images = True

    def __init__(self) -> None:
        super().__init__()
        left = self.parameter("left", "", "The left camera. Without it, the rig's first infrared pair or two cameras")
        right = self.parameter("right", "", "The right camera. Without it, the left one's infrared pair")
        model = self.parameter("model", SHIPPED, "An ONNX file of `robostage stereo train`, or shipped")
        device = self.parameter("device", "auto", "auto, cpu or cuda")
        rate_hz = self.parameter("rate_hz", 5.0, "The most pairs to match in a second")
        self._nearest_m = self.parameter("nearest_m", NEAREST_M, "What is nearer is not looked for, which saves time")
        if device not in ("auto", "cpu", "cuda") or not (0.1 <= rate_hz <= 120 and 0.02 <= self._nearest_m <= 100):
            raise RefusedError("device is auto, cpu or cuda, rate_hz from 0.1 to 120, and nearest_m from 0.02 to 100")
        if any(each.name == self.name for each in self.lab.rig.all_cameras):
            raise RefusedError("the rig has a camera named stereo, whose topics this node would take. Rename it")
        with threads.at_most(max(threads.cores() // 2, 1)):  # the rest of the graph needs the others
            self._model, self._feeds = StereoModel(model, cast(Device, device)), StereoFeeds(self, left, right)
        self._model.require(heads=False)
        self._seer: Seer | None = None
        self._job: Future[Seen] | None = None
        self._worker, self._period_s, self._due_s, self._stamp_ns = ThreadPoolExecutor(1), 1 / rate_hz, 0.0, 0
        self._lenses, self._health = b"", Health("waiting for its first pair", Level.WARN)
        own = topics.CameraTopics(self.name)
        self._jpeg = self.publisher(own.jpeg)
        self._colour = self.publisher(own.colour)
        self._depth = self.publisher(own.depth)
        self._infos = [self.publisher(own.colour_info), self.publisher(own.depth_info)]
        self._static = self.publisher(topics.TF_STATIC)
        self._points, self._surface = self.publisher(topics.STEREO_POINTS), self.publisher(topics.STEREO_SURFACE)
        self._boxes, self._joints = self.publisher(topics.STEREO_BOXES), deque[msg.JointState](maxlen=250)
        if self._feeds.camera.link != WORLD:
            self.subscribe(topics.JOINT_STATES, self._joints.append, topics.NEWEST)
        self.every(0.01, self._tick)

    def _tick(self) -> None:
        try:
            if self._job and self._job.done():
                job, self._job = self._job, None
                self._publish(job.result())
            if not self._job and time.monotonic() >= self._due_s and not self.ending:
                self._start()
        except RefusedError as error:
            self._health = Health(str(error), Level.WARN if str(error).endswith("silent") else Level.ERROR)

    def _start(self) -> None:
        left, right = self._feeds.eyes()
        if (lenses := b"".join(each.lens.matrix.tobytes() for each in (left, right))) != self._lenses or not self._seer:
            self._seer = Seer(self._model, left, right, self._model.zoom_for(left.lens), self._nearest_m)
            self._static.send(motion.transforms(time.time_ns(), [self._mount(self._seer)]))
            self._lenses = lenses
        stamp_ns, decode = self._feeds.newest()
        if stamp_ns != self._stamp_ns:
            self._stamp_ns, self._due_s = stamp_ns, time.monotonic() + self._period_s
            self._pose = self._world_from_rectified()
            self._job = self._worker.submit(_see, self._seer, decode)

    def _mount(self, seer: Seer) -> tuple[str, str, Floats]:
        """On a link of the robot if its place there is known, and else on its camera."""
        camera, pose = self._feeds.camera, seer.rectifier.pose
        known = self.lab.calibration()
        own = known.cameras[camera.name].mount
        assert own is not None or self._feeds.parent == camera.frame
        in_camera = pose if own is None or self._feeds.parent == camera.frame else np.linalg.solve(own, pose)
        is_placed = known.anchored and known.cameras[camera.name].is_placed(camera.driver)
        self._link_from_rectified = own @ in_camera if own is not None and is_placed else None
        if self._link_from_rectified is None:
            return camera.frame, FRAME, np.asarray(in_camera, float)
        return camera.link, FRAME, self._link_from_rectified

    def _world_from_rectified(self) -> Floats | None:
        if (link := self._feeds.camera.link) == WORLD or self._link_from_rectified is None:
            return self._link_from_rectified
        exposed_s = self._stamp_ns / 1e9 - (self._feeds.camera.latency_s or 0)
        ages_s = [abs(msg.to_ns(each.header.stamp) / 1e9 - exposed_s) for each in self._joints]
        if min(ages_s, default=np.inf) > _JOINTS_LAST_S:
            return None
        state = self._joints[int(np.argmin(ages_s))]
        if (joints := motion.in_order(state.name, state.position, self.lab.robot.joint_names)) is None:
            return None
        return np.asarray(world_from_links(self.lab.robot, joints[None])[link][0] @ self._link_from_rectified)

    def _publish(self, seen: Seen) -> None:
        assert self._seer
        geometry = self._seer.rectifier.geometry
        header = msg.header(self._stamp_ns, FRAME)
        _, kinds, boxes = seen.percept
        for outlet in self._infos:
            outlet.send(images.camera_info(header, geometry.lens))
        self._depth.send(images.depth_image(header, in_mm(seen.depth_m)))
        self._surface.send(images.grey_image(header, np.uint8(255) * (kinds == ON_SURFACE)))
        if self._jpeg.listeners or self._colour.listeners:
            shown = drawing.overlaid(seen.picture, seen.percept, geometry.lens)
            self._jpeg.send(images.jpeg_image(header, shown))
            self._colour.send(images.colour_image(header, shown))
        pose, is_valid = self._pose, np.isfinite(seen.depth_m)
        frame = FRAME if pose is None else WORLD
        outlook = outlook_of(geometry.points_m(seen.depth_m), kinds, boxes, np.eye(4) if pose is None else pose)
        marks = [
            ((box.label, number), markers.Mark("box", box.camera_from_box, tuple(box.size_m.tolist()), _BOX_RGBA))
            for number, box in enumerate(outlook.boxes)
        ]
        self._boxes.send(markers.replacing(self._stamp_ns, frame, marks, _BOXES_LAST_NS))
        if self._points.listeners:
            self._points.send(
                clouds.point_cloud(
                    msg.header(self._stamp_ns, frame), outlook.points_m, seen.picture[is_valid], outlook.kinds
                )
            )
        values = {"objects": str(len(boxes)), "valid_share": f"{is_valid.mean():.2f}", "frame": frame}
        self._health = Health(f"matching {' with '.join(self._feeds.names)}", values=values)

    def health(self) -> Health:
        camera, health = self._feeds.camera, self._health
        is_dotted = self._feeds.parent == camera.frame and camera.emitter and not camera.simulated
        values = health.values | {"device": self._model.device, "dotted": str(is_dotted).lower()}
        if is_dotted and health.level == Level.OK:
            return Health(f"{health.message}. Masks and boxes need `emitter: false` in the rig", Level.WARN, values)
        return Health(health.message, health.level, values)


def _see(seer: Seer, decode: Callable[[], Frames]) -> Seen:
    return seer.see(decode())


NODE = StereoNode
