"""One step of IK and the safety filter, beside mink's with the same limits and obstacles."""

import itertools
import time
from collections.abc import Iterator

import mink
import mujoco
import numpy as np

from robostage.bench.row import Row
from robostage.control import ik
from robostage.control.chain import chain_of, forward
from robostage.control.safety import RATE_HZ, SafetyFilter
from robostage.control.servo_step import AIMED_GAP
from robostage.control.wishes import Wish
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab, joint_limits
from robostage.rig.urdf import TOOL
from robostage.twin.judge import judging_model

_STEPS = 5000
_RUNS = 3


def measure(plain: Lab, crowded: Lab) -> Iterator[Row]:
    for lab, suffix, rig in [(plain, "", "sim"), (crowded, "_crowded", "the crowded rig")]:
        targets = _targets(lab)
        ours_s, theirs_s = (min(run(lab, targets) for _ in range(_RUNS)) / _STEPS for run in (_ours, _minks))
        how = f"on {rig}, following a tool path that runs into the table and the fence"
        yield Row(f"control.step{suffix}_us", 1e6 * ours_s, "us", f"IK, the wish's checks and a filter step, {how}")
        method = f"against mink's solve_ik with daqp ({1e6 * theirs_s:.0f} us), which has no acceleration limit, {how}"
        yield Row(f"control.step_speedup{suffix}", theirs_s / ours_s, "x", method)


def _targets(lab: Lab) -> list[Floats]:
    home = forward(chain_of(lab), np.array(lab.rig.arm.home_rad))[-1]
    waves = np.sin(np.arange(_STEPS)[:, None] / RATE_HZ * (0.5, 0.7, 0.9, 0.6, 0.8, 0.4))
    return [
        poses.pose(
            home[:3, 3] + wave[:3] * (0.15, 0.55, -0.28), poses.rotation_from_rpy(*wave[3:] * 0.4) @ home[:3, :3]
        )
        for wave in waves
    ]


def _ours(lab: Lab, targets: list[Floats]) -> float:
    safety, names = SafetyFilter(lab), lab.robot.joint_names
    command: Floats | None = np.array([*lab.rig.arm.home_rad, 0.0])
    safety.resume(0.0)
    start_s = time.perf_counter()
    for step, target in enumerate(targets):
        assert command is not None
        now_s = step / RATE_HZ
        safety.on_joints(now_s, command)
        safety.on_wish(now_s, "teleop", Wish(0.0, names, [0.0], [ik.toward(safety.limiter.chain, command, target)]))
        command = safety.step(now_s)
    elapsed_s = time.perf_counter() - start_s
    assert safety.source == "teleop"
    assert safety.interventions.counts["boundary"] > 0
    return elapsed_s


def _minks(lab: Lab, targets: list[Floats]) -> float:
    model, joints = judging_model(lab), [joint.name for joint in lab.robot.arm_joints]
    configuration, start = mink.Configuration(model), np.zeros(model.nq)
    for name, span, angle in zip(joints, joint_limits(lab.rig, lab.robot), lab.rig.arm.home_rad, strict=True):
        model.joint(name).range, start[model.joint(name).qposadr] = span, angle
    configuration.update(start)
    limits = [
        mink.ConfigurationLimit(model),
        mink.VelocityLimit(model, dict.fromkeys(joints, lab.rig.arm.max_joint_speed_rad_s)),
        mink.CollisionAvoidanceLimit(model, _pairs(model), minimum_distance_from_collisions=AIMED_GAP),
    ]
    task = mink.FrameTask(TOOL, "body", position_cost=1.0, orientation_cost=ik.METRES_PER_RAD, lm_damping=1.0)
    poses_se3 = [mink.SE3.from_matrix(target) for target in targets]
    start_s = time.perf_counter()
    for target in poses_se3:
        task.set_target(target)
        velocity = mink.solve_ik(configuration, [task], 1 / RATE_HZ, "daqp", damping=1e-3, limits=limits)
        configuration.integrate_inplace(velocity, 1 / RATE_HZ)
    return time.perf_counter() - start_s


def _pairs(model: mujoco.MjModel) -> list[tuple[list[int], list[int]]]:
    """Those that MuJoCo would collide. mink drops the pairs that can't move against each other."""
    excluded = {divmod(int(signature), 1 << 16) for signature in model.exclude_signature}
    solid = np.flatnonzero(model.geom_contype).tolist()
    return [([a], [b]) for a, b in itertools.combinations(solid, 2) if tuple(model.geom_bodyid[[a, b]]) not in excluded]
