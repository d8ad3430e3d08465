"""The filter's invariants, judged by MuJoCo."""

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import sim_rig, write_rig

from robostage.bench.hostile import run_hostile
from robostage.control import distances, ik
from robostage.control.chain import forward
from robostage.control.clearance import write_gradient
from robostage.control.limiter import Limiter
from robostage.geometry import poses
from robostage.rig.loader import load_lab
from robostage.twin.judge import Judge

DT = 0.004
seeds = st.integers(0, 2**32)


@pytest.fixture(params=["lab", "seven_joint_lab", "crowded_lab"])
def each_lab(request):
    return request.getfixturevalue(request.param)


def chase(limiter, position_m, seconds):
    """Drive the tool at a place, pointing as it does now. Returns where it gets to."""
    target = poses.pose(position_m, forward(limiter.chain, limiter.position)[-1][:3, :3])
    for _ in range(round(seconds / DT)):
        limiter.step(ik.toward(limiter.chain, limiter.position, target), DT)
    return forward(limiter.chain, limiter.position)[-1][:3, 3]


def depth_m(lab, limiter):
    return Judge(lab).depth_m(np.append(limiter.position, 0.085))


@settings(max_examples=8)
@given(seed=seeds)
def test_hostile_wishes_break_no_limit(each_lab, seed):
    times_s, path, _ = run_hostile(each_lab, seed, 4000)
    assert np.ptp(path[:, :-1], axis=0).max() > 0.3
    assert Judge(each_lab).breaches(times_s, path) == {}


@pytest.mark.parametrize(
    ("kind", "end", "seconds"),
    [
        ("collision", [0, 0.6, -0.75, 0, 0.15, 0], 5),  # the table
        ("collision", [0, -1.5, -0.75, 0, 1.25, 0], 5),  # the fence
        ("collision", [0, -0.5, 0.1, 0, 2.0, 0], 5),  # itself
        ("joint position", [0, -0.5, -0.75, 0, 1.25, 6.4], 9),
        ("joint speed", [0, -0.5, -0.75, 0, 1.25, 3], 1),
        ("tool speed", [1.9, -0.5, -0.75, 0, 1.25, 0], 1),
    ],
)
def test_the_judge_sees_each_kind_of_breach(lab, kind, end, seconds):
    path = np.linspace([*lab.rig.arm.home_rad, 0], [*end, 0], 500)
    assert set(Judge(lab).breaches(np.linspace(0, seconds, 500), path)) == {kind}
    path[250, 5] += 0.01
    assert "joint acceleration" in Judge(lab).breaches(np.linspace(0, seconds, 500), path)


@settings(max_examples=15)
@given(seed=seeds)
def test_it_can_always_brake_without_a_breach(each_lab, seed):
    _, path, safety = run_hostile(each_lab, seed, 300 + seed % 900)
    judge = Judge(each_lab)
    for _ in range(100):
        safety.limiter.brake(DT)
        assert judge.depth_m(np.append(safety.limiter.position, path[-1, -1])) == 0
    assert safety.at_rest


