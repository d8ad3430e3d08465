"""What every task has."""

import abc
import math
from typing import ClassVar, Literal

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.twin.hand import Script, ScriptedHand
from robostage.twin.truth import Truth

Side = Literal["left", "right"]
"""As the arm sees it, so left is toward +y."""
LIFTED_M = 0.02
_LET_GO_M, _AWAY_M = 0.075, 0.12


class Task(abc.ABC):
    text: ClassVar[str]
    longest_s: ClassVar[float] = 20.0
    """That a trial may take."""

    @abc.abstractmethod
    def add_objects(self, spec: mujoco.MjSpec) -> None: ...

    @abc.abstractmethod
    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        """Put the objects at a start. Returns points, as x and y, that cover them."""

    @abc.abstractmethod
    def object_m(self, truth: Truth) -> Floats:
        """Where that is which is to be grasped first."""

    @abc.abstractmethod
    def is_lifted(self, truth: Truth) -> bool: ...

    @abc.abstractmethod
    def succeeded(self, truth: Truth) -> bool: ...

    @abc.abstractmethod
    def script(self, hand: ScriptedHand) -> Script: ...


def is_let_go(truth: Truth, points_m: Floats) -> bool:
    """Whether the fingers are open, or are nowhere near these points."""
    distances_m = np.linalg.norm(np.atleast_2d(points_m) - truth.world_from_tool[:3, 3], axis=1)
    return bool(truth.opening_m > _LET_GO_M or distances_m.min() > _AWAY_M)


def on_table(x_m: float, y_m: float, z_m: float, yaw_rad: float) -> Floats:
    return poses.pose((x_m, y_m, z_m), poses.rotation_from_rpy(0, 0, yaw_rad))


def yaw_of(direction: Floats, period_rad: float) -> float:
    """Of those that the gripper can't tell apart, the one nearest to its resting yaw."""
    return math.remainder(math.atan2(direction[1], direction[0]), period_rad)
