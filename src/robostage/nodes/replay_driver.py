"""Sends a recording's executed commands to the safety filter, restamped, at a pace that the arm keeps up with."""

import time

import numpy as np
from rosbags.rosbag2 import Reader

from robostage.errors import RefusedError
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.bag_reader import read_topic
from robostage.nodes import isolation
from robostage.nodes.program import Program
from robostage.nodes.wire import Wire
from robostage.rig.loader import Lab

_PERIOD_S = 0.01
_PATIENCE_S = 60.0
_MAX_LAG_RAD = {"twin": 0.08, "xarm": 0.02}
_MAX_GRIPPER_LAG_M = 0.01


class ReplayDriver:
    def __init__(self, wire: Wire, lab: Lab, bag: Reader) -> None:
        self._names = lab.robot.joint_names
        first = next(read_topic(bag, topics.ARM_COMMAND), None)
        if first is None or (start := motion.target_of(first[1], self._names)) is None:
            raise RefusedError(f"the bag has no {topics.ARM_COMMAND.name} for the joints {', '.join(self._names)}")
        # As part of the named rig's graph, a replay meant for the twin can't start beside a real arm.
        self._claim = isolation.claim("twin" if lab.rig.simulated else "real", "replay")
        self._program = Program(wire, lab)
        self._start = self._wish = start
        self._most_lag = np.append(np.full(len(start) - 1, _MAX_LAG_RAD[lab.rig.arm.driver]), _MAX_GRIPPER_LAG_M)
        self._is_approaching, self._sent_s, self._waiting_since_s = False, 0.0, time.monotonic()

    def approach(self, now_s: float) -> bool:
        """Lead the arm to the first command. True once it is there."""
        if not self._is_approaching:
            if self._program.objection() and now_s - self._waiting_since_s < _PATIENCE_S:
                return False
            self._program.plan(self._start[:-1])
            self._is_approaching, self._wish = True, self._start
        if now_s - self._sent_s >= _PERIOD_S:
            self._is_approaching, self._sent_s = not self._program.advance(), now_s
        return not self._is_approaching

    def keeps_up(self) -> bool:
        following = self._program.safety["source"] == "program"
        return following and bool((np.abs(self._wish - self._program.commanded) <= self._most_lag).all())

    def pass_on(self, recorded: msg.JointTrajectory) -> None:
        if (wish := motion.target_of(recorded, self._names)) is not None:
            self._wish, self._sent_s = wish, time.monotonic()
            self._program.send(wish)

    def keep_alive(self, now_s: float) -> None:
        """While the recording waits, or plays slowly, its commands come too seldom to keep the filter engaged."""
        if now_s - self._sent_s >= _PERIOD_S:
            self._sent_s = now_s
            self._program.send(self._wish)

    def release(self) -> None:
        self._program.release()
