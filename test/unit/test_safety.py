import daqp
import numpy as np
import pytest

from robostage.control.command_gate import CommandGate
from robostage.control.safety import SafetyFilter
from robostage.control.wishes import Wish
from robostage.messages.health import NEEDS_BUTTON
from robostage.rig.loader import load_lab

DT = 0.004
JOINT1 = np.eye(7)[0]


class Loop:
    """A filter, and an arm that follows it exactly."""

    def __init__(self, lab):
        self.names, self.now_s = lab.robot.joint_names, 0.0
        self.filter = SafetyFilter(lab)
        self.home = self.joints = np.array([*lab.rig.arm.home_rad, 0.085])
        self.filter.resume(0.0)
        self.run(0.1)

    def run(self, seconds, arm_reports=True, button=False, **speeds):
        """Each source wishes joint1 to move from where it is, at its own speed. Returns how far it moved."""
        start = self.joints
        for step in range(round(seconds / DT)):
            self.now_s += DT
            if arm_reports:
                self.filter.on_joints(self.now_s, self.joints)
            self.filter.on_button(self.now_s, button)
            for source, speed in speeds.items():
                self.wish(start + np.eye(len(start))[0] * speed * step * DT, source)
            self.joints = self.filter.step(self.now_s)
        return self.joints[0] - start[0]

    def wish(self, point, source="teleop", **changes):
        self.filter.on_wish(self.now_s, source, Wish(0.0, self.names, [0.0], [point])._replace(**changes))


def test_a_new_filter_is_stopped(lab):
    loop = Loop(lab)
    loop.filter = SafetyFilter(lab)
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
    loop.filter.stop(loop.now_s, "asked")
    assert 0 < loop.run(0.2, teleop=0.5) < 0.02
    assert loop.run(0.5, teleop=0.1) == 0
    loop.filter.resume(loop.now_s)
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
        ({"points": [np.zeros(7)] * 2, "times_s": [1.0, 1.0]}, "order of time"),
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
    assert [(kind, cause in reason) for kind, reason in loop.filter.interventions.read()[1:]] == [("rejected", True)]


def test_the_clutch_overrides_a_policy_which_stays_out_until_resumed(lab):
    loop = Loop(lab)
    assert loop.run(0.5, policy=0.1) > 0.04
    assert loop.run(0.5, policy=0.1, teleop=-0.1) < -0.04
    assert abs(loop.run(0.5, policy=0.1)) < 0.005
    assert loop.run(0.5) == loop.run(0.5, policy=0.1) == 0
    assert ("override", "teleop overrode policy") in loop.filter.interventions.read()
    loop.filter.resume(loop.now_s)
    assert loop.run(0.5, policy=0.1) > 0.04


@pytest.mark.parametrize(("has_ended", "overridden"), [(False, {"policy"}), (True, set())])
def test_a_policy_that_only_holds_is_overridden_too_and_one_that_has_ended_is_not(lab, has_ended, overridden):
    loop = Loop(lab)
    loop.run(0.2, policy=0.1)
    loop.wish(None, "policy", points=[], times_s=[], names=[] if has_ended else loop.names)
    assert loop.run(0.3, teleop=-0.1) < -0.02
    loop.run(0.3)
    assert loop.filter.overridden == overridden
    assert (loop.run(0.3, policy=0.1) > 0.02) == has_ended


def test_an_overridden_program_must_start_afresh(lab):
    loop = Loop(lab)
    loop.run(0.2, program=0.1, teleop=0.0)
    assert loop.run(0.5, program=0.1) == 0
    loop.run(0.2)
    assert loop.run(0.5, program=0.1) > 0.04


def test_on_a_real_arm_a_program_runs_slowly_while_the_button_is_held():
    loop = Loop(load_lab("emulated"))
    assert (loop.run(0.2, program=0.3), loop.filter.holding_because) == (0, NEEDS_BUTTON)
    loop.run(0.2)
    assert 0.2 < loop.run(1.0, program=0.55, button=True) < 0.3
    assert loop.run(0.1, program=0.55) < 0.006
    assert loop.filter.at_rest
    loop.run(0.2)
    assert loop.run(1.0, teleop=0.55) > 0.5


def test_wishes_at_30_hz_become_an_even_motion(lab):
    loop, path = Loop(lab), []
    for step in range(400):
        if int(step * DT * 30) != int((step - 1) * DT * 30):
            loop.wish(loop.home + JOINT1 * 0.5 * int(step * DT * 30) / 30, "policy")
        loop.run(DT)
        path.append(loop.joints[0])
    assert np.diff(path)[100:] / DT == pytest.approx(0.5, rel=0.1)


