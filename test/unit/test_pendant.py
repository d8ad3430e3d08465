"""The console's controller, through the real teleop and safety filter, on injected time."""

import dataclasses

import mujoco
import numpy as np
import pytest

from robostage.control.pendant import Pendant
from robostage.control.safety import SafetyFilter
from robostage.control.teleop import Teleop
from robostage.control.wishes import Wish
from robostage.geometry import poses
from robostage.messages import markers, motion
from robostage.messages import types as msg
from robostage.messages.motion import Jog
from robostage.rig import marks
from robostage.rig.frames import world_from_link
from robostage.rig.schema import Controller


class Bench:
    def __init__(self, lab, opening_m=0.085):
        self.lab, self.pendant, self.teleop, self.safety = lab, Pendant(lab), Teleop(lab), SafetyFilter(lab)
        self.q, self.steps = np.array([*lab.rig.arm.home_rad, opening_m]), 0
        self.safety.resume(0.0)
        self.run(0.1)

    @property
    def tool(self):
        return world_from_link(self.lab.robot, "link_tcp", dict(zip(self.lab.robot.joint_names, self.q, strict=True)))

    def run(self, duration_s, **jogs):
        """Returns how far the tool has moved. Jogs and buttons cross as messages, which rounds them."""
        before = self.tool
        for _ in range(round(duration_s / 0.004)):
            self.steps += 1
            now_s = self.steps * 0.004
            for driver, jog in jogs.items() if self.steps % 10 == 0 else ():
                self.pendant.on_jog(now_s, driver, motion.jog_of(motion.jog_joy(0, driver, jog)))
            if self.steps % 4 == 0:
                hand, buttons = self.pendant.sample(now_s, self.q)
                self.teleop.on_buttons(now_s, motion.buttons_of(motion.joy(0, buttons)))
                wish = self.teleop.on_pose(now_s, hand)
                self.safety.on_wish(
                    now_s, "teleop", Wish(0.0, self.lab.robot.joint_names, [0.0], [] if wish is None else [wish])
                )
            self.safety.on_joints(now_s, self.q)
            self.q = self.safety.step(now_s)
            self.teleop.on_command(now_s, self.q)
        return (self.tool - before)[:3, 3]


@pytest.mark.parametrize("scale", [0.1, 1.0, 2.0])
def test_a_held_key_moves_the_tool_in_a_line_at_its_speed_whatever_the_hands_scale(lab, scale):
    bench = Bench(dataclasses.replace(lab, rig=lab.rig.model_copy(update={"controller": Controller(scale=scale)})))
    before = bench.tool
    bench.run(0.4, page=Jog(shift=(0, 1, 0)))
    assert bench.run(1.0, page=Jog(shift=(0, 1, 0))) == pytest.approx([0, 0.15, 0], abs=0.005)
    assert poses.angle_deg(before, bench.tool) < 0.5


def test_a_turn_is_about_the_worlds_axis_and_leaves_the_tool_in_place(lab):
    bench = Bench(lab)
    bench.run(0.4, page=Jog(turn=(0, 0, 1)))
    before = bench.tool
    assert np.abs(bench.run(1.0, page=Jog(turn=(0, 0, 1)))).max() < 0.002
    assert poses.rpy_of(bench.tool @ poses.inverse(before)) == pytest.approx([0, 0, 0.8], abs=0.02)


def test_silence_holds_the_arm_within_five_centimetres(lab):
    bench = Bench(lab)
    bench.run(0.6, page=Jog(shift=(0, 1, 0)))
    assert 0 < bench.run(0.5)[1] < 0.05
    assert not bench.run(1.0).any()


def test_a_drag_arrives_at_its_target(lab):
    bench = Bench(lab)
    target = poses.pose(
        bench.tool[:3, 3] + (0.05, -0.15, -0.1), poses.rotation_from_rpy(0.2, 0, 0.7) @ bench.tool[:3, :3]
    )
    bench.run(1.5, page=Jog(world_from_target=target))
    assert bench.tool == pytest.approx(target, abs=0.002)


