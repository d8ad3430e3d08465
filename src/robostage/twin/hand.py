"""A scripted operator. It watches the scene as a person would, and all that it moves is a hand controller."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.messages.motion import Buttons
from robostage.twin import pick_place
from robostage.twin.world import Truth

_Script = Generator[None, None, None]
_SPEED_M_S, _TURN_RAD_S = 0.26, 0.9  # averages over a move
_TREMOR_M, _TREMOR_HZ = 0.0002, np.array([7.1, 8.3, 9.7])
_HOVER_M, _CARRY_M = 0.1, 0.15
_ATTEMPTS = 3


class Sample(NamedTuple):
    world_from_hand: Floats
    buttons: Buttons


class ScriptedHand:
    def __init__(self, truth: Truth) -> None:
        self._truth, self._now_s = truth, 0.0
        self._home = _place_of(truth.world_from_tool)
        self._place = np.array([-0.6, 0.3, 0.4, 0.0])
        """x, y, z and yaw of the controller, which is nowhere near the tool."""
        self._clutch, self._trigger = False, 0.0
        self._script: _Script | None = None

    @property
    def busy(self) -> bool:
        return self._script is not None

    def demonstrate(self) -> None:
        self._script = self._pick_and_place()

    def let_go(self) -> None:
        self._script, self._clutch, self._trigger = None, False, 0.0

    def sample(self, now_s: float, truth: Truth) -> Sample:
        self._now_s, self._truth = now_s, truth
        if self._script is not None and next(self._script, "done"):
            self._script = None
        position_m = self._place[:3] + _TREMOR_M * np.sin(2 * np.pi * _TREMOR_HZ * now_s)
        return Sample(
            poses.pose(position_m, poses.rotation_from_rpy(0, 0, self._place[3])), Buttons(self._trigger, self._clutch)
        )

    def _pick_and_place(self) -> _Script:
        yield from self._take_hold()
        for _ in range(_ATTEMPTS):
            x, y, z, yaw = _place_of(self._truth.world_from_block)
            # A cube can be gripped every quarter turn, so take the one nearest to the gripper's resting yaw.
            yaw = self._home[3] + math.remainder(yaw - self._home[3], math.pi / 2)
            yield from self._move_tool(x, y, z + _HOVER_M, yaw, within_m=0.01)
            yield from self._move_tool(x, y, z - 0.005, yaw, within_m=0.004)
            yield from self._squeeze(0.75)
            yield from self._move_tool(x, y, _CARRY_M, yaw, within_m=0.02)
            if self._truth.world_from_block[2, 3] > 3 * pick_place.BLOCK_HALF_M:
                x, y, _, _ = _place_of(self._truth.world_from_basket)
                yield from self._move_tool(x, y, pick_place.BASKET_HEIGHT_M + 0.05, self._home[3], within_m=0.01)
            yield from self._squeeze(0.0)
            if self._truth.succeeded:
                break
        x, y, z, yaw = self._home
        yield from self._move_tool(x, y, z, yaw, within_m=0.02)
        self._clutch = False

    def _take_hold(self) -> _Script:
        """Release the clutch and press it afresh, as a person does when the arm has stopped following."""
        self._clutch = False
        yield from self._wait(0.03)
        self._clutch = True
        yield from self._wait(0.03)

    def _move_tool(self, x: float, y: float, z: float, yaw: float, within_m: float) -> _Script:
        goal = np.array([x, y, z, yaw])
        for attempt in range(_ATTEMPTS):
            change = goal - _place_of(self._truth.world_from_tool)
            change[3] = math.remainder(change[3], 2 * math.pi)
            distance_m = float(np.linalg.norm(change[:3]))
            if attempt:
                if distance_m < within_m:
                    return
                yield from self._take_hold()
            start, start_s = self._place, self._now_s
            duration_s = max(distance_m / _SPEED_M_S, abs(change[3]) / _TURN_RAD_S, 0.75)
            while (t := (self._now_s - start_s) / duration_s) < 1:
                self._place = start + change * t**3 * (10 - 15 * t + 6 * t**2)  # least jerk, as arms move
                yield
            self._place = start + change
            yield from self._wait(0.08)

    def _squeeze(self, trigger: float) -> _Script:
        start, start_s = self._trigger, self._now_s
        while (t := (self._now_s - start_s) / 0.45) < 1:
            self._trigger = start + (trigger - start) * t
            yield
        self._trigger = trigger
        yield from self._wait(0.15)

    def _wait(self, duration_s: float) -> _Script:
        until_s = self._now_s + duration_s
        yield
        while self._now_s < until_s:
            yield


def _place_of(world_from_body: Floats) -> Floats:
    """Position and yaw. Yaw is that of the body's x axis, or of its y axis if x points up or down."""
    axis = world_from_body[:3, 0 if abs(world_from_body[2, 0]) < 0.7 else 1]
    return np.append(world_from_body[:3, 3], math.atan2(axis[1], axis[0]))
