"""The launch files under ROS 2's own launch system. They need a workspace in which robostage is built and sourced."""

import json
from pathlib import Path

import pytest
from support import listen, read_bag, share_dir, write_rig

# Our launch/ folder can import as an empty package, so `launch` itself proves nothing.
launch_pytest = pytest.importorskip("launch_pytest", reason="ROS 2's launch system is not installed")

from launch.actions import IncludeLaunchDescription  # noqa: E402
from launch.launch_description_sources import AnyLaunchDescriptionSource  # noqa: E402

from launch import LaunchDescription  # noqa: E402
from robostage.messages import topics  # noqa: E402
from robostage.nodes.client import Client  # noqa: E402


def including(name, **arguments):
    source = AnyLaunchDescriptionSource(str(share_dir() / "launch" / f"{name}.launch.yaml"))
    pairs = [(key, str(value)) for key, value in arguments.items()]
    return LaunchDescription(
        [IncludeLaunchDescription(source, launch_arguments=pairs), launch_pytest.actions.ReadyToTest()]
    )


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("takes")


@launch_pytest.fixture
def capture_graph(out, tmp_path):
    return including("capture", rig=write_rig(tmp_path), out=out)


@launch_pytest.fixture
def replay_graph(out):
    return including("replay", take=min(out.glob("0*")), loop="true")


@pytest.mark.launch(fixture=capture_graph)
def test_capture_records_a_take_and_shutdown_closes_the_next():
    with Client() as client:
        assert client.wait(lambda: client.take["ready"] == "true", 120)
        client.call("/take/start")
        saved = Path(client.call("/take/stop"))
        left_open = Path(client.call("/take/start"))
    assert len(read_bag(saved / "bag", "/joint_states")["/joint_states"]) > 50
    yield
    assert json.loads((left_open / "take.json").read_text())["status"] == "complete"


@pytest.mark.launch(fixture=replay_graph)
def test_replay_publishes_that_take_and_a_clock():
    with Client() as client:
        states, clock = listen(client, topics.JOINT_STATES), listen(client, topics.CLOCK)
        assert client.wait(lambda: states and clock, 30)
        assert client.ros.count_publishers("/arm/command") == 0
