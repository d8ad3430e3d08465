"""The arm, real or the twin's: takes /arm/command, and publishes what it measures."""

import os
import time

from robostage import extras
from robostage.control.chain import chain_of, forward
from robostage.control.command_gate import CommandGate
from robostage.devices.arm import Arm, ArmState
from robostage.errors import RefusedError
from robostage.jobs import priority
from robostage.messages import motion, stamps, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes import isolation
from robostage.nodes.base import RigNode
from robostage.rig.urdf import WORLD

_LEAST_PERIOD_S = 0.007  # which takes every second report of a real arm
_BRAKING_S = 0.6


class ArmNode(RigNode):
    name = "arm"
    status_topic = topics.ARM_STATUS
    schedule = priority.run_first

    def __init__(self) -> None:
        super().__init__()
        self._names, self._chain = self.lab.robot.joint_names, chain_of(self.lab)
        forward(self._chain, self._chain.lower)  # compile now
        self._commanded, self._published_s = False, 0.0
        self._joints = self.publisher(topics.JOINT_STATES)
        self._accelerations = self.publisher(topics.JOINT_ACCELERATIONS)
        self._tool = self.publisher(topics.TOOL_POSE)
        self._arm = self._twin() if self.lab.rig.arm.driver == "twin" else self._xarm()
        self._gate = CommandGate(self.lab.robot, self._arm.max_jump_rad)
        self._commands = self.subscribe(topics.ARM_COMMAND, self._on_command, topics.NEWEST)
        self.serve("/arm/stop", self._stop)
        self.serve("/arm/resume", self._resume)
        self.serve("/arm/clear_fault", self._clear_fault)
        self.every(0.1, self._watch)

    def _twin(self) -> Arm:
        from robostage.nodes.twin_physics import TwinPhysics
        from robostage.twin.arm import TwinArm

        physics = TwinPhysics(self)
        arm = TwinArm(physics.world)
        physics.run(8_000_000, arm.target_at, self._on_state)
        return arm

    def _xarm(self) -> Arm:
        from robostage.devices.xarm import XArm

        if (address := self.lab.rig.arm.box_address(isolation.current_domain())) is None:
            raise RefusedError(f"{self.lab.path}: arm.address: this is missing. Add the control box's IPv4 address")
        extras.require("xarm")
        self._box_claim = isolation.claim_device(f"the control box at {address}")
        return XArm(self.lab, address, self._on_state)

    def _on_state(self, time_s: float, state: ArmState) -> None:
        if time_s - self._published_s >= _LEAST_PERIOD_S:
            self._published_s, stamp_ns = time_s, stamps.system_ns(time_s)
            self._joints.send(motion.joint_state(stamp_ns, self._names, state.position, state.velocity, state.effort))
            self._accelerations.send(motion.joint_point(stamp_ns, self._names, *state[:3]))
            self._tool.send(motion.pose_stamped(stamp_ns, WORLD, forward(self._chain, state.position)[-1]))

    def _on_command(self, command: msg.JointTrajectory) -> None:
        stamp_ns, previous = msg.to_ns(command.header.stamp), self._arm.target
        if self._commands.get_publisher_count() > 1:
            self._arm.stop(f"{topics.ARM_COMMAND.name} has a second publisher")
        timely = self._gate.is_timely(time.monotonic(), stamps.age_s(command.header))
        if self._arm.problem or previous is None or not timely:
            return
        if (target := motion.target_of(command, self._names)) is None:
            self._arm.stop("a command lacked a finite position for each joint")
        elif objection := self._gate.objection(target, previous):
            self._arm.stop(objection)
        else:
            self._arm.command(stamp_ns / 1e9, target)
            self._commanded = True

    def _watch(self) -> None:
        if self._gate.lost_the_filter(time.monotonic()):
            self._arm.stop("the safety filter went silent")

    def _stop(self) -> str:
        self._arm.stop("the arm is waiting to be resumed")
        return "stopped"

    def _resume(self) -> str:
        self._arm.resume()
        self._gate.start_again()
        return "ready"

    def _clear_fault(self) -> str:
        self._arm.clear_fault()
        return "there is no fault now"

    def health(self) -> Health:
        target, problem = self._arm.target, self._arm.problem
        values = {
            "problem": problem,
            "process": str(os.getpid()),
            "commanded": str(self._commanded).lower(),
            "gripper_target_m": "" if target is None else f"{target[-1]:.4f}",
            "command_publishers": str(self._commands.get_publisher_count()),
            "late_commands": str(self._gate.dropped),
        }
        level = (
            Level.OK if not problem else Level.WARN if "waiting" in problem or "connecting" in problem else Level.ERROR
        )
        return Health(problem or "running", level, values)

    def wind_down(self) -> bool:
        if done := self.ending_for(_BRAKING_S):
            self._arm.close()
        return done


NODE = ArmNode
