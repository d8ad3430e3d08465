"""The twin's arm, whose physics also move the rest of the scene."""

import time
from collections import deque

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes import twin_link
from robostage.nodes.base import RigNode
from robostage.rig.cameras import WORLD
from robostage.twin.world import World

_PERIOD_NS = 8_000_000
_MAX_CATCH_UP_NS = 500_000_000
_MAX_JUMP_RAD = 0.35
_BRAKING_S = 0.5


class ArmNode(RigNode):
    name = "arm"
    status_topic = topics.ARM_STATUS

    def __init__(self) -> None:
        super().__init__()
        twin_link.require_twin(self, "an arm")
        self._seed = self.parameter("seed", 0, "Where the twin's objects start. Each /twin/reset adds one")
        self._names = self.lab.robot.joint_names
        self._world = World(self.lab, self._seed % 2**63)
        self._commands: deque[tuple[int, Floats]] = deque()
        self._commanded, self._refused_s = False, -np.inf
        self._time_ns = time.monotonic_ns()
        self._joints = self.publisher(topics.JOINT_STATES)
        self._accelerations = self.publisher(topics.JOINT_ACCELERATIONS)
        self._tool = self.publisher(topics.TOOL_POSE)
        self._state = self.publisher(twin_link.STATE)
        self.subscribe(topics.ARM_COMMAND, self._on_command, topics.NEWEST)
        self.serve(twin_link.RESET, self._reset)
        self.every(_PERIOD_NS / 1e9, self._catch_up)

    def _on_command(self, command: msg.JointTrajectory) -> None:
        target = motion.target_of(command, self._names)
        previous = self._commands[-1][1] if self._commands else self._world.target
        if target is None or np.abs(target - previous).max() > _MAX_JUMP_RAD:
            self._refused_s = time.monotonic()
        else:
            self._commands.append((time.monotonic_ns(), target))
            self._commanded = True

    def _catch_up(self) -> None:
        now_ns, world = time.monotonic_ns(), self._world
        offset_ns = time.time_ns() - now_ns
        self._time_ns = max(self._time_ns, now_ns - _MAX_CATCH_UP_NS)
        while self._time_ns + _PERIOD_NS <= now_ns:
            self._time_ns += _PERIOD_NS
            while self._commands and self._commands[0][0] <= self._time_ns:
                world.target = self._commands.popleft()[1]
            world.advance(_PERIOD_NS / 1e9)
            arm, stamp_ns = world.arm_state(), self._time_ns + offset_ns
            self._joints.send(motion.joint_state(stamp_ns, self._names, arm.position, arm.velocity, arm.effort))
            self._accelerations.send(motion.joint_point(stamp_ns, self._names, *arm[:3]))
            self._tool.send(motion.pose_stamped(stamp_ns, WORLD, world.truth().world_from_tool))
            self._state.send(motion.joint_state(self._time_ns, [], world.state()))

    def _reset(self) -> str:
        self._seed += 1
        self._world.reset_objects(self._seed % 2**63)
        return f"the objects are at the starts of seed {self._seed}"

    def health(self) -> Health:
        values = {"commanded": str(self._commanded).lower(), "gripper_target_m": f"{self._world.target[-1]:.4f}"}
        if time.monotonic() - self._refused_s < 1:
            return Health("refusing commands that are malformed, or far from the arm", Level.ERROR, values)
        return Health("running", values=values)

    def wind_down(self) -> bool:
        return self.ending_for(_BRAKING_S)


NODE = ArmNode