@settings(max_examples=15)
@given(seed=seeds)
def test_it_can_always_retreat_the_way_that_it_came(each_lab, seed):
    limiter, random = Limiter(each_lab), np.random.default_rng(seed)
    wish, trail = random.uniform(limiter.chain.lower, limiter.chain.upper), []
    for _ in range(700):
        limiter.step(wish, DT)
        trail.append(limiter.position.copy())
    for step in range(1500):
        limiter.step(trail[max(len(trail) - 1 - step * 2 // 3, 0)], DT)
    assert np.allclose(limiter.position, each_lab.rig.arm.home_rad, atol=0.01)


@given(seed=seeds)
def test_each_gaps_gradient_matches_finite_differences(crowded_lab, seed):
    limiter, random = Limiter(crowded_lab), np.random.default_rng(seed)
    q, direction, gradient = limiter.position + random.uniform(-0.2, 0.2, 6), random.normal(size=6), np.zeros(6)
    slopes = (limiter.gaps(q + 1e-5 * direction) - limiter.gaps(q - 1e-5 * direction)) / 2e-5
    rows = random.choice(np.flatnonzero(limiter.gaps(q) > 0), 60)
    for row in rows:
        write_gradient(limiter.chain, limiter.model, forward(limiter.chain, q), row, gradient)
        assert gradient @ direction == pytest.approx(slopes[row], abs=0.01)


@settings(max_examples=200)
@given(seed=seeds)
def test_distances_match_mujocos(seed):
    random = np.random.default_rng(seed)
    a, b, c, d, centre = random.uniform(-1, 1, (5, 3))
    d = [d, c + (b - a), c + 1e-6][seed % 3]  # also parallel, and all but a point
    half, quaternion = random.uniform(0.01, 0.4, 3), random.normal(size=4)
    spec = mujoco.MjSpec()
    for ends in ((*a, *b), (*c, *d)):
        middle, length = np.reshape(ends, (2, 3)).mean(axis=0), np.linalg.norm(np.subtract(ends[:3], ends[3:]))
        turn = poses.wxyz_from_pose(poses.look_at(ends[:3], ends[3:], (0.1, 0.2, 1)))
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=(1e-3, length / 2, 0), pos=middle, quat=turn)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=half, pos=centre, quat=quaternion)
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    to_segment = distances.segment_to_segment(*map(tuple, (a, b, c, d)))[0]
    assert to_segment - 2e-3 == pytest.approx(mujoco.mj_geomDistance(model, data, 0, 1, 9, None), abs=1e-5)
    box_from_world = np.linalg.inv(poses.pose(centre, poses.rotation_from_wxyz(quaternion)))
    to_box = distances.segment_to_box(tuple(a), tuple(b), box_from_world, tuple(half))[0]
    theirs = mujoco.mj_geomDistance(model, data, 0, 2, 9, None)
    assert max(to_box - 1e-3, 0) == pytest.approx(max(theirs, 0), abs=1e-4)


@pytest.mark.parametrize("rig", ["lab", "crowded_lab"])
def test_the_fingertips_reach_to_2_mm_above_the_table_and_slide_along_it(request, rig):
    lab = request.getfixturevalue(rig)
    limiter = Limiter(lab)
    tip_past_tool_m = 0.1745 - 0.172  # the vendor's figures, for closed fingers
    assert 0 < chase(limiter, (0.35, 0, -0.1), 2.0)[2] - tip_past_tool_m <= 0.002
    assert limiter.obstacle.endswith("finger is at the table")
    _, y, z = chase(limiter, (0.35, 0.15, -0.1), 2.0)
    assert (y, z - tip_past_tool_m) == (pytest.approx(0.15, abs=0.005), pytest.approx(0.0015, abs=0.0006))
    assert depth_m(lab, limiter) == 0


def test_it_slides_around_a_keep_out(tmp_path):
    lab = load_lab(write_rig(tmp_path, keep_out=[{"name": "ball", "centre_m": [0.4, 0.15, 0.1], "radius_m": 0.03}]))
    limiter = Limiter(lab)
    chase(limiter, (0.37, 0.0, 0.09), 2.0)
    assert chase(limiter, (0.37, 0.35, 0.09), 4.0) == pytest.approx((0.37, 0.35, 0.09), abs=0.002)
    chase(limiter, (0.4, 0.15, 0.1), 1.0)
    assert "keep-out ball" in limiter.obstacle


def test_cameras_and_attached_shapes_count(tmp_path):
    rig = sim_rig()
    camera = rig["cameras"][0] | {"position_m": [0.55, 0, 0.3]}
    limiter = Limiter(load_lab(write_rig(tmp_path, cameras=[camera])))
    chase(limiter, (0.55, 0, 0.2), 1.0)
    assert "camera front" in limiter.obstacle
    rod = {"name": "rod", "min": [-0.01, -0.01, 0.1], "max": [0.01, 0.01, 0.3]}
    limiter = Limiter(load_lab(write_rig(tmp_path, arm=rig["arm"] | {"attached": [rod]})))
    assert chase(limiter, (0.35, 0, 0.1), 2.0)[2] == pytest.approx(0.3 - 0.172, abs=0.003)
    assert limiter.obstacle == "rod is at the table"


@pytest.mark.parametrize(
    ("rig", "start"),
    [
        ("lab", [0, 0, 0, 0, 0, 0]),  # the gripper is 60 mm into the table
        ("lab", [0, -1.5, -0.75, 0, 1.25, 0]),  # the elbow is through the fence
        ("crowded_lab", [-0.3, 0.25, -1.5, 0, 1.25, 0]),  # the wrist is inside the shelf
    ],
)
def test_an_arm_that_starts_out_of_bounds_may_retreat_but_go_no_further(request, rig, start):
    lab = request.getfixturevalue(rig)
    limiter, home, start = Limiter(lab), np.array(lab.rig.arm.home_rad), np.array(start, float)
    limiter.place(start)
    start_gaps = limiter.gaps(start)
    assert depth_m(lab, limiter) > 0.01
    for _ in range(200):
        limiter.step(start + (start - home), DT)
        assert (limiter.gaps(limiter.position) > np.minimum(start_gaps, 0) - 0.001).all()
    limiter.place(start)
    for _ in range(2000):
        limiter.step(home, DT)
    assert np.allclose(limiter.position, home, atol=1e-4)
