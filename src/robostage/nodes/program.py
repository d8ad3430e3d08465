"""A node's line to the arm as the `program` source: for homing, replay, and any tool that moves the arm by itself."""

import time

import numpy as np

from robostage.control.planner import Move, Planner
from robostage.control.reach import Leg
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import motion, topics
from robostage.messages.health import NEEDS_BUTTON
from robostage.nodes.peers import Commanded, Status
from robostage.nodes.wire import Wire
from robostage.rig.loader import Lab

_STUCK_S = 3.0
_STILL, _THERE = 1e-3, 1e-4
_BUTTON_PATIENCE_S = 60.0


class Program:
    def __init__(self, wire: Wire, lab: Lab) -> None:
        self._names, self._planner = lab.robot.joint_names, Planner(lab)
        self._planner.check_home()
        self._outlet = wire.publisher(topics.WISHES["program"])
        self.safety = Status(wire, topics.SAFETY_STATUS)
        self._command = Commanded(wire)
        self._move: Move | None = None
        self._progress: tuple[Floats, float] = np.zeros(len(self._names)), 0.0
        self._free_s = 0.0

    @property
    def commanded(self) -> Floats:
        if (target := self._command.target(self._names)) is None:
            raise RefusedError("no safety filter is commanding this rig's arm")
        return target

    def objection(self) -> str:
        """Why no program can move the arm now."""
        if self._command.target(self._names) is None or self.safety.age_s > 3 or not self._outlet.listeners:
            return "no safety filter is commanding an arm"
        if self.safety["state"] == "stopped":
            return f"the arm is {self.safety.health.message}"
        overridden = self.safety["source"] == "teleop" or "program" in self.safety["overridden"]
        return "the operator has the clutch" if overridden else ""

    def plan(self, goal: Floats) -> None:
        """Make ready to move to these angles. Then call `advance` at 100 Hz."""
        if objection := self.objection():
            raise RefusedError(objection)
        self._move = Move(self._planner.plan(self.commanded[:-1], goal))
        self.begin()

    def begin(self) -> None:
        """Call it after a rest, which is then not taken for being stuck."""
        self._free_s = time.monotonic()
        self._progress = self.commanded, self._free_s

    def advance(self) -> bool:
        """Whether the arm has arrived. Raises if the move can't go on."""
        if self._move is None or (wish := self._move.wish(self.commanded[:-1])) is None:
            return True
        self.send(wish)
        return False

    def follow(self, legs: list[Leg]) -> None:
        """One wish along them. Each that is done is taken off the list, and after the last the arm is let go."""
        while legs and (wish := legs[0].wish(self.commanded)) is None:
            del legs[0]
        self.send(wish) if legs and wish is not None else self.release()

    def send(self, wish: Floats) -> None:
        """One wish, with or without the gripper. Raises if the arm is not going to follow."""
        now_s, commanded, (was, _) = time.monotonic(), self.commanded, self._progress
        if self.safety["holding_because"] == NEEDS_BUTTON:
            self._progress = commanded, now_s
        else:
            self._free_s = now_s
            if np.abs(commanded - was).max() > _STILL or np.abs(commanded[: len(wish)] - wish).max() < _THERE:
                self._progress = commanded, now_s
        problem = self.objection()
        if now_s - self._progress[1] > _STUCK_S or now_s - self._free_s > _BUTTON_PATIENCE_S:
            problem = self.safety["holding_because"] or self.safety["boundary"] or "the arm is not following"
        if problem:
            self.release()
            raise RefusedError(problem)
        self._outlet.send(motion.joint_point(time.time_ns(), self._names[: len(wish)], wish))

    def release(self) -> None:
        self._move = None
        self._outlet.send(motion.release(time.time_ns()))
