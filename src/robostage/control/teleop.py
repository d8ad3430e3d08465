"""Turns a hand controller into joint wishes: a relative clutch, inverse kinematics, and the trigger as the gripper."""

import numpy as np

from robostage.control import ik
from robostage.control.chain import chain_of, forward
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.urdf import Robot

_SILENT_S = 0.25
_TRIGGER_PICKUP_M = 0.005


class Teleop:
    """Times are monotonic. Joint vectors are in the order of `Robot.joint_names`."""

    def __init__(self, robot: Robot, scale: float = 1.0) -> None:
        self._chain, self._scale = chain_of(robot), scale
        self._open_m = robot.gripper.upper
        self._commanded: Floats | None = None
        self._commanded_s = self._buttons_s = self._pose_s = -np.inf
        self._clutch, self._trigger = False, 0.0
        self._needs_fresh_clutch = True
        self._anchor: tuple[Floats, Floats] | None = None
        self._trigger_has_gripper = False
        self._held_opening_m = 0.0
        ik.toward(self._chain, np.zeros(len(robot.joint_names)), np.eye(4))  # compile now, not in mid-motion
        forward(self._chain, np.zeros(len(robot.joint_names)))

    @property
    def engaged(self) -> bool:
        return self._anchor is not None

    def hears_controller(self, now_s: float) -> bool:
        return now_s - min(self._pose_s, self._buttons_s) < _SILENT_S

    def on_command(self, now_s: float, commanded: Floats) -> None:
        """What the safety filter last sent. Anchoring on this, not on measured joints, keeps a sagging arm in place."""
        self._commanded, self._commanded_s = commanded, now_s

    def on_buttons(self, now_s: float, clutch: bool, trigger: float) -> None:
        if now_s - self._buttons_s > _SILENT_S:
            self.let_go()
        self._clutch, self._trigger, self._buttons_s = clutch, trigger, now_s
        if not clutch:
            self._anchor, self._needs_fresh_clutch = None, False

    def let_go(self) -> None:
        """Stop following until the clutch is released and pressed again."""
        self._anchor, self._needs_fresh_clutch = None, True

    def on_pose(self, now_s: float, world_from_hand: Floats) -> Floats | None:
        """The wish for this sample, or None while the clutch is out."""
        if not np.isfinite(world_from_hand).all():
            self.let_go()
            return None
        lost = not self.hears_controller(now_s) or now_s - self._commanded_s > _SILENT_S
        self._pose_s = now_s
        if lost and self._clutch:
            self.let_go()
        if self._commanded is None or self._needs_fresh_clutch or not self._clutch:
            return None
        if self._anchor is None:
            self._anchor = world_from_hand, forward(self._chain, self._commanded)[-1]
            self._trigger_has_gripper, self._held_opening_m = False, self._commanded[-1]
        hand_then, tool_then = self._anchor
        world_from_target = poses.pose(
            tool_then[:3, 3] + self._scale * (world_from_hand[:3, 3] - hand_then[:3, 3]),
            world_from_hand[:3, :3] @ hand_then[:3, :3].T @ tool_then[:3, :3],
        )
        wish = ik.toward(self._chain, self._commanded, world_from_target)
        wish[-1] = self._opening_m()
        return wish

    def _opening_m(self) -> float:
        """After a clutch the trigger must first close as far as the gripper is, so that a slack one drops nothing."""
        opening_m = self._open_m * (1 - self._trigger)
        self._trigger_has_gripper |= opening_m <= self._held_opening_m + _TRIGGER_PICKUP_M
        return opening_m if self._trigger_has_gripper else self._held_opening_m
