"""The Vive controller."""

import time

from robostage.devices.vive import Vive
from robostage.jobs import priority
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode

ROOM = "vr_room"
_RATE_HZ = 125.0


class ViveNode(RigNode):
    name = "vive"
    schedule = priority.run_first

    def __init__(self) -> None:
        super().__init__()
        self._vive = Vive(self.lab.rig.controller.serial)
        self._was_tracked = False
        self._pose = self.publisher(topics.CONTROLLER_POSE)
        self._buttons = self.publisher(topics.CONTROLLER_BUTTONS)
        self.subscribe(topics.FEEDBACK, self._on_feedback, topics.NEWEST)
        self.every(1 / _RATE_HZ, self._sample)

    def _sample(self) -> None:
        reading, stamp_ns = self._vive.read(time.monotonic()), time.time_ns()
        room_from_hand = reading.room_from_hand if reading else None
        if reading:
            self._buttons.send(motion.joy(stamp_ns, reading.buttons))
        if room_from_hand is not None:
            self._pose.send(motion.pose_stamped(stamp_ns, ROOM, room_from_hand))
        elif self._was_tracked:
            self._pose.send(motion.no_pose(stamp_ns, ROOM))
        self._was_tracked = room_from_hand is not None

    def _on_feedback(self, feedback: msg.JoyFeedback) -> None:
        self._vive.buzz(time.monotonic(), feedback.intensity)

    def health(self) -> Health:
        return Health(self._vive.problem, Level.WARN) if self._vive.problem else Health("tracking")

    def wind_down(self) -> bool:
        self._vive.close()
        return True


NODE = ViveNode
