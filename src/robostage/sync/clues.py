"""What a take's bag knows about its light and its live cameras."""

import xml.etree.ElementTree as ET
from collections import defaultdict
from typing import Any

import numpy as np
from rosbags.rosbag2 import Reader

from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.messages import images, motion, topics
from robostage.rig.calibration import Calibration
from robostage.rig.urdf import Robot
from robostage.sync.trains import alternating
from robostage.takes.take import Record
from robostage.takes.timed import Series, read_timed

Frames = list[tuple[float, Pixels]]
_WIDEST_PX = 480


class Clues:
    def __init__(self, bag: Reader, record: Record) -> None:
        self._bag, self._record = bag, record
        names = [topics.LIGHT_COMMANDS.name, topics.SYNC_EVENTS.name, topics.LIGHT_SENSOR.name]
        names += [topics.JOINT_STATES.name, topics.ROBOT_DESCRIPTION.name] if record.live_cameras else []
        heard: dict[str, list[tuple[float, Any]]] = defaultdict(list)
        for topic, time_s, message in read_timed(bag, record, names):
            if topic == topics.JOINT_STATES.name:
                message = motion.in_order(message.name, message.position, record.joint_names)
            heard[topic].append((time_s, message))
        self.commanded = alternating([(s, m.source == "on") for s, m in heard[topics.LIGHT_COMMANDS.name]])
        noticed: dict[str, list[tuple[float, bool]]] = defaultdict(list)
        for time_s, event in heard[topics.SYNC_EVENTS.name]:
            noticed[event.header.frame_id].append((time_s, event.source == "on"))
        self.noticed = max(map(alternating, noticed.values()), key=len, default=[])
        """By the live camera that saw the most of a lamp."""
        self.sensor: Floats = np.array([(s, m.illuminance) for s, m in heard[topics.LIGHT_SENSOR.name]]).reshape(-1, 2)
        self.joints = Series(heard[topics.JOINT_STATES.name], len(record.joint_names))
        descriptions = heard[topics.ROBOT_DESCRIPTION.name]
        self.robot = Robot(ET.fromstring(descriptions[0][1].data), "the take's robot") if descriptions else None

    def frames(self, from_s: float, to_s: float) -> dict[str, Frames]:
        """Of each live camera: grey, and at a half or a quarter of their size if they are large."""
        cameras = {topics.CameraTopics(camera).jpeg.name: camera for camera in self._record.live_cameras}
        widths_px = {camera["name"]: camera["size_px"][0] for camera in self._record.rig["cameras"]}
        frames: dict[str, Frames] = {camera: [] for camera in cameras.values()}
        for topic, time_s, image in read_timed(self._bag, self._record, list(cameras), from_s, to_s):
            width_px = widths_px[cameras[topic]]
            own = frames[cameras[topic]]
            grey = images.grey_of(image, next((n for n in (1, 2, 4) if width_px / n <= _WIDEST_PX), 8))
            if grey is not None and (not own or (time_s > own[-1][0] and grey.shape == own[0][1].shape)):
                own.append((time_s, grey))
        return frames

    def mount(self, camera: str) -> Floats | None:
        """link_from_camera, as the take was recorded with."""
        calibration = Calibration.model_validate(self._record.calibration)
        return calibration.cameras[camera].mount if calibration.anchored and camera in calibration.cameras else None

    def lens(self, camera: str) -> Lens | None:
        for *_, info in read_timed(self._bag, self._record, [topics.CameraTopics(camera).colour_info.name]):
            return images.lens_of(info)
        return None
