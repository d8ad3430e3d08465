"""Shows an object's best grasp that the arm can reach, with its predicted tilt, and does it when asked."""

import math
import time
from collections.abc import Callable
from pathlib import Path

from robostage.control.reach import Leg, Reach
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.grasps.execution import Choice, choose, legs_back, legs_of
from robostage.grasps.ranking import tilts_deg
from robostage.messages import markers, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.program import Program
from robostage.rig.solid import Placed, read_ranking
from robostage.rig.urdf import GRIPPER, WORLD

_MARKS_S, _EMPTY_M = 0.5, 0.001


class GraspNode(RigNode):
    name = "grasp"
    status_topic = topics.GRASP_STATUS

    def __init__(self) -> None:
        super().__init__()
        placed = Placed.parse(
            self.parameter("object", "", "A file of `robostage grasps rank`, then @ and any x,y,yaw_deg")
        )
        self._ranking = ranking = read_ranking(Path(placed.ranked))
        if (world_from_object := placed.world_from_object(ranking)) is None:
            raise RefusedError("say where the object stands, after an @")
        self._reach, self._program = Reach(self.lab), Program(self, self.lab)
        self._choice: Choice = choose(self._reach, ranking, world_from_object)
        self._legs: list[Leg] = []
        self._ended_because, self._then, self._opening_m = "", "ready", math.nan
        outlet, marks = self.publisher(topics.GRASP_MARKERS), self._choice.marks(self._reach).items()
        self.every(
            _MARKS_S, lambda: outlet.send(markers.marker_array(time.time_ns(), WORLD, marks, round(3e9 * _MARKS_S)))
        )
        self.serve("/grasp/execute", lambda: self._begin(legs_of, "lifted"))
        self.serve("/grasp/release", lambda: self._begin(legs_back, "ready"))
        self.subscribe(topics.JOINT_STATES, self._on_joints, topics.NEWEST)
        self.every(0.01, self._advance)

    def _on_joints(self, message: msg.JointState) -> None:
        self._opening_m = dict(zip(message.name, message.position.tolist(), strict=False)).get(GRIPPER, math.nan)

    def _begin(self, plan: Callable[[Reach, Choice, Floats], list[Leg]], then: str) -> str:
        if why := "it is under way" * bool(self._legs) or self._program.objection():
            raise RefusedError(why)
        is_open = self._program.commanded[-1] > self._reach.home[-1] - 0.005
        if is_open != (then == "lifted"):
            raise RefusedError("the gripper is open" if is_open else "the gripper is not open, and may hold something")
        self._legs, self._ended_because, self._then = plan(self._reach, self._choice, self._program.commanded), "", then
        self._program.begin()
        return "moving"

    def _advance(self) -> None:
        try:
            if self._legs:
                self._program.follow(self._legs)
                self._ended_because = "the jaws closed on nothing" * (not (self._legs or self._opening_m > _EMPTY_M))
        except RefusedError as error:
            self._legs, self._ended_because = [], str(error)

    def health(self) -> Health:
        number = self._choice.number
        holds, tilt_deg = self._ranking.chances[number, 0], tilts_deg(self._ranking)[number]
        state = "moving" if self._legs else self._then
        said = f"grasp {number + 1} of {len(self._ranking.chances)}: {holds:.0%} to hold, tilts {tilt_deg:.0f}°"
        if self._ended_because:
            return Health(f"it stopped: {self._ended_because}", Level.WARN, {"state": "stopped"})
        return Health(said, values={"state": state})

    def wind_down(self) -> bool:
        self._legs = []
        self._program.release()
        return True


NODE = GraspNode
