"""The console's keys and mouse as a hand controller. It samples steadily here, however busy the console is."""

import time
from typing import Any

from robostage.control.pendant import STALE_S, Pendant
from robostage.geometry.arrays import Floats
from robostage.jobs import priority
from robostage.messages import motion, stamps, topics
from robostage.messages import types as msg
from robostage.messages.health import Health
from robostage.messages.motion import Buttons
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Commanded
from robostage.rig.urdf import WORLD

_RATE_HZ = 62.5


class PendantNode(RigNode):
    name = "pendant"
    schedule = priority.run_first
    samples_at_once = True

    def __init__(self) -> None:
        super().__init__()
        self._pendant = Pendant(self.lab)
        self._pose = self.publisher(topics.CONTROLLER_POSE)
        self._buttons = self.publisher(topics.CONTROLLER_BUTTONS)
        self.subscribe(topics.JOG, self._on_jog, topics.NEWEST)
        self._sampling: tuple[Commanded, Any] | None = None
        self._set_sampling(self.samples_at_once)

    def _set_sampling(self, is_wanted: bool) -> None:
        if is_wanted and not self._sampling:
            self._sampling = Commanded(self), self.every(1 / _RATE_HZ, self._sample)
        elif self._sampling and not is_wanted:
            self.ros.destroy_subscription(self._sampling[0].subscription)
            self.ros.destroy_timer(self._sampling[1])
            self._sampling = None

    def _on_jog(self, message: msg.Joy) -> None:
        if abs(age_s := stamps.age_s(message.header)) <= STALE_S:
            self._pendant.on_jog(time.monotonic() - max(age_s, 0.0), message.header.frame_id, motion.jog_of(message))

    def _sample(self) -> None:
        commanded = self._sampling[0].target(self.lab.robot.joint_names) if self._sampling else None
        self._send(*self._pendant.sample(time.monotonic(), commanded))

    def _send(self, world_from_hand: Floats, buttons: Buttons) -> None:
        stamp_ns = time.time_ns()
        self._buttons.send(motion.joy(stamp_ns, buttons))
        self._pose.send(motion.pose_stamped(stamp_ns, WORLD, world_from_hand))

    def health(self) -> Health:
        return Health("resting" if self._pendant.driver(time.monotonic()) is None else "driving")


NODE = PendantNode
