"""A demonstration without ROS: the graph's own hand, teleop, safety filter and physics, on injected time."""

from collections.abc import Iterator

import numpy as np

from robostage.control.safety import RATE_HZ, SafetyFilter
from robostage.control.teleop import Teleop
from robostage.control.wishes import Wish
from robostage.rig.loader import Lab
from robostage.twin.hand import ScriptedHand
from robostage.twin.world import World


def rehearse(lab: Lab, world: World) -> Iterator[float]:
    """Yields the time after each step, until the hand is done."""
    hand, teleop, safety = ScriptedHand(world.truth()), Teleop(lab), SafetyFilter(lab)
    safety.resume(0.0)
    hand.demonstrate()
    now_s = 0.0
    while hand.busy:
        safety.on_joints(now_s, world.arm_state().position)
        sample = hand.sample(now_s, world.truth())
        teleop.on_buttons(now_s, sample.buttons)
        if (wish := teleop.on_pose(now_s, sample.world_from_hand)) is not None:
            safety.on_wish(now_s, "teleop", Wish(0.0, lab.robot.joint_names, [0.0], [wish]))
        world.target = np.asarray(safety.step(now_s))
        teleop.on_command(now_s, world.target)
        world.advance(1 / RATE_HZ)
        now_s += 1 / RATE_HZ
        yield now_s
