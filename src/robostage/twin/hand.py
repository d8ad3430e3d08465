"""A scripted operator. It watches the scene as a person would, and all that it moves is a hand controller."""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np
from transforms3d.axangles import axangle2mat

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.messages.motion import Buttons
from robostage.twin.truth import Truth

Script = Generator[None, None, None]
ATTEMPTS = 3
_SPEED_M_S, _TURN_RAD_S = 0.26, 0.9  # averages over a move
_FARTHEST_M = 1.5
_TREMOR_M, _TREMOR_HZ = 0.0002, np.array([7.1, 8.3, 9.7])
_ROUGH_M = 0.015


class Sample(NamedTuple):
    world_from_hand: Floats
    buttons: Buttons


class ScriptedHand:
    def __init__(self, truth: Truth, seed: int | None = None) -> None:
        """With a seed it is as rough as a person where that does no harm, which shows a policy how to correct."""
        self.truth, self._now_s, self._home = truth, 0.0, truth.world_from_tool
        self._random = None if seed is None else np.random.default_rng([seed, 1])
        self._world_from_hand = poses.pose((-0.6, 0.3, 0.4))
        """It is nowhere near the tool."""
        self._clutch, self._trigger = False, 0.0
        self._script: Script | None = None

    @property
    def busy(self) -> bool:
        return self._script is not None

    def demonstrate(self, task: Callable[["ScriptedHand"], Script]) -> None:
        def whole() -> Script:
            yield from self._take_hold()
            yield from task(self)
            yield from self.move(self._home, within_m=0.02)
            self._clutch = False

        self._script = whole()

    def let_go(self) -> None:
        self._script, self._clutch, self._trigger = None, False, 0.0

    def sample(self, now_s: float) -> Sample:
        self._now_s = now_s
        if self._script is not None and next(self._script, "done"):
            self._script = None
        world_from_hand = self._world_from_hand.copy()
        world_from_hand[:3, 3] += _TREMOR_M * np.sin(2 * np.pi * _TREMOR_HZ * now_s)
        return Sample(world_from_hand, Buttons(self._trigger, self._clutch))

    def pointing_down(
        self, position_m: Floats | tuple[float, ...], yaw_rad: float = 0.0, tilt_rad: float = 0.0
    ) -> Floats:
        """The tool's pose, turned from its resting one. A positive tilt swings the fingers toward the arm's base."""
        return poses.pose(position_m, poses.rotation_from_rpy(0, tilt_rad, yaw_rad) @ self._home[:3, :3])

    def move_roughly(self, goal: Floats) -> Script:
        if self._random:
            goal = poses.pose(goal[:3, 3] + self._random.normal(0, _ROUGH_M, 3).clip(-0.025, 0.025), goal[:3, :3])
        yield from self.move(goal, within_m=0.02)

    def move(self, goal: Floats, within_m: float) -> Script:
        for attempt in range(ATTEMPTS):
            tool = self.truth.world_from_tool
            shift_m, (axis, angle_rad) = (goal - tool)[:3, 3], poses.axis_and_angle(goal @ poses.inverse(tool))
            if math.hypot(*shift_m) > _FARTHEST_M:  # what has rolled off the table falls for ever
                return
            if attempt:
                if math.hypot(*shift_m) < within_m:
                    return
                yield from self._take_hold()
            start = self._world_from_hand
            for t in self._during(max(math.hypot(*shift_m) / _SPEED_M_S, angle_rad / _TURN_RAD_S, 0.75)):
                share = t**3 * (10 - 15 * t + 6 * t**2)  # least jerk, as arms move
                turn = axangle2mat(axis, share * angle_rad)
                self._world_from_hand = poses.pose(start[:3, 3] + share * shift_m, turn @ start[:3, :3])
                yield
            yield from self.wait(0.08)

    def squeeze(self, trigger: float) -> Script:
        start = self._trigger
        for t in self._during(0.6 * abs(trigger - start) + 1e-3):
            self._trigger = start + (trigger - start) * t
            yield
        yield from self.wait(0.15)

    def wait(self, duration_s: float) -> Script:
        for _ in self._during(duration_s):
            yield

    def _take_hold(self) -> Script:
        """Release the clutch and press it afresh, as a person does when the arm has stopped following."""
        self._clutch = False
        yield from self.wait(0.03)
        self._clutch = True
        yield from self.wait(0.03)

    def _during(self, duration_s: float) -> Generator[float, None, None]:
        """The share that has passed, at each sample, ending with 1."""
        start_s = self._now_s
        while (t := (self._now_s - start_s) / duration_s) < 1:
            yield t
        yield 1.0
