"""The graph's own teleop, safety filter and physics, without ROS, on injected time."""

from collections.abc import Iterator

import numpy as np

from robostage.control.safety import RATE_HZ, SafetyFilter
from robostage.control.teleop import Teleop
from robostage.control.wishes import Wish
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab
from robostage.twin.hand import Sample, ScriptedHand
from robostage.twin.world import World


class Rehearsal:
    def __init__(self, lab: Lab, world: World) -> None:
        self._lab, self.world, self.safety, self.steps = lab, world, SafetyFilter(lab), 0
        self.measured = world.arm_state()
        self.safety.resume(0.0)

    @property
    def now_s(self) -> float:
        return self.steps / RATE_HZ

    def step(self) -> None:
        self.safety.on_joints(self.now_s, self.measured.position)
        self.world.target = np.asarray(self.safety.step(self.now_s))
        self.world.advance(1 / RATE_HZ)
        self.measured, self.steps = self.world.arm_state(), self.steps + 1

    def follow(self, wish: Floats) -> None:
        """One step, with a program's wish."""
        self.safety.on_wish(self.now_s, "program", Wish(0.0, self._lab.robot.joint_names, [0.0], [wish]))
        self.step()

    def rest(self, duration_s: float) -> None:
        for _ in range(round(duration_s * RATE_HZ)):
            self.follow(self.world.target)

    def work(self, hand: ScriptedHand) -> Iterator[tuple[Sample, Floats | None]]:
        """For ever. Yields each sample of the hand, which are two steps apart, and its wish."""
        teleop = Teleop(self._lab)
        while True:
            sample, was_engaged = hand.sample(self.now_s), teleop.engaged
            teleop.on_buttons(self.now_s, sample.buttons)
            wish = teleop.on_pose(self.now_s, sample.world_from_hand)
            if wish is not None or was_engaged:
                self.safety.on_wish(
                    self.now_s, "teleop", Wish(0.0, self._lab.robot.joint_names, [0.0], [] if wish is None else [wish])
                )
            yield sample, wish
            self.step()
            self.step()
            teleop.on_command(self.now_s, self.world.target)
