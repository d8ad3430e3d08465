"""The virtual arm live: it follows the hand, or key poses that are pointed at, and is drawn over each picture."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from robostage.control.reach import COLLIDES, Leg, Reach, upright
from robostage.control.steadier import Steadier
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.hands import placement
from robostage.hands.arm_painter import ArmPainter
from robostage.hands.masks import hand_mask, in_hand, scan_of
from robostage.hands.recording import Shot
from robostage.hands.skeleton import BONES, Grip, grip_of
from robostage.hands.tracking import BRIDGED_S, Tracker
from robostage.rig.board import Board

_REIN_RAD = 0.09  # the filter takes up a wish that is within 0.1 of the arm
_RAISE_M, _TURN_RAD, _SINK_M = 0.03, math.radians(15), 0.015
_RED, _BLUE, _GREEN = (255, 30, 20), (40, 140, 255), (60, 230, 90)


class LiveArm:
    """All but `wish` is for one thread."""

    def __init__(
        self, reach: Reach, tracker: Tracker, is_anchored: bool, board: Board | None, is_upright: bool
    ) -> None:
        self._reach, self._tracker, self._board, self._is_upright = reach, tracker, board, is_upright
        self.world_from_room: Floats | None = np.eye(4) if is_anchored else None
        self._is_anchored = is_anchored
        self._painter: ArmPainter | None = None
        self._shots, self._scan_m, self._commanded = list[Shot](), np.zeros((0, 3)), reach.home
        self._following: tuple[float, Steadier] | None = None
        self._grip = Grip(reach.home[-1])
        self._target: Floats | Leg | None = None
        self._ghost: Floats | None = None
        self.pointed: Floats | None = None
        """The tool's pose at the next key pose. While there is one, the hand is not followed."""
        self.problem = "waiting for the cameras"

    def wish(self, commanded: Floats) -> Floats | None:
        if isinstance(target := self._target, Leg):
            return target.wish(commanded)
        if target is None:
            return None
        change = (target - commanded)[:-1]
        return np.append(commanded[:-1] + change * min(_REIN_RAD / max(abs(change).max(), 1e-9), 1.0), target[-1])

    def see(self, time_s: float, shots: Sequence[Shot], commanded: Floats) -> dict[str, Pixels]:
        """Each camera's picture, with the arm in it."""
        try:
            if self.world_from_room is None:
                self.world_from_room = self._first_place(shots)
        except RefusedError as error:
            self.problem = str(error)
            return {shot.camera: _captioned(shot.rgb.copy(), self.problem) for shot in shots}
        self._shots, self._commanded = (shots := [shot.placed(self.world_from_room) for shot in shots]), commanded
        hand, fence = self._tracker(time_s, shots), self._reach.lab.rig.fence
        masks = [None if isinstance(hand, str) else hand_mask(shot, hand) | in_hand(shot, hand) for shot in shots]
        scans = (scan_of(*pair, np.array(fence.min), np.array(fence.max)) for pair in zip(shots, masks, strict=True))
        self._scan_m = np.concatenate(list(scans))
        if self.pointed is None:
            self._follow(time_s, hand)
        return {shot.camera: self._picture(shot, mask, hand) for shot, mask in zip(shots, masks, strict=True)}

    def _first_place(self, shots: Sequence[Shot]) -> Floats:
        """With no board, to the camera's right, where it hides nothing."""
        if self._board:
            if (found := placement.base_from_room(shots, self._board)) is None:
                raise RefusedError("the board is not seen")
            return found
        shot = shots[0].placed(table_from_room := placement.table_from_room(shots, None))
        work_m = placement.clicked_m(shot, np.multiply(shot.lens.size_px, (0.5, 0.6)))
        return placement.beside(work_m, -shot.world_from_camera[:3, 0]) @ table_from_room

    def _follow(self, time_s: float, hand: Floats | str) -> None:
        if isinstance(hand, str):
            self._target, self._ghost, self.problem = None, None, hand
            return
        tool, width_m = grip_of(hand)
        if self._following is None or time_s - self._following[0] > BRIDGED_S:
            self._following = time_s, Steadier(time_s, tool)
        self._following = time_s, (steadier := self._following[1])
        tool = steadier.add(time_s, tool)
        joints = self._check(upright(tool) if self._is_upright else tool, self._grip.opening_m(time_s, width_m))
        self._target, self._ghost = (None, joints) if self.problem else (joints, None)

    def _check(self, tool: Floats, opening_m: float) -> Floats:
        joints, problem = self._reach.solve(self._commanded, tool, opening_m)
        self.problem = problem or COLLIDES * self._reach.hits(joints, self._scan_m)
        return joints

    def _picture(self, shot: Shot, mask: np.ndarray | None, hand: Floats | str) -> Pixels:
        self._painter = painter = self._painter or ArmPainter(self._reach.lab, self._shots)
        if mask is not None and shot.depth_mm is not None:  # the hand must not hide the gripper that stands for it
            shot = shot._replace(depth_mm=shot.depth_mm * ~mask)
        drawn = painter.painted(shot, self._commanded)
        if self._ghost is not None:
            drawn = painter.painted(drawn, self._ghost, _RED if self.problem else _BLUE)
        if not isinstance(hand, str):
            bones_px = np.rint(shot.pixels_of(hand)[0].clip(-1e4, 1e4)).astype(np.int32)[np.array(BONES)]
            cv2.polylines(drawn.rgb, list(bones_px), False, _GREEN, 1, cv2.LINE_AA)
        return _captioned(drawn.rgb, self.problem)

    def _propose(self, tool: Floats) -> str:
        self._target = self._target if isinstance(self._target, Leg) else None
        self.pointed, self._ghost = tool, self._check(tool, self._commanded[-1])
        return self.problem

    def _pointed(self) -> Floats:
        return self._reach.tool_at(self._commanded) if self.pointed is None else self.pointed

    def point(self, camera: str, shares: Sequence[float]) -> str:
        """At what the picture shows there: the tool goes a little past its top, to grasp or press it."""
        if (shot := next((each for each in self._shots if each.camera == camera), None)) is None:
            raise RefusedError(f"there is no picture from {camera!r}")
        if not all(0 <= share <= 1 for share in shares):
            raise RefusedError("a point is in shares of the picture's width and height")
        column, row = (pixel := np.rint(np.multiply(shares, np.subtract(shot.lens.size_px, 1)))).astype(int)
        if np.isnan(point_m := shot.cloud_m()[row, column].astype(float)).any():
            point_m = placement.clicked_m(shot, pixel)
        point_m[2] = max(point_m[2] - _SINK_M, 0.0)
        return self._propose(poses.pose(point_m, upright(self._pointed())[:3, :3]))

    def raise_(self, steps: int = 1) -> str:
        return self._propose(poses.pose((0, 0, steps * _RAISE_M)) @ self._pointed())

    def lower(self) -> str:
        return self.raise_(-1)

    def turn(self) -> str:
        return self._propose(self._pointed() @ poses.pose(rotation=poses.rotation_from_rpy(0, 0, _TURN_RAD)))

    def go(self) -> str:
        self._target = self._reach.leg_to(self._commanded, self._pointed(), self._commanded[-1], self._scan_m)
        self.pointed, self._ghost, self.problem = self._pointed(), None, ""
        return "moving"

    def grip(self) -> str:
        """Once the arm has arrived."""
        if isinstance(self._target, Leg) and np.abs(self._target.goal - self._commanded)[:-1].max() > 0.01:
            raise RefusedError("the arm is still on its way")
        is_open, self.pointed = self._commanded[-1] > self._reach.home[-1] / 2, self._pointed()
        self._target = Leg([self._commanded[:-1]], self._commanded[-1], 0.0 if is_open else self._reach.home[-1])
        return "closing" if is_open else "opening"

    def follow(self) -> str:
        self.pointed = self._target = self._ghost = None
        return "following the hand"

    def place(self) -> str:
        """Stand the arm at the point, facing where it worked before."""
        if self._is_anchored:
            raise RefusedError("the rig's camera poses say where the arm stands")
        if self.pointed is None or self.world_from_room is None:
            raise RefusedError("first point at the table")
        base_m = self.pointed[:3, 3]
        self.world_from_room = (
            placement.base_from_table(base_m, (placement.WORK_M, 0, 0) - base_m) @ self.world_from_room
        )
        self.follow()
        return "placed"


def _captioned(rgb: Pixels, text: str) -> Pixels:
    if text:
        rgb[:20] = _RED
        cv2.putText(rgb, text, (4, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
    return rgb
