import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robostage.control import ik
from robostage.control.chain import forward
from robostage.control.limiter import Limiter
from robostage.control.safety import SafetyFilter
from robostage.control.wishes import Wish
from robostage.twin.scene import build_model

DT = 0.004


class Judge:
    """The gap to the fence by MuJoCo's own kinematics and shapes, with the gripper open."""

    def __init__(self, lab):
        self.model, self.fence = build_model(lab), lab.rig.fence
        self.data = mujoco.MjData(self.model)
        self.geoms = np.flatnonzero(self.model.geom_contype == 2)
        for finger in ("left_finger_joint", "right_finger_joint"):
            self.data.joint(finger).qpos = 0.0425

    def gap(self, q):
        self.data.qpos[: len(q)] = q
        mujoco.mj_kinematics(self.model, self.data)
        axes, size = np.abs(self.data.geom_xmat[self.geoms].reshape(-1, 3, 3)), self.model.geom_size[self.geoms]
        is_box = self.model.geom_type[self.geoms, None] == mujoco.mjtGeom.mjGEOM_BOX
        reach = np.where(is_box, np.einsum("gij,gj->gi", axes, size), axes[:, :, 2] * size[:, 1:2] + size[:, :1])
        centres = self.data.geom_xpos[self.geoms]
        return min((centres - reach - self.fence.min).min(), (self.fence.max - centres - reach).min())

    def tool(self):
        return self.data.body("link_tcp").xpos.copy()


def chase(limiter, target, seconds):
    for _ in range(round(seconds / DT)):
        limiter.step(ik.toward(limiter.chain, limiter.position, target), DT)
    return forward(limiter.chain, limiter.position)[-1]


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_hostile_wishes_break_no_limit(any_lab, seed):
    limiter, judge, random = Limiter(any_lab), Judge(any_lab), np.random.default_rng(seed)
    arm, path, tools, steps_s = any_lab.rig.arm, [], [], []
    for _ in range(8):
        wish = random.uniform(limiter.chain.lower - 1, limiter.chain.upper + 1)
        for _ in range(random.integers(1, 400)):
            steps_s.append(random.uniform(0.002, 0.008))
            limiter.step(wish, steps_s[-1])
            assert judge.gap(limiter.position) >= 0
            path.append(limiter.position)
            tools.append(judge.tool())
    path, steps_s = np.array(path), np.array(steps_s)[:, None]
    speeds = np.diff(path, axis=0) / steps_s[1:]
    assert np.ptp(path, axis=0).max() > 0.3
    assert ((limiter.chain.lower <= path) & (path <= limiter.chain.upper)).all()
    assert np.abs(speeds).max() <= arm.max_joint_speed_rad_s + 1e-6
    assert np.abs(np.diff(speeds, axis=0) / steps_s[2:]).max() <= arm.max_joint_acceleration_rad_s2 + 1e-3
    assert np.linalg.norm(np.diff(tools, axis=0) / steps_s[1:], axis=1).max() <= arm.max_tool_speed_m_s * 1.01


def test_the_fingertips_reach_to_2_mm_above_the_table_and_slide_along_it(lab):
    limiter, judge = Limiter(lab), Judge(lab)
    target = forward(limiter.chain, limiter.position)[-1]
    target[:3, 3] = 0.35, 0.0, -0.1
    chase(limiter, target, 2.0)
    assert 0 < judge.gap(limiter.position) <= 0.002
    assert "finger" in limiter.obstacle
    target[1, 3] = 0.2
    assert chase(limiter, target, 3.0)[1, 3] == pytest.approx(0.2, abs=0.01)
    assert 0 < judge.gap(limiter.position) <= 0.002


def test_the_fence_holds_the_elbow_too(lab):
    limiter, judge = Limiter(lab), Judge(lab)
    for _ in range(1000):
        limiter.step(np.array([0, -2.0, -1.2, 0, 1.25, 0]), DT)
    assert 0 < judge.gap(limiter.position) < 0.003
    assert limiter.obstacle.startswith(("link2", "link3"))


