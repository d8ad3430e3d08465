"""A bare hand and a voxel agent, each in its graph."""

import numpy as np
import onnx
import pytest
import yaml
from support import listen, pause, share_dir

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.hands import voxels
from robostage.hands.agent import CARD_KEY, INPUTS, OUTPUTS, AgentCard
from robostage.messages import images, topics
from robostage.messages import types as msg
from robostage.rig.loader import load_lab
from robostage.twin.optics import true_lens
from robostage.twin.world import World


@pytest.fixture
def rig(tmp_path):
    """One slow camera."""
    described = yaml.safe_load((share_dir() / "params/rigs/sim_hands.yaml").read_text())
    (path := tmp_path / "hands.yaml").write_text(
        yaml.safe_dump(described | {"cameras": [described["cameras"][1] | {"rate_hz": 8}]})
    )
    return path


def tool_m(tools):
    position = tools[-1].pose.position
    return np.array([position.x, position.y, position.z])


def test_the_virtual_arm_follows_the_hand_and_then_a_pointed_key_pose(capture, rig):
    client = capture(rig, launch="hands", console="false").client
    tools, hands = listen(client, topics.TOOL_POSE, topics.NEWEST), client.status(topics.HANDS_STATUS)
    pictures, points = listen(client, topics.CameraTopics("right_arm").jpeg), client.publisher(topics.HANDS_POINT)
    world = World(lab := load_lab(rig, task="pick_up"))
    block_m, camera = world.task.object_m(world.truth), lab.rig.cameras[0]
    assert client.wait(
        lambda: tools and tool_m(tools)[2] < 0.15 and np.hypot(*(tool_m(tools) - block_m)[:2]) < 0.04, 90
    )
    assert images.rgb_of(pictures[-1]).shape == (360, 480, 3)

    def point(at_m):
        across, down = true_lens(camera).project(poses.apply(poses.inverse(camera.link_from_camera), at_m)) / (479, 359)
        points.send(msg.PointStamped(msg.header(0, "right_arm"), msg.Point(across, down, 0.0)))

    point((-3.0, 1.2, -0.2))
    assert client.wait(lambda: hands["mode"] == "keys" and "reach" in hands.health.message, 10)
    with pytest.raises(RefusedError, match="reach"):
        client.call("/hands/go")
    point((0.25, -0.2, 0.0))
    assert client.wait(lambda: "reach" not in hands.health.message, 10)
    for verb in "raise", "raise", "go":
        client.call(f"/hands/{verb}")
    assert client.wait(lambda: np.linalg.norm(tool_m(tools) - (0.25, -0.2, 0.06)) < 0.008, 30)


def constant_agent(path, at_m):
    """Whatever it sees, it names one key pose, as its last."""
    grid = voxels.Grid((0.4, 0.0), 0.01)
    x, y, *steps = voxels.answer_of(voxels.Mark(poses.pose(at_m, np.diag([1.0, -1, -1])), 0.0), True, grid)
    cells = np.arange(voxels.SIDE)
    choices = np.concatenate(
        [-((np.arange(each.steps) - step) ** 2) for each, step in zip(voxels.CHOICES, steps, strict=True)]
    )
    values = -((cells - x) ** 2)[:, None] - (cells - y) ** 2, choices
    nodes = [
        onnx.helper.make_node("Constant", [], [n], value=onnx.numpy_helper.from_array(v[None]))
        for n, v in zip(OUTPUTS, values, strict=True)
    ]
    ends = [
        [onnx.helper.make_tensor_value_info(n, kind, None) for n in names]
        for names, kind in ((INPUTS, 1), (OUTPUTS, 11))
    ]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "agent", *ends), ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 18)]
    )
    onnx.helper.set_model_props(
        model, {CARD_KEY: AgentCard(grid=grid, tasks=["Go there"], most_keys=1).model_dump_json()}
    )
    onnx.save(model, path)
    return path


def test_an_agent_moves_the_arm_only_in_a_take_whose_task_it_knows(capture, rig, tmp_path):
    agent = constant_agent(tmp_path / "agent.onnx", (0.45, 0.15, 0.15))
    client = capture(rig, launch="agent", agent=agent, teleop="none", console="false").client
    tools, status = listen(client, topics.TOOL_POSE, topics.NEWEST), client.status(topics.AGENT_STATUS)
    assert client.wait(lambda: tools and status.health.message.startswith("idle"), 60)
    pause(client, 0.5)
    home_m = tool_m(tools)
    client.set_parameters("director", task="Fold the towel")
    client.call("/take/start")
    assert client.wait(lambda: "can't tell" in status.health.message, 10)
    client.call("/take/stop")
    assert tool_m(tools) == pytest.approx(home_m, abs=0.001)
    client.set_parameters("director", task="go THERE")
    client.call("/take/start")
    assert client.wait(lambda: np.linalg.norm(tool_m(tools) - home_m) > 0.002, 30)
    client.call("/safety/stop")
    assert client.wait(lambda: "stopped" in status.health.message, 10)
    client.call("/safety/resume")
    assert not client.wait(lambda: status["running"] == "true", 1.0)
    client.call("/take/stop")
    client.call("/take/start")
    assert client.wait(lambda: status["running"] == "true", 10)
    assert client.wait(lambda: (status["keys"], status["running"]) == ("1", "false"), 30), status.health.message
    assert tool_m(tools) == pytest.approx((0.45, 0.15, 0.15), abs=0.003)
