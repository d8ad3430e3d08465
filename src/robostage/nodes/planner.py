"""Moves the arm home, or to given angles, along a collision-free path."""

import numpy as np
from rcl_interfaces.msg import ParameterDescriptor

from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.program import Program


class PlannerNode(RigNode):
    name = "planner"
    status_topic = topics.PLANNER_STATUS

    def __init__(self) -> None:
        super().__init__()
        home_rad = list(self.lab.rig.arm.home_rad)
        self.ros.declare_parameter("goal_rad", home_rad, ParameterDescriptor(description="Where /planner/move goes"))
        self._program = Program(self, self.lab)
        self._moves, self._moving, self._failure = 0, False, ""
        self._then_open = False
        self.serve("/planner/home", lambda: self._begin(home_rad))
        self.serve("/planner/ready", lambda: self._begin(home_rad, then_open=True))
        self.serve("/planner/move", lambda: self._begin(list(self.ros.get_parameter("goal_rad").value)))
        self.serve("/planner/cancel", self._cancel)
        self.every(0.01, self._advance)

    def _begin(self, goal_rad: list[float], then_open: bool = False) -> str:
        """Answers once the move is planned, with its number. /planner/status tells how it ends."""
        if not self._moving and self._program.safety["source"] == "program":
            raise RefusedError("another program is moving the arm")
        self._program.plan(np.array(goal_rad))
        self._then_open = then_open
        self._moves, self._moving, self._failure = self._moves + 1, True, ""
        return str(self._moves)

    def _advance(self) -> None:
        try:
            if self._moving and self._program.advance() and self._has_opened():
                self._finish("")
        except RefusedError as error:
            self._finish(str(error))

    def _has_opened(self) -> bool:
        commanded, open_m = self._program.commanded, self.lab.robot.gripper.upper
        if is_opening := self._then_open and commanded[-1] < open_m - 1e-6:
            self._program.send(np.append(commanded[:-1], open_m))
        return not is_opening

    def _cancel(self) -> str:
        if self._moving:
            self._finish("it was cancelled")
        return "not moving"

    def _finish(self, failure: str) -> None:
        self._program.release()
        self._moving, self._failure = False, failure
        self.report()

    def health(self) -> Health:
        values = {"move": str(self._moves), "moving": str(self._moving).lower(), "failure": self._failure}
        if self._failure:
            return Health(f"the last move ended early: {self._failure}", Level.WARN, values)
        return Health("moving" if self._moving else "idle", values=values)

    def wind_down(self) -> bool:
        self._cancel()
        return True


NODE = PlannerNode