def test_pressing_into_the_table_does_not_have_to_be_unwound(lab):
    bench = Bench(lab)
    bench.run(6.0, page=Jog(shift=(0, 0, -1)))
    assert bench.safety.limiter.obstacle.endswith("the table")
    assert bench.run(0.6, page=Jog(shift=(0, 0, 1)))[2] > 0.03


@pytest.mark.parametrize("opening_m", [0.0, 0.0317, 0.085])
def test_moves_leave_the_grip_alone_and_it_opens_and_closes_from_anywhere(lab, opening_m):
    bench = Bench(lab, opening_m)
    for side in [1, -1] * 5:
        bench.run(0.2, page=Jog(shift=(side, 0, 0)))
        bench.run(0.1, page=Jog())
    assert bench.q[-1] == pytest.approx(opening_m, abs=1e-4)
    for grip, expected_m in (-1, 0.085), (1, 0.0):
        bench.run(1.0, page=Jog(grip=grip))
        bench.run(0.1, page=Jog())
        assert bench.q[-1] == pytest.approx(expected_m, abs=1e-4)


def test_whoever_is_driving_keeps_the_arm(lab):
    bench = Bench(lab)
    bench.run(0.2, first=Jog(shift=(0, 1, 0)))
    assert bench.run(0.6, second=Jog(shift=(0, -1, 0)), third=Jog(), first=Jog(shift=(0, 1, 0)))[1] > 0.07
    assert bench.run(1.5, second=Jog(shift=(0, -1, 0)))[1] < -0.1


@pytest.mark.parametrize("axes", [[], [1] * 6, [np.nan] * 7, [1] * 7 + [0] * 7, [0] * 7 + [np.inf, 0, 0, 0, 0, 0, 1]])
def test_a_jog_that_is_not_sound_asks_for_nothing(axes):
    assert motion.jog_of(msg.Joy(msg.header(0), np.array(axes, np.float32), np.ones(1, np.int32))).is_idle


def test_each_fixed_obstacle_that_the_filter_can_name_lights_up(crowded_lab):
    named = {name.partition(" is at ")[2] for name in SafetyFilter(crowded_lab).limiter.gap_names}
    moving = {name.removeprefix("attached_") for name in crowded_lab.robot.links if crowded_lab.robot.moves(name)}
    lit = marks.lit_obstacles(crowded_lab)
    assert named - moving - {"its limit"} <= set(lit)
    assert {name.split()[0] for name in named} >= {"keep-out", "camera", "the"}
    (wall,) = lit["the fence's max y"]
    assert (wall.world_from_mark[1, 3], wall.size_m[1]) == pytest.approx((crowded_lab.rig.fence.max[1], 0.006))


def test_the_wished_arm_is_where_mujoco_puts_it(lab):
    positions = np.array([0.4, -0.3, -0.9, 0.5, 1.0, -0.7, 0.03])
    sent = msg.serialise(markers.marker_array(0, "link_base", marks.wished_arm(lab.robot, positions).items(), 0))
    drawn = [mark for mark, _ in markers.marks_of(msg.deserialise(sent, "visualization_msgs/msg/MarkerArray")).values()]
    keep = '<mujoco><compiler discardvisual="false" fusestatic="false" boundmass="1e-3" boundinertia="1e-6"/></mujoco>'
    model = mujoco.MjModel.from_xml_string(lab.robot.xml.replace("</robot>", f"{keep}</robot>"))
    data = mujoco.MjData(model)
    for name, value in zip(lab.robot.joint_names[:6], positions, strict=False):
        data.joint(name).qpos = value
    mujoco.mj_kinematics(model, data)
    on_arm = [mark for mark in drawn if mark.kind == "cylinder"]
    assert len(on_arm) > 6
    for mark in on_arm:
        is_there = np.linalg.norm(data.geom_xpos - mark.world_from_mark[:3, 3], axis=1) < 1e-6
        assert (np.abs(2 * model.geom_size[is_there, :2] - mark.size_m[1:]).max(axis=1) < 1e-6).any()
