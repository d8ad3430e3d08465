"""One running capture graph, used as an operator and other ROS programs use it."""

import json
import os
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from rcl_interfaces.srv import DescribeParameters, ListParameters
from sensor_msgs.msg import JointState
from support import list_takes, listen, pause, positions, read_bag, robostage, write_rig
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robostage.messages import images, topics
from robostage.messages.health import Level, health_by_node
from robostage.messages.topics import NEWEST
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import private_graph
from robostage.nodes.wire import qos_profile

NODES = {
    *("controller", "teleop", "safety_filter", "arm", "tf_publisher", "cameras", "camera_front", "dslr_array"),
    *("floodlight", "flash_detector", "director", "inspector", "recorder", "monitor", "planner", "console"),
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("my takes é")


@pytest.fixture(scope="module")
def graph(tmp_path_factory, out):
    arguments = {"rig": write_rig(tmp_path_factory.mktemp("a rig")), "out": out, "repeat": "false", "console_port": 0}
    ways_out = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "FASTRTPS_DEFAULT_PROFILES_FILE": os.devnull}
    with private_graph("capture", arguments, **ways_out, ROS_STATIC_PEERS="127.0.0.9", ROS_LOCALHOST_ONLY="0") as graph:
        graph.wait_until_ready()
        yield graph


def on(graph, *arguments):
    return robostage(*arguments, env=os.environ | {"ROS_DOMAIN_ID": str(graph.client.domain)})


def ask(client, service_type, name, **request):
    service = client.ros.create_client(service_type, name)
    assert client.wait(service.service_is_ready, 10)
    future = service.call_async(service_type.Request(**request))
    assert client.wait(future.done, 10)
    return future.result()


def test_each_node_is_a_process_that_reports_its_health(graph):
    graph.console_link()
    reports = listen(graph.client, topics.DIAGNOSTICS)
    pause(graph.client, 2.5)
    health = {node: health for report in reports for node, health in health_by_node(report).items()}
    assert {node for node in health if health[node].level == Level.OK} == NODES
    assert len(psutil.Process(graph.process.pid).children(recursive=True)) == len(NODES) + 1  # and the light's timer
    assert [info.node_name for info in graph.client.ros.get_publishers_info_by_topic("/arm/command")] == [
        "safety_filter"
    ]


def test_every_parameter_has_a_description(graph):
    for node in NODES:
        names = ask(graph.client, ListParameters, f"/{node}/list_parameters").result.names
        names = [name for name in names if name not in ("use_sim_time", "start_type_description_service")]
        described = ask(graph.client, DescribeParameters, f"/{node}/describe_parameters", names=names).descriptors
        assert len(described) == len(names) > 0
        assert all(parameter.description for parameter in described)


def test_no_socket_is_open_beyond_loopback_whatever_the_users_dds_settings(graph):
    graph.console_link()
    nodes = psutil.Process(graph.process.pid).children(recursive=True)
    assert {socket.laddr.ip for node in nodes for socket in node.net_connections("inet")} == {"127.0.0.1"}


def test_tf_has_the_type_that_ros_tools_expect(graph):
    assert graph.client.wait(lambda: graph.client.ros.count_publishers("/tf"), 5)
    (publisher,) = graph.client.ros.get_publishers_info_by_topic("/tf")
    assert publisher.topic_type == "tf2_msgs/msg/TFMessage"
    assert str(publisher.topic_type_hash) == "RIHS01_e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087"


def test_a_dslr_gives_a_live_view_to_a_subscriber(graph):
    names = topics.CameraTopics("dslr01")
    infos = listen(graph.client, names.colour_info)
    pause(graph.client, 0.7)
    assert not infos
    frames = listen(graph.client, names.colour)
    assert graph.client.wait(lambda: len(frames) > 3 and infos, 10)
    assert images.rgb_of(frames[-1]).shape == (infos[-1].height, infos[-1].width, 3) == (90, 160, 3)
    assert frames[-1].header.frame_id == "dslr01_optical_frame"


