"""Turns a hand controller into joint wishes: a relative clutch, inverse kinematics, and the trigger as the gripper."""

import math
from dataclasses import dataclass

import numpy as np

from robostage.control import ik
from robostage.control.chain import chain_of, forward
from robostage.control.grip_pickup import GripPickup
from robostage.control.steadier import Steadier
from robostage.control.wishes import STALE_S
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.messages.motion import Buttons
from robostage.rig.loader import Lab

UNALIGNED = "the controller is not aligned. Point it along the arm's x axis, and press its menu button"
_STILL_M, _STILL_RAD = 0.001, 0.01
_JUMP_M, _FASTEST_HAND_M_S = 0.03, 2.5
_JUMP_RAD, _FASTEST_HAND_RAD_S = 0.25, 15.0
_LEAST_LEVEL = 0.5  # how much of the controller's length must lie in the horizontal to give a direction


@dataclass
class _Hold:
    """One press of the clutch."""

    hand: Floats
    tool: Floats
    joints: Floats
    steadier: Steadier
    pickup: GripPickup
    hand_has_moved: bool = False


class Teleop:
    """Times are monotonic. Joint vectors are in the order of `Robot.joint_names`."""

    def __init__(self, lab: Lab) -> None:
        controller = lab.rig.controller
        self._chain, self._scale, self._open_m = chain_of(lab), controller.scale, lab.robot.gripper.upper
        self._world_from_room: Floats | None = None
        self.yaw_deg: float | None = None
        if controller.yaw_deg is not None:
            self._align(controller.yaw_deg)
        self._commanded: Floats | None = None
        self._commanded_s = self._buttons_s = self._pose_s = -math.inf
        self._buttons, self._last_pose = Buttons(), np.eye(4)
        self._needs_fresh_clutch = True
        self._hold: _Hold | None = None
        self.problem = ""
        """Why the clutch, though pressed, is not moving the arm."""
        ik.toward(self._chain, np.zeros(len(lab.robot.joint_names)), np.eye(4))  # compile now, not in mid-motion
        forward(self._chain, np.zeros(len(lab.robot.joint_names)))

    @property
    def engaged(self) -> bool:
        return self._hold is not None

    def hears_controller(self, now_s: float) -> bool:
        return now_s - min(self._pose_s, self._buttons_s) <= STALE_S

    def on_command(self, now_s: float, commanded: Floats) -> None:
        """What the safety filter last sent. Anchoring on this, not on measured joints, keeps a sagging arm in place."""
        self._commanded, self._commanded_s = commanded, now_s

    def on_buttons(self, now_s: float, buttons: Buttons) -> None:
        if not self.hears_controller(now_s):
            self.let_go("tracking was lost")
        elif buttons.align and not self._buttons.align and not self.engaged:
            x, y, _ = self._last_pose[:3, 0]
            if math.hypot(x, y) >= _LEAST_LEVEL:
                self._align(-math.degrees(math.atan2(y, x)))
        self._buttons, self._buttons_s = buttons, now_s
        if not buttons.clutch:
            self._hold, self._needs_fresh_clutch, self.problem = None, False, ""

    def let_go(self, reason: str) -> None:
        """Stop following until the clutch is released and pressed again."""
        self._hold, self._needs_fresh_clutch, self.problem = None, True, self.problem or reason

    def on_pose(self, now_s: float, room_from_hand: Floats, room_is_world: bool = True) -> Floats | None:
        """The wish for this sample, or None while the clutch is out. The room is the tracking system's frame."""
        if not math.isfinite(room_from_hand.sum()):
            self.let_go("tracking was lost")
            return None
        if self._buttons.clutch and (problem := self._fault(now_s, room_from_hand, room_is_world)):
            self.let_go(problem)
        self._last_pose, self._pose_s = room_from_hand, now_s
        if self._commanded is None or self._needs_fresh_clutch or not self._buttons.clutch:
            return None
        hand = (
            room_from_hand if room_is_world or self._world_from_room is None else self._world_from_room @ room_from_hand
        )
        if self._hold is None:
            tool, pickup = forward(self._chain, self._commanded)[-1], GripPickup(self._commanded[-1])
            self._hold = _Hold(hand, tool, self._commanded, Steadier(now_s, hand), pickup)
        hold, hand = self._hold, self._hold.steadier.add(now_s, hand)
        # Until the hand really moves, the arm doesn't, so that clutching again and again adds up to nothing.
        hold.hand_has_moved = hold.hand_has_moved or _is_further(hold.hand, hand, _STILL_M, _STILL_RAD)
        if hold.hand_has_moved:
            world_from_target = poses.pose(
                hold.tool[:3, 3] + self._scale * (hand[:3, 3] - hold.hand[:3, 3]),
                hand[:3, :3] @ hold.hand[:3, :3].T @ hold.tool[:3, :3],
            )
            wish = ik.toward(self._chain, self._commanded, world_from_target)
        else:
            wish = hold.joints.copy()
        wish[-1] = hold.pickup.opening_m(self._open_m * (1 - self._buttons.trigger))
        return wish

    def _fault(self, now_s: float, room_from_hand: Floats, room_is_world: bool) -> str:
        dt_s = now_s - self._pose_s
        if not room_is_world and self._world_from_room is None:
            return UNALIGNED
        if not self.hears_controller(now_s):
            return "tracking was lost"
        if now_s - self._commanded_s > STALE_S:
            return "the safety filter is silent"
        most_m, most_rad = _JUMP_M + _FASTEST_HAND_M_S * dt_s, _JUMP_RAD + _FASTEST_HAND_RAD_S * dt_s
        return "the controller's pose jumped" if _is_further(self._last_pose, room_from_hand, most_m, most_rad) else ""

    def _align(self, yaw_deg: float) -> None:
        self.yaw_deg = yaw_deg
        self._world_from_room = poses.pose(rotation=poses.rotation_from_rpy(0, 0, math.radians(yaw_deg)))


def _is_further(a: Floats, b: Floats, distance_m: float, angle_rad: float) -> bool:
    cosine = (np.vdot(a[:3, :3], b[:3, :3]) - 1) / 2
    return bool(math.dist(a[:3, 3], b[:3, 3]) > distance_m or cosine < math.cos(angle_rad))
