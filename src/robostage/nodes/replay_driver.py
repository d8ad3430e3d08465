"""Sends a recording's executed commands to the twin, restamped, as wishes for its safety filter."""

import time

from rosbags.rosbag2 import Reader

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.bag_reader import read_topic
from robostage.nodes import isolation
from robostage.nodes.peers import Status
from robostage.nodes.wire import Wire
from robostage.takes.playback import approach

_PERIOD_S = 0.01
_PATIENCE_S = 30.0


class ReplayDriver:
    def __init__(self, wire: Wire, bag: Reader) -> None:
        first = next(read_topic(bag, topics.ARM_COMMAND), None)
        if first is None or (goal := motion.target_of(first[1], first[1].joint_names)) is None:
            raise RefusedError(f"there is nothing to drive with: the bag has no {topics.ARM_COMMAND.name}")
        # As part of the twin's graph, it can't start beside a real rig, nor a real rig beside it.
        self._claim = isolation.claim("twin", "replay")
        self._names, self._goal = first[1].joint_names, goal
        self._commanded: Floats | None = None
        self._approach: tuple[Floats, float] | None = None
        self._wish, self._sent_s, self._waiting_since_s = goal, 0.0, time.monotonic()
        self._outlet = wire.publisher(topics.WISHES["program"])
        self._safety = Status(wire, topics.SAFETY_STATUS)
        wire.subscribe(topics.ARM_COMMAND, self._on_command, topics.NEWEST)

    def _on_command(self, command: msg.JointTrajectory) -> None:
        if sorted(command.joint_names) != sorted(self._names):
            raise RefusedError(f"the bag's joints, {', '.join(self._names)}, are not those of the running arm")
        self._commanded = motion.target_of(command, self._names)

    def approach(self, now_s: float) -> bool:
        """Lead the arm to the first command. True once it is there."""
        if self._commanded is None or self._safety["state"] in ("", "stopped") or not self._outlet.listeners:
            self._approach = None
            if now_s - self._waiting_since_s > _PATIENCE_S:
                raise RefusedError(f"there is no arm to drive: its safety filter is {self._safety.health.message}")
            return False
        self._approach, self._waiting_since_s = self._approach or (self._commanded, now_s), now_s
        self._wish, arrived = approach(self._approach[0], self._goal, now_s - self._approach[1])
        self.keep_alive(now_s)
        if arrived:
            self._approach = None
        return arrived

    def pass_on(self, recorded: msg.JointTrajectory) -> None:
        if (wish := motion.target_of(recorded, self._names)) is not None:
            self._wish = wish
            self._send()

    def keep_alive(self, now_s: float) -> None:
        """At a slow rate the recorded commands come too seldom to keep the filter engaged."""
        if now_s - self._sent_s >= _PERIOD_S:
            self._send()

    def _send(self) -> None:
        self._outlet.send(motion.joint_point(time.time_ns(), self._names, self._wish))
        self._sent_s = time.monotonic()
