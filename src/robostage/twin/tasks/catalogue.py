"""The tasks by name, and the scoring of a trial."""

import math
from typing import Literal

from robostage.rig.schema import Rig, SceneName, TaskName
from robostage.twin.tasks.bottle import Bottle
from robostage.twin.tasks.lift import Lift
from robostage.twin.tasks.one_move import Empty, PickUp, Press, Push
from robostage.twin.tasks.pick_place import Drop, PickPlace
from robostage.twin.tasks.slippers import Slippers
from robostage.twin.tasks.soft import Cable, Rope, Towel
from robostage.twin.tasks.task import Task
from robostage.twin.tasks.wipe import Wipe
from robostage.twin.truth import Truth

TASKS: dict[TaskName | SceneName | None, Task] = {
    None: PickPlace(),
    "pick_place": PickPlace(),
    "towel": Towel(),
    "slippers": Slippers(),
    "bottle": Bottle(),
    "cable": Cable(),
    "rope": Rope(),
    "drop": Drop(),
    "press": Press(),
    "push": Push(),
    "pick_up": PickUp(),
    "empty": Empty(),
    "wipe": Wipe(),
}
Stage = Literal["miss", "grasp", "place"]
_STAYS_S = 0.5


def task_of(rig: Rig) -> Task:
    return Lift(rig.object) if rig.object else TASKS[rig.task]


class Score:
    """How far one trial has come. A success counts once it has lasted, so that a bottle which topples is none."""

    def __init__(self, task: Task) -> None:
        self.task, self._since_s = task, math.inf
        self.stage: Stage = "miss"

    @property
    def label(self) -> str:
        return "success" if self.stage == "place" else "failure"

    def update(self, now_s: float, truth: Truth) -> None:
        self._since_s = min(self._since_s, now_s) if self.task.succeeded(truth) else math.inf
        if now_s - self._since_s >= _STAYS_S:
            self.stage = "place"
        elif self.stage == "miss" and self.task.is_lifted(truth):
            self.stage = "grasp"
