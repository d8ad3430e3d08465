import numpy as np
import pytest

from robostage.control.teleop import Teleop
from robostage.geometry import poses
from robostage.rig.frames import world_from_link


class Rig:
    """Teleop, with an arm that goes at once to wherever it is wished."""

    def __init__(self, lab, scale=1.0):
        self.robot, self.teleop, self.now_s = lab.robot, Teleop(lab.robot, scale), 0.0
        self.joints = np.array([*lab.rig.arm.home_rad, 0.085])
        self.move((0, 0, 0), clutch=False)

    def move(self, position, yaw=0.0, clutch=True, trigger=0.0, samples=10):
        for _ in range(samples):
            self.now_s += 0.008
            self.teleop.on_command(self.now_s, self.joints)
            self.teleop.on_buttons(self.now_s, clutch, trigger)
            wish = self.teleop.on_pose(self.now_s, poses.pose(position, poses.rotation_from_rpy(0, 0, yaw)))
            self.joints = self.joints if wish is None else wish
        return wish

    @property
    def tool(self):
        return world_from_link(self.robot, "link_tcp", dict(zip(self.robot.joint_names, self.joints, strict=True)))


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_the_tool_moves_as_the_hand_has_since_the_clutch(any_lab, scale):
    rig = Rig(any_lab, scale)
    before = rig.tool
    rig.move((5, 5, 5), yaw=1.0)
    assert np.allclose(rig.tool, before, atol=1e-9)
    for step in np.linspace(0, 1, 20):
        rig.move((5 + 0.06 * step, 5, 5 - 0.04 * step), yaw=1.0 + 0.3 * step)
    assert np.allclose(rig.tool[:3, 3] - before[:3, 3], np.multiply(scale, (0.06, 0, -0.04)), atol=1e-4)
    assert np.allclose(rig.tool[:3, :3], poses.rotation_from_rpy(0, 0, 0.3) @ before[:3, :3], atol=1e-3)


def test_nothing_is_wished_without_the_clutch(lab):
    assert Rig(lab).move((0.1, 0, 0), clutch=False, trigger=1.0) is None


def test_a_clutch_that_was_already_held_at_the_start_does_nothing(lab):
    rig = Rig(lab)
    rig.teleop = Teleop(lab.robot)
    assert rig.move((0, 0, 0)) is None


def test_a_gap_in_tracking_needs_a_fresh_clutch(lab):
    rig = Rig(lab)
    assert rig.move((0, 0, 0)) is not None
    rig.now_s += 1.0
    assert rig.move((0, 0, 0)) is None
    rig.move((0, 0, 0), clutch=False)
    assert rig.move((0, 0, 0)) is not None


def test_the_trigger_closes_the_gripper_and_a_slack_one_drops_nothing(lab):
    rig = Rig(lab)
    assert rig.move((0, 0, 0), trigger=0.8)[-1] == pytest.approx(0.017)
    rig.move((0, 0, 0), clutch=False)
    assert rig.move((0, 0, 0), trigger=0.0)[-1] == pytest.approx(0.017)
    rig.move((0, 0, 0), trigger=0.8)
    assert rig.move((0, 0, 0), trigger=0.0)[-1] == pytest.approx(0.085)