def test_an_arm_that_starts_outside_may_retreat_but_go_no_further(lab):
    limiter, judge, home = Limiter(lab), Judge(lab), np.array(lab.rig.arm.home_rad)
    limiter.place(np.zeros(6))  # the gripper is 60 mm below the table
    start_gap = judge.gap(limiter.position)
    for _ in range(300):
        limiter.step(np.array([0, 0.5, 0, 0, 0, 0]), DT)
        assert judge.gap(limiter.position) > start_gap - 0.0015
    for _ in range(1000):
        limiter.step(home, DT)
    assert np.allclose(limiter.position, home, atol=1e-4)


class Loop:
    """A filter, and an arm that follows it exactly."""

    def __init__(self, lab):
        self.names, self.now_s = lab.robot.joint_names, 0.0
        self.filter = SafetyFilter(lab, ["teleop", "program", "policy"])
        self.home = self.joints = np.array([*lab.rig.arm.home_rad, 0.085])
        self.filter.resume()
        self.run(0.1)

    def run(self, seconds, arm_reports=True, **speeds):
        """Each source wishes joint1 to move from where it is, at its own speed. Returns how far it moved."""
        start = self.joints
        for step in range(round(seconds / DT)):
            self.now_s += DT
            if arm_reports:
                self.filter.on_joints(self.now_s, self.joints)
            for source, speed in speeds.items():
                self.wish(start + np.eye(len(start))[0] * speed * step * DT, source)
            self.joints = self.filter.step(self.now_s)
        return self.joints[0] - start[0]

    def wish(self, point, source="teleop", **changes):
        self.filter.on_wish(self.now_s, source, Wish(0.0, self.names, [0.0], [point])._replace(**changes))


def test_a_new_filter_is_stopped(lab):
    loop = Loop(lab)
    loop.filter = SafetyFilter(lab, ["teleop"])
    assert loop.run(0.3, teleop=0.2) == 0


def test_the_highest_source_wins(lab):
    assert Loop(lab).run(1.0, policy=0.3, teleop=-0.3, program=0.3) == pytest.approx(-0.3, abs=0.02)


def test_a_far_wish_does_not_engage(lab):
    loop = Loop(lab)
    for _ in range(50):
        loop.wish(loop.home + 0.2)
        loop.run(DT)
    assert (loop.joints == loop.home).all()
    assert "must first come within" in loop.filter.holding_because


def test_joints_are_matched_by_name_and_the_gripper_is_optional(lab):
    loop, goal = Loop(lab), np.add(lab.rig.arm.home_rad, np.arange(6) * 0.01)
    for _ in range(100):
        loop.wish(goal[::-1], names=loop.names[:-1][::-1])
        loop.run(DT)
    assert np.allclose(loop.joints, [*goal, 0.085], atol=1e-4)


def test_a_stop_latches_until_resumed(lab):
    loop = Loop(lab)
    loop.run(0.5, teleop=0.5)
    loop.filter.stop("asked")
    assert 0 < loop.run(0.2, teleop=0.5) < 0.02
    assert loop.run(0.5, teleop=0.1) == 0
    loop.filter.resume()
    assert loop.run(0.5, teleop=0.1) > 0.03


@pytest.mark.parametrize("fault", [{}, {"arm_reports": False, "teleop": 0.5}], ids=["stale wish", "stale joints"])
def test_silence_brakes_the_arm(lab, fault):
    loop = Loop(lab)
    loop.run(0.5, teleop=0.5)
    loop.run(0.16, **fault)
    assert loop.filter.at_rest


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"points": [np.full(7, np.nan)]}, "finite"),
        ({"points": [np.full(7, np.inf)]}, "finite"),
        ({"points": [np.zeros(3)]}, "lacks a position"),
        ({"points": [], "times_s": []}, "1 to"),
        ({"names": ["joint1"]}, "joint2 is missing"),
        ({"names": ["elbow"]}, "unknown joint"),
        ({"age_s": 5.0}, "old"),
        ({"age_s": -5.0}, "future"),
    ],
)
def test_a_bad_wish_is_rejected_and_counted(lab, changes, cause):
    loop = Loop(lab)
    loop.wish(loop.home + 0.05, **changes)
    assert loop.run(0.05) == 0
    assert loop.filter.rejected == {"teleop": 1}
    assert cause in loop.filter.last_rejection
