"""Drives the safety filter with wishes that try to break its limits."""

import itertools
from collections.abc import Iterator

import numpy as np

from robostage.control import ik
from robostage.control.chain import forward
from robostage.control.safety import SafetyFilter
from robostage.control.wishes import Wish
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab

CROWDED_RIG = """
arm:
  driver: twin
  home_rad: [0, -0.5, -0.75, 0, 1.25, 0]
  max_joint_speed_rad_s: 3.14
  max_tool_speed_m_s: 1.0
  joint_limits_rad: {joint1: [-2.5, 2.5]}
  attached: [{name: board, min: [-0.22, -0.1, 0.05], max: [-0.07, 0.1, 0.056]}]
fence: {min: [-0.6, -0.7, -0.2], max: [0.8, 0.7, 1.0]}
keep_out:
  - {name: shelf, min: [0.5, -0.4, 0], max: [0.7, -0.1, 0.4]}
  - {name: pole, min: [0.1, 0.35, 0], max: [0.11, 0.36, 1]}
  - {name: lamp, centre_m: [0.2, -0.35, 0.6], radius_m: 0.08}
cameras:
  - {name: wrist, driver: twin_rgbd, link: link6, position_m: [0.085, 0, 0.06], look_at_m: [0, 0, 0.24], up: [1, 0, 0]}
dome: {count: 86, centre_m: [0.27, 0, 0.18], radius_m: 1.0, elevation_deg: [8, 80]}
"""
"""The arm's top speeds, a board and a camera on its wrist, three keep-outs, and 86 DSLRs, many within its reach."""


def run_hostile(lab: Lab, seed: int, steps: int) -> tuple[Floats, Floats, SafetyFilter]:
    """The time and the command of each step, for an arm that follows exactly. Steps are 2 to 8 ms apart."""
    safety, random, names = SafetyFilter(lab), np.random.default_rng(seed), lab.robot.joint_names
    times_s, path = np.cumsum(random.uniform(0.002, 0.008, steps)), np.empty((steps, len(names)))
    command: Floats | None = np.array([*lab.rig.arm.home_rad, 0.0])
    safety.resume(0.0)
    wishes = _wishes(lab, safety, random)
    for step, now_s in enumerate(times_s.tolist()):
        assert command is not None
        safety.on_joints(now_s, command)
        points = next(wishes)
        if points and safety.source is None:
            points = [command]  # a source must engage before it can do harm
        if points:
            safety.on_wish(now_s, "policy", Wish(0.0, names, [0.05 * n for n in range(len(points))], points))
        path[step] = command = safety.step(now_s)
    return times_s, path, safety


def _wishes(lab: Lab, safety: SafetyFilter, random: np.random.Generator) -> Iterator[list[Floats]]:
    """The points to send at each step, if any."""
    chain, fence = safety.limiter.chain, lab.rig.fence
    obstacles_m = [volume.shape.link_from_shape[:3, 3] for volume in lab.rig.keep_out]
    obstacles_m += [np.array(camera.position_m) for camera in lab.rig.dslrs[:8]]

    def anywhere() -> Floats:
        return np.append(random.uniform(chain.lower - 1, chain.upper + 1), random.uniform(-0.1, 0.2))

    while True:
        kind, count = random.integers(8), int(random.integers(1, 500))
        if kind <= 1:  # one far pose
            yield from itertools.repeat([anywhere()], count)
        elif kind == 2:  # shaking
            a, b, period = anywhere(), anywhere(), random.integers(1, 40)
            yield from ([a if step // period % 2 else b] for step in range(count))
        elif kind == 3:  # a wild chunk
            yield [anywhere() for _ in range(10)]
            yield from itertools.repeat([], count // 4)
        elif kind == 4:  # numbers that are none
            yield from itertools.repeat([anywhere() * random.choice([np.nan, np.inf, 1e30])], count // 10)
        elif kind == 5:  # back toward the open, to gather speed for the next
            yield from itertools.repeat([np.array([*lab.rig.arm.home_rad, 0.085])], count)
        else:  # the tool, driven into the base, an obstacle, the table or the fence
            beyond_m = random.uniform(np.subtract(fence.min, 0.2), np.add(fence.max, 0.2))
            places_m = [np.array([0, 0, 0.15]), beyond_m * (1, 1, 0), beyond_m, *obstacles_m]
            target = poses.pose(places_m[random.integers(len(places_m))], forward(chain, anywhere())[-1][:3, :3])
            yield from ([ik.toward(chain, np.append(safety.limiter.position, 0.085), target)] for _ in range(count))
