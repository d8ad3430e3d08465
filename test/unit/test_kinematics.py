import json

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared

from robostage.control import ik
from robostage.control.chain import chain_of, forward, tool_jacobian
from robostage.rig.frames import world_from_link
from robostage.twin.world import World

seeds = st.integers(0, 2**32)


def random_joints(chain, seed):
    return np.random.default_rng(seed).uniform(np.maximum(chain.lower, -3), np.minimum(chain.upper, 3))


def test_the_flange_is_at_the_vendors_five_reference_poses(lab):
    references = json.loads(shared("xarm6_geometry.json").read_text())["fk_reference"]
    assert len(references) == 5
    for reference in references:
        flange = world_from_link(lab.robot, "link6", dict(zip(lab.robot.joint_names, reference["q"], strict=False)))
        assert np.allclose(flange[:3, 3], reference["flange_xyz"], atol=2e-5)
        assert np.allclose(flange[:3, :3], reference["flange_rotation"], atol=2e-5)
        tool = forward(chain_of(lab), np.array(reference["q"], float))[-1]
        assert np.allclose(tool[:3, 3], flange[:3, 3] + 0.172 * flange[:3, 2], atol=1e-9)


def test_the_arms_capsules_and_limits_are_the_vendors(lab):
    geometry = json.loads(shared("xarm6_geometry.json").read_text())
    limits = [(joint.lower, joint.upper) for joint in lab.robot.arm_joints]
    assert np.allclose(limits, geometry["limits_1305_and_later"], atol=1e-6)
    for link in [f"link{n}" for n in range(1, 7)]:
        for shape, capsule in zip(lab.robot.links[link].collisions, geometry["capsules"][link], strict=True):
            radius, half_length = shape.half_size_m
            ends = [(shape.link_from_shape @ (0, 0, z, 1))[:3] for z in (-half_length, half_length)]
            assert (shape.kind, radius) == ("capsule", capsule["radius"])
            assert np.allclose(ends, [capsule["a"], capsule["b"]], atol=2e-5)


def test_mujoco_reads_the_published_urdf_as_we_do(lab):
    model = mujoco.MjModel.from_xml_string(lab.robot.xml)
    data = mujoco.MjData(model)
    q = dict(zip(lab.robot.joint_names, [0.3, -0.4, -1.0, 0.7, 0.5, -2.0], strict=False))
    for name, angle in q.items():
        data.joint(name).qpos = angle
    mujoco.mj_kinematics(model, data)
    assert np.allclose(data.body("link6").xpos, world_from_link(lab.robot, "link6", q)[:3, 3], atol=1e-9)


def test_the_compiled_chain_agrees_with_the_twin(any_lab):
    chain, world = chain_of(any_lab), World(any_lab)
    for seed in range(20):
        q, state = random_joints(chain, seed), world.state()
        state[: len(q)] = q
        world.set_state(state)
        assert np.allclose(forward(chain, q)[-1], world.truth.world_from_tool, atol=1e-9)


@given(seed=seeds)
def test_the_jacobian_matches_finite_differences(any_lab, seed):
    chain = chain_of(any_lab)
    q = random_joints(chain, seed)
    tool = forward(chain, q)[-1]
    for column, nudge in zip(tool_jacobian(chain, forward(chain, q)).T, np.eye(len(q)) * 1e-7, strict=True):
        change = (forward(chain, q + nudge)[-1] - tool) / 1e-7
        spin = change[:3, :3] @ tool[:3, :3].T
        assert np.allclose(column, [*change[:3, 3], spin[2, 1], spin[0, 2], spin[1, 0]], atol=1e-5)


@given(seed=seeds)
def test_ik_reaches_a_near_pose_without_leaving_its_branch(any_lab, seed):
    chain, random = chain_of(any_lab), np.random.default_rng(seed)
    start = any_lab.rig.arm.home_rad + random.uniform(-0.3, 0.3, len(chain.lower))
    goal = start + random.uniform(-0.03, 0.03, len(start))
    solved = ik.toward(chain, start, forward(chain, goal)[-1])
    assert np.allclose(forward(chain, solved)[-1], forward(chain, goal)[-1], atol=1e-4)
    assert np.abs(solved - start).max() < 0.1


@given(seed=seeds)
def test_ik_toward_anywhere_stays_near_and_within_limits(any_lab, seed):
    chain = chain_of(any_lab)
    start, target = random_joints(chain, seed), forward(chain, random_joints(chain, seed + 1))[-1]
    target[:3, 3] *= 3
    solved = ik.toward(chain, start, target)
    assert np.abs(solved - start).max() == pytest.approx(0.15, abs=0.15 + 1e-9)
    assert ((chain.lower <= solved) & (solved <= chain.upper)).all()
