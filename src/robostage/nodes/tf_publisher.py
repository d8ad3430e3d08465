"""Publishes the robot's description, a frame for each link and camera, and the safety filter's markers."""

import math
import time

from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.safety_markers import SafetyMarkers
from robostage.rig.frames import parent_from_child

_LEAST_PERIOD_NS = 15_000_000


class TfPublisherNode(RigNode):
    name = "tf_publisher"

    def __init__(self) -> None:
        super().__init__()
        joints = self.lab.robot.joints
        self._moving = [joint for joint in joints if joint.kind != "fixed"]
        self._sent_ns, self._sent_s = 0, -math.inf
        self._tf = self.publisher(topics.TF)
        fixed = [(joint.parent, joint.child, joint.parent_from_joint) for joint in joints if joint.kind == "fixed"]
        for camera in self.lab.rig.all_cameras:
            if (mount := self.lab.mount(camera)) is not None:
                fixed.append((camera.link, camera.frame, mount))
        self.publisher(topics.TF_STATIC).send(motion.transforms(time.time_ns(), fixed))
        self.publisher(topics.ROBOT_DESCRIPTION).send(msg.String(self.lab.robot.xml))
        self._markers = SafetyMarkers(self)
        self.subscribe(topics.JOINT_STATES, self._on_joints, topics.NEWEST)

    def _on_joints(self, message: msg.JointState) -> None:
        stamp_ns, names = msg.to_ns(message.header.stamp), self.lab.robot.joint_names
        if 0 <= stamp_ns - self._sent_ns < _LEAST_PERIOD_NS:
            return
        if (measured := motion.in_order(message.name, message.position, names)) is not None:
            positions = dict(zip(names, measured.tolist(), strict=True))
            edges = [(joint.parent, joint.child, parent_from_child(joint, positions)) for joint in self._moving]
            self._tf.send(motion.transforms(stamp_ns, edges))
            self._sent_ns, self._sent_s, self._markers.opening_m = stamp_ns, time.monotonic(), measured[-1]

    def health(self) -> Health:
        return Health("publishing") if time.monotonic() - self._sent_s < 0.5 else Health("no joint states", Level.WARN)


NODE = TfPublisherNode
