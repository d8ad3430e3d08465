"""Turns held keys, or a dragged target, into the samples of a hand controller."""

import math

import numpy as np
from transforms3d.axangles import axangle2mat

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.messages.motion import Buttons, Jog
from robostage.rig.frames import world_from_link
from robostage.rig.loader import Lab
from robostage.rig.urdf import TOOL

STALE_S = 0.25
SPEED_M_S, DRAG_M_S, TURN_RAD_S = 0.15, 0.3, 0.8
_LEASH_M, _LEASH_RAD = 0.03, 0.2
_LONGEST_STEP_S = 0.05
_PICKUP_S, _PICKUP_M = 0.08, 1e-6  # a trigger counts only once it has been as tight as the grip


class Pendant:
    """Times are monotonic. The clutch is in for exactly as long as someone is asking for motion."""

    def __init__(self, lab: Lab) -> None:
        self._robot, self._scale = lab.robot, lab.rig.controller.scale
        self._jog, self._jog_s, self._sampled_s = Jog(), -math.inf, -math.inf
        self._clutched_s: float | None = None
        self._anchor = self._goal = np.eye(4)
        self._opening_m = 0.0
        self._tool = np.zeros(0), np.eye(4)
        self._driver = ""

    def driver(self, now_s: float) -> str | None:
        return self._driver if now_s - self._jog_s <= STALE_S and not self._jog.is_idle else None

    def on_jog(self, sent_s: float, driver: str, jog: Jog) -> None:
        """Whoever is driving keeps the arm until they let go."""
        if self.driver(sent_s) in (None, driver):
            self._jog, self._jog_s, self._driver = jog, sent_s, driver

    def sample(self, now_s: float, commanded: Floats | None) -> tuple[Floats, Buttons]:
        """The hand's pose in the world, and its buttons."""
        before_s, self._sampled_s = self._sampled_s, now_s
        dt_s = min(now_s - before_s, _LONGEST_STEP_S)
        jog, gripper = Jog() if self.driver(now_s) is None else self._jog, self._robot.gripper
        if commanded is None:
            return self._anchor, Buttons()
        tool = self._tool_at(commanded)
        if jog.is_idle or jog.move or self._clutched_s is None:
            # The first sample of a move has the clutch out, so that the hand may jump to the tool.
            self._anchor = self._goal = tool
            self._opening_m = float(commanded[-1]) - _PICKUP_M
            self._clutched_s = None if jog.is_idle or jog.move else now_s
            return tool, Buttons(move=jog.move)
        if before_s == self._clutched_s:
            goal = self._goal  # teleop anchors on this sample
        elif jog.world_from_target is not None:
            goal = _toward(self._goal, jog.world_from_target, DRAG_M_S * dt_s, 2 * TURN_RAD_S * dt_s)
        else:
            shift_m, turn_rad = _within_unit(jog.shift) * SPEED_M_S * dt_s, _within_unit(jog.turn) * TURN_RAD_S * dt_s
            goal = poses.pose(self._goal[:3, 3] + shift_m, poses.rotation_from_rpy(*turn_rad) @ self._goal[:3, :3])
        # On a leash, it can't wind up behind a boundary and then have to be unwound.
        self._goal = _toward(tool, goal, _LEASH_M, _LEASH_RAD)
        if now_s - self._clutched_s > _PICKUP_S:
            self._opening_m = min(max(self._opening_m - jog.grip * gripper.max_speed * dt_s, 0.0), gripper.upper)
        hand_m = self._anchor[:3, 3] + (self._goal - self._anchor)[:3, 3] / self._scale
        return poses.pose(hand_m, self._goal[:3, :3]), Buttons(min(1 - self._opening_m / gripper.upper, 1), clutch=True)

    def _tool_at(self, commanded: Floats) -> Floats:
        if not np.array_equal(commanded, self._tool[0]):
            positions = dict(zip(self._robot.joint_names, commanded.tolist(), strict=True))
            self._tool = commanded, world_from_link(self._robot, TOOL, positions)
        return self._tool[1]


def _within_unit(vector: tuple[float, ...]) -> Floats:
    return np.asarray(np.array(vector) / max(math.hypot(*vector), 1.0))


def _toward(start: Floats, end: Floats, most_m: float, most_rad: float) -> Floats:
    shift_m = (end - start)[:3, 3]
    axis, angle_rad = poses.axis_and_angle(end @ poses.inverse(start))
    return poses.pose(
        start[:3, 3] + shift_m * most_m / max(math.hypot(*shift_m), most_m, 1e-12),
        poses.nearest_rotation(axangle2mat(axis, min(angle_rad, most_rad)) @ start[:3, :3]),
    )