def test_a_timed_chunk_is_followed_in_time(lab):
    loop, times_s = Loop(lab), np.arange(0, 1.01, 0.1)
    loop.wish(None, "policy", times_s=times_s.tolist(), points=[loop.home + JOINT1 * 0.3 * t * t for t in times_s])
    assert loop.run(0.6) == pytest.approx(0.3 * 0.58**2, abs=0.004)
    loop.run(0.6)
    assert (loop.joints[0], loop.filter.source) == (pytest.approx(0.3, abs=0.002), None)


def test_a_stream_of_chunks_that_stops_is_not_played_out(lab):
    loop = Loop(lab)
    for _ in range(10):
        loop.wish(None, "policy", times_s=[0.0, 2.0], points=[loop.joints + JOINT1 * 0.01, loop.joints + JOINT1])
        loop.run(0.032)
    assert not loop.filter.at_rest
    loop.run(0.14)
    assert loop.filter.at_rest


def test_a_solver_failure_brakes_at_once(lab, monkeypatch):
    loop, failures = Loop(lab), []
    monkeypatch.setattr(daqp, "solve", lambda *_: failures.append(1) or (np.full(6, np.nan), 0, -1, {}))
    loop.wish(loop.home)
    loop.run(DT)
    for _ in range(500):
        count, speed = len(failures), np.abs(loop.filter.limiter.velocity).max()
        loop.wish(loop.home + np.eye(7)[1] * 1.5)
        loop.run(DT)
        if len(failures) > count:
            assert np.abs(loop.filter.limiter.velocity).max() == pytest.approx(max(speed - 10 * DT, 0))
    assert ("hold", "no motion satisfies every limit") in loop.filter.interventions.read()
    assert loop.filter.limiter.gaps(loop.joints[:6].copy()).min() > 0


def test_an_arm_that_was_moved_by_hand_is_taken_up_where_it_is_with_its_grip_kept(lab):
    loop = Loop(lab)
    loop.filter.opening_m, moved = 0.02, loop.home + JOINT1 * 0.5
    moved[-1] = 0.04  # something is between the fingers
    loop.filter.on_joints(loop.now_s, np.append(loop.home[:-1], 0.04))
    loop.filter.on_arm(loop.now_s, "emergency stop")
    loop.filter.on_joints(loop.now_s, moved)
    assert loop.filter.step(loop.now_s + DT) == pytest.approx([*moved[:-1], 0.02])
    loop.filter.on_arm(loop.now_s, "")
    assert loop.filter.stopped_because == "emergency stop"
    loop.filter.resume(loop.now_s)
    assert loop.filter.step(loop.now_s + 2 * DT) == pytest.approx([*moved[:-1], 0.02])


def test_the_arms_own_gate(lab):
    gate, home = CommandGate(lab.robot, max_jump_rad=0.05), np.array([*lab.rig.arm.home_rad, 0.0])
    assert [gate.is_timely(5.0, age_s) for age_s in (0.01, 0.2, -0.2)] == [True, False, False]
    assert [gate.lost_the_filter(now_s) for now_s in (5.5, 6.5)] == [False, True]
    assert gate.objection(home + JOINT1 * 0.01, home) == ""
    assert "far" in gate.objection(home + JOINT1 * 0.1, home)
    past = home + JOINT1 * 6.4
    assert gate.objection(past - JOINT1 * 0.03, past) == ""
    assert "limit" in gate.objection(past + JOINT1 * 0.03, past)


def test_a_stop_leaves_a_lagging_arm_at_rest(lab):
    loop = Loop(lab)
    commands = [loop.home] * 25  # it follows 0.1 s late
    for step in range(600):
        loop.now_s += DT
        loop.filter.on_joints(loop.now_s, commands[-25])
        loop.wish(loop.home + JOINT1 * step * DT)
        if step == 200:
            loop.filter.stop(loop.now_s, "asked")
        commands.append(loop.filter.step(loop.now_s))
    assert np.diff(commands, axis=0)[:, 0].min() >= 0
    assert np.ptp(commands[300:], axis=0).max() == 0


def test_after_a_stall_of_its_own_it_starts_from_rest(lab):
    loop = Loop(lab)
    loop.run(0.5, teleop=1.0)
    loop.now_s += 0.5
    assert loop.run(0.1) == 0


def test_a_leader_arm_that_engages_with_its_gripper_open_drops_nothing(lab):
    loop = Loop(lab)
    for wished_m, expected_m, pause_s in [(0.03, 0.03, 0.2), (0.085, 0.03, 0), (0.033, 0.03, 0), (0.085, 0.085, 0)]:
        for _ in range(150):
            loop.wish(np.append(loop.home[:-1], wished_m))
            loop.run(DT)
        assert loop.joints[-1] == pytest.approx(expected_m)
        loop.run(pause_s)
