"""An arm's own check of each command, which holds even if the safety filter is dead or is not the sender."""

import math

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.rig.urdf import Robot

_MAX_AGE_S = 0.1
_FILTER_LOST_S = 1.0


class CommandGate:
    """Times are monotonic. A command that is merely late is dropped, and anything worse stops the arm."""

    def __init__(self, robot: Robot, max_jump_rad: float) -> None:
        joints = [*robot.arm_joints, robot.gripper]
        self._lower, self._upper = np.array([(joint.lower, joint.upper) for joint in joints]).T
        self._max_jump_rad = max_jump_rad
        self._heard_s = math.inf
        self.dropped = 0

    def is_timely(self, now_s: float, age_s: float) -> bool:
        if abs(age_s) > _MAX_AGE_S:
            self.dropped += 1
            return False
        self._heard_s = now_s
        return True

    def objection(self, target: Floats, previous: Floats) -> str:
        if np.abs(target - previous)[:-1].max() > self._max_jump_rad:
            return "a command was far from the one before it"
        # An arm that starts past a limit may stay there, or come back.
        further = (target < np.minimum(self._lower, previous - 0.01)) | (
            target > np.maximum(self._upper, previous + 0.01)
        )
        return "a command was past a joint's limit" if further[:-1].any() else ""

    def lost_the_filter(self, now_s: float) -> bool:
        return now_s - self._heard_s > _FILTER_LOST_S

    def start_again(self) -> None:
        self._heard_s = math.inf