def test_the_take_commands(graph, out):
    def take(*arguments):
        result = on(graph, "take", *arguments, "--json")
        assert result.returncode == 0, result.stderr
        row = next(row for row in list_takes(out) if row["id"] == json.loads(result.stdout)["id"])
        return row["id"][:6], row["status"], row["label"], row["task"]

    refused = on(graph, "take", "stop", "--label", "stray")
    assert (refused.returncode, "no take is being recorded" in refused.stderr) == (1, True)
    assert take("start", "--task", "12: fold", "--operator", "A") == ("000001", "recording", "", "12: fold")
    assert "still being recorded" in on(graph, "take", "start", "--task", "stray").stderr
    assert take("label", "early") == ("000001", "recording", "early", "12: fold")
    assert take("stop", "--label", "failure", "--wait") == ("000001", "complete", "failure", "12: fold")
    assert (list_takes(out)[0]["movies"], list_takes(out)[0]["verdict_complete"]) == (2, True)
    assert take("label", "success") == ("000001", "complete", "success", "12: fold")
    assert take("start") == ("000002", "recording", "", "12: fold")
    assert take("discard") == ("000002", "discarded", "", "12: fold")
    assert take("restore") == ("000002", "complete", "", "12: fold")


def test_a_take_that_is_stopped_at_once_has_every_required_topic(graph):
    path = Path(graph.client.call("/take/start"))
    graph.client.call("/take/stop")
    recorded = {topic for topic, messages in read_bag(path / "bag").items() if messages}
    assert recorded > {"/tf_static", "/robot_description", "/tf", "/joint_states", "/sync/events", "/safety/status"}


def test_a_labs_own_device_drives_the_arm_until_a_stop(graph):
    """With rclpy's own message classes, and best effort, as another program would publish."""
    client, states = graph.client, []
    client.ros.create_subscription(JointState, "/joint_states", states.append, 10)
    commands = listen(client, topics.ARM_COMMAND)
    assert client.wait(lambda: states, 5)
    path = Path(client.call("/take/start"))
    wishes = client.ros.create_publisher(JointTrajectory, "/command/policy", qos_profile(NEWEST))

    def lead(speed_rad_s):
        start, start_s = np.array(states[-1].position), time.monotonic()
        while (elapsed_s := time.monotonic() - start_s) < 1.0:
            point = JointTrajectoryPoint(positions=(start + np.eye(7)[0] * speed_rad_s * elapsed_s).tolist())
            wish = JointTrajectory(joint_names=states[-1].name, points=[point])
            wish.header.stamp = client.ros.get_clock().now().to_msg()
            wishes.publish(wish)
            pause(client, 0.02)
        pause(client, 0.3)
        return states[-1].position[0] - start[0]

    assert lead(0.2) == pytest.approx(0.2, abs=0.02)
    client.call("/safety/stop")
    assert lead(-0.2) == pytest.approx(0, abs=1e-3)
    client.call("/safety/resume")
    assert lead(-0.2) == pytest.approx(-0.2, abs=0.02)
    client.call("/take/stop")
    assert np.ptp(positions(commands)[:, 1:], axis=0).max() < 0.005
    assert len(read_bag(path / "bag", "/command/policy")["/command/policy"]) > 60


def two_nodes(folder, out):
    """Enough of a graph to show that one node's refusal ends the rest."""
    recorder = {"pkg": "robostage", "exec": "recorder_node", "param": [{"name": "out", "value": str(out)}]}
    nodes = [recorder, {"pkg": "robostage", "exec": "monitor_node"}]
    (folder / "two.yaml").write_text(json.dumps({"launch": [{"node": node} for node in nodes]}, ensure_ascii=False))
    return folder / "two.yaml"


def test_a_second_recorder_on_the_folder_is_refused(graph, out, tmp_path):
    result = robostage("launch", two_nodes(tmp_path, out))
    assert (result.returncode, "another recorder is using" in result.stderr) == (1, True)


def test_a_second_graph_on_the_domain_is_refused(graph, tmp_path):
    safety = Status(graph.client, topics.SAFETY_STATUS)
    result = on(graph, "launch", two_nodes(tmp_path, tmp_path))
    assert (result.returncode, "already running" in result.stderr) == (1, True)
    pause(graph.client, 1.2)
    assert safety["state"] == "holding"
