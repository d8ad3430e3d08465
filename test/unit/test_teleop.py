import numpy as np
import pytest
from support import sim_rig, write_rig

from robostage.bench.control import reclutch_drift_m
from robostage.control.safety import SafetyFilter
from robostage.control.steadier import Steadier
from robostage.control.teleop import UNALIGNED, Teleop
from robostage.control.wishes import Wish
from robostage.geometry import poses
from robostage.messages.motion import Buttons
from robostage.rig.frames import world_from_link
from robostage.rig.loader import load_lab

DT = 0.004


class Rig:
    """Teleop and the filter, with an arm that follows exactly."""

    def __init__(self, lab, start=None, room_is_world=True):
        self.robot, self.teleop, self.safety, self.now_s = lab.robot, Teleop(lab), SafetyFilter(lab), 0.0
        self.joints, self.room_is_world = np.array([*(start or lab.rig.arm.home_rad), 0.085]), room_is_world
        self.hand, self.path = np.zeros(6), []
        self.safety.resume(0.0)
        self.move(clutch=False)

    def move(self, by=(0, 0, 0), turn=(0, 0, 0), seconds=0.05, clutch=True, **buttons):
        """Returns the last wish."""
        steps = round(seconds / DT)
        for _ in range(steps):
            self.now_s, self.hand = self.now_s + DT, self.hand + np.array([*by, *turn]) / steps
            self.safety.on_joints(self.now_s, self.joints)
            self.teleop.on_buttons(self.now_s, Buttons(clutch=clutch, **buttons))
            room_from_hand = poses.pose(self.hand[:3], poses.rotation_from_rpy(*self.hand[3:]))
            wish = self.teleop.on_pose(self.now_s, room_from_hand, self.room_is_world)
            self.safety.on_wish(
                self.now_s, "teleop", Wish(0.0, self.robot.joint_names, [0.0], [] if wish is None else [wish])
            )
            self.joints = self.safety.step(self.now_s)
            self.teleop.on_command(self.now_s, self.joints)
            self.path.append(self.joints)
        return wish

    @property
    def tool(self):
        return world_from_link(self.robot, "link_tcp", dict(zip(self.robot.joint_names, self.joints, strict=True)))


def test_the_tool_moves_as_the_hand_has_since_the_clutch(any_lab):
    rig = Rig(any_lab)
    before = rig.tool
    rig.move((5, 5, 5), turn=(0, 0, 1), clutch=False)
    rig.move()
    assert (rig.tool == before).all()
    rig.move((0.06, 0, -0.04), turn=(0, 0, 0.3), seconds=0.5)
    rig.move(seconds=0.5)
    assert np.allclose(rig.tool[:3, 3] - before[:3, 3], (0.06, 0, -0.04), atol=1e-4)
    assert np.allclose(rig.tool[:3, :3], poses.rotation_from_rpy(0, 0, 0.3) @ before[:3, :3], atol=1e-3)


def test_motion_is_scaled(tmp_path):
    rig = Rig(load_lab(write_rig(tmp_path, controller={"scale": 0.25})))
    before = rig.tool
    for by in [(0, 0, 0), (0, 0.2, 0), (0, 0, 0)]:
        rig.move(by, seconds=0.5)
    assert np.allclose(rig.tool[:3, 3] - before[:3, 3], (0, 0.05, 0), atol=1e-4)


def test_a_clutch_that_was_already_held_at_the_start_does_nothing(lab):
    rig = Rig(lab)
    rig.teleop = Teleop(lab)
    assert rig.move() is None


def test_clutching_adds_up_to_nothing_on_a_sagging_arm(lab):
    assert reclutch_drift_m(lab) < 1e-5


def test_a_joint_3_degrees_past_its_limit_neither_jumps_nor_creeps_and_can_come_back(tmp_path):
    lab = load_lab(write_rig(tmp_path, arm=sim_rig()["arm"] | {"joint_limits_rad": {"joint1": [-0.5, 0.5]}}))
    start = [0.5 + np.radians(3), *lab.rig.arm.home_rad[1:]]
    rig = Rig(lab, start)
    for clutch in [True, False] * 10:
        rig.move(seconds=0.2, clutch=clutch)
    assert np.abs(np.array(rig.path)[:, :6] - start).max() == 0
    for by in [(0, 0, 0), (0, 0, 0.02), (0, 0.03, 0), (0, 0, 0)]:
        rig.move(by, seconds=0.3)
    assert np.array(rig.path)[:, 0].max() <= start[0] + 1e-6
    rig.move((0.03, -0.12, 0), seconds=1.0)
    assert rig.joints[0] < 0.5


