import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import sim_rig, write_rig

from robostage.control.limiter import Limiter
from robostage.control.planner import Move, Planner
from robostage.errors import RefusedError
from robostage.rig.loader import load_lab
from robostage.twin.judge import Judge


def worst_depth_m(lab, waypoints):
    judge = Judge(lab)
    poses = (q for a, b in itertools.pairwise(waypoints) for q in np.linspace(a, b, 150))
    return max(judge.depth_m(np.append(q, 0.085)) for q in poses)


def follow(lab, waypoints):
    limiter, move = Limiter(lab), Move(waypoints)
    limiter.place(waypoints[0])
    for _ in range(20_000):
        if (wish := move.wish(limiter.position)) is None:
            break
        assert np.abs(wish - limiter.position).max() < 0.1
        limiter.step(wish, 0.004)
    return limiter.position


@pytest.mark.parametrize("rig", ["crowded_lab", "seven_joint_lab"])
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_a_path_between_clear_poses_is_clear_and_the_filter_follows_it(request, rig, seed):
    lab = request.getfixturevalue(rig)
    planner, random, home = Planner(lab), np.random.default_rng(seed), np.array(lab.rig.arm.home_rad)
    goal = home + random.uniform(-1.3, 1.3, len(home))
    assume(not planner.obstacle_at(goal))
    waypoints = planner.plan(home, goal)
    assert worst_depth_m(lab, waypoints) == 0
    assert follow(lab, waypoints) == pytest.approx(goal, abs=1e-3)


def test_it_goes_around_what_is_in_the_way(crowded_lab):
    start, goal = np.array(crowded_lab.rig.arm.home_rad), np.array([2.2, -0.5, -0.75, 0, 1.25, 0])
    assert worst_depth_m(crowded_lab, [start, goal]) > 0.02  # the pole
    waypoints = Planner(crowded_lab).plan(start, goal)
    assert (worst_depth_m(crowded_lab, waypoints), len(waypoints) < 7) == (0, True)
    assert follow(crowded_lab, waypoints) == pytest.approx(goal, abs=1e-3)


def test_it_leads_home_from_out_of_bounds(lab):
    home = np.array(lab.rig.arm.home_rad)
    assert follow(lab, Planner(lab).plan(np.zeros(6), home)) == pytest.approx(home, abs=1e-3)


@pytest.mark.parametrize(
    ("goal", "cause"), [([0.0] * 6, "at the table"), ([0.0] * 5, "6 finite"), ([np.nan] * 6, "finite")]
)
def test_a_bad_goal_is_refused(lab, goal, cause):
    with pytest.raises(RefusedError, match=cause):
        Planner(lab).plan(np.array(lab.rig.arm.home_rad), np.array(goal))


def test_a_goal_behind_a_wall_is_refused(tmp_path):
    walls = [{"name": f"wall{n}", "min": [-0.01, y, 0], "max": [0.01, y + 0.4, 1]} for n, y in enumerate((0.16, -0.56))]
    arm = sim_rig()["arm"] | {"joint_limits_rad": {"joint2": [-0.6, -0.4], "joint3": [-0.9, -0.6]}}
    lab = load_lab(write_rig(tmp_path, arm=arm, keep_out=walls, fence={"min": [-1, -1, 0], "max": [1, 1, 1]}))
    home = np.array(lab.rig.arm.home_rad)
    with pytest.raises(RefusedError, match="no clear path"):
        Planner(lab).plan(home, home + np.eye(6)[0] * np.pi)


def test_a_home_that_is_out_of_bounds_is_named(tmp_path):
    lab = load_lab(write_rig(tmp_path, fence={"min": [-0.35, -0.55, 0], "max": [0.7, 0.55, 0.4]}))
    with pytest.raises(RefusedError, match=r"arm.home_rad: .* the fence's max z"):
        Planner(lab).check_home()