@pytest.mark.parametrize("miss_rad", [0.0, 0.002, 0.03])
def test_it_passes_the_wrist_singularity_on_its_branch_at_bounded_speed(lab, miss_rad):
    rig = Rig(lab, [0, -0.3, -0.9, 0, 0.4, 0])
    before = rig.tool
    rig.move()
    rig.move(turn=(0, 0, miss_rad))
    rig.move(turn=(0, -0.9, 0), seconds=2.0)
    rig.move(seconds=1.0)
    path = np.array(rig.path)
    assert np.abs(path[:, 4]).min() < 0.1
    assert np.abs(np.diff(path, axis=0)).max() <= lab.rig.arm.max_joint_speed_rad_s * DT + 1e-9
    assert np.abs(path[:, [3, 5]]).max() < np.pi / 2  # the wrist didn't flip
    assert np.allclose(rig.tool[:3, :3], poses.rotation_from_rpy(0, -0.9, miss_rad) @ before[:3, :3], atol=0.01)
    assert np.allclose(rig.tool[:3, 3], before[:3, 3], atol=0.002)


@pytest.mark.parametrize("fault", ["gap", "jump", "spin"])
def test_a_tracking_fault_holds_the_arm_and_needs_a_fresh_clutch(lab, fault):
    rig = Rig(lab)
    assert rig.move() is not None
    before = rig.joints
    rig.now_s += 0.1 * (fault == "gap")
    rig.hand += {"gap": 0.01, "jump": (0.06, 0, 0, 0, 0, 0), "spin": (0, 0, 0, 0.5, 0, 0)}[fault]
    assert rig.move((0.05, 0, 0), seconds=0.3) is None
    assert (rig.joints == before).all()
    assert ("lost" if fault == "gap" else "jumped") in rig.teleop.problem
    rig.move(clutch=False)
    assert rig.move() is not None


def test_the_gripper_moves_only_while_clutched_and_a_slack_trigger_drops_nothing(lab):
    rig = Rig(lab)
    rig.move(seconds=1, clutch=False, trigger=1.0)
    assert rig.joints[-1] == 0.085
    for clutch, trigger, opening_m in [
        (True, 0.8, 0.017),
        (False, 0, 0.017),
        (True, 0, 0.017),
        (True, 0.8, 0.017),
        (True, 0, 0.085),
    ]:
        rig.move(seconds=1, clutch=clutch, trigger=trigger)
        assert rig.joints[-1] == pytest.approx(opening_m)


def test_squeezing_the_trigger_after_a_clutch_never_loosens_the_grip(lab):
    rig = Rig(lab)
    rig.move(seconds=1, trigger=0.65)
    rig.move(clutch=False)
    rig.path.clear()
    for trigger in np.linspace(0, 0.8, 60):
        rig.move(trigger=trigger)
    assert np.diff(np.array(rig.path)[:, -1]).max() <= 0
    assert rig.joints[-1] == pytest.approx(0.017)


def test_one_gesture_aligns_the_room_to_the_robot(lab):
    rig = Rig(lab, room_is_world=False)
    assert (rig.move(), rig.teleop.problem) == (None, UNALIGNED)
    rig.move(turn=(0, 1.5, 0), clutch=False)
    rig.move(clutch=False, align=True)
    assert rig.teleop.yaw_deg is None  # it was pointing at the floor
    rig.move(turn=(0.4, -1.2, np.pi / 2), clutch=False)
    rig.move(clutch=False, align=True)
    assert rig.teleop.yaw_deg == pytest.approx(-90)
    before = rig.tool
    for by in [(0, 0, 0), (0, 0.05, 0), (0, 0, 0)]:
        rig.move(by, seconds=0.5)
    assert np.allclose(rig.tool[:3, 3] - before[:3, 3], (0.05, 0, 0), atol=1e-4)


def test_jitter_is_filtered_with_little_lag():
    random, steadier = np.random.default_rng(0), Steadier(0, np.eye(4))
    still = [steadier.add(n * 0.008, poses.pose(random.normal(0, 2e-4, 3)))[:3, 3] for n in range(1, 500)]
    assert np.std(still) < 2e-4 / 2.5
    for n in range(500, 600):
        hand = poses.pose((0.2 * (n - 500) * 0.008, 0, 0), poses.rotation_from_rpy(0, 0, (n - 500) * 0.004))
        steady = steadier.add(n * 0.008, hand)
    assert (hand[0, 3] - steady[0, 3]) / 0.2 < 0.002
    assert np.allclose(steady[:3, :3] @ steady[:3, :3].T, np.eye(3), atol=1e-9)
