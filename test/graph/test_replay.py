import os
import time

import numpy as np
import pytest
from support import listen, pause, positions, read_bag, robostage, shared, stamp_s

from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.topics import Topic
from robostage.nodes.twin_session import private_graph
from robostage.rig.loader import load_lab
from robostage.twin.world import World


def aside(topic):
    return Topic("/replay" + topic.name, topic.message_type, topic.delivery)


def play_out(graph):
    graph.may_end = True
    assert graph.client.wait(lambda: graph.process.poll() is not None, 90)
    assert graph.process.returncode == 0, graph.log


@pytest.mark.parametrize("bag", ["mcap/talker", "sqlite3/talker", "sqlite3/talker/talker.db3"])
def test_another_programs_bag_plays_with_its_timing_and_a_clock(bag):
    path = shared(f"data/rosbag2/{bag}")
    recorded = read_bag(shared("data/rosbag2/mcap/talker/talker.mcap"), "/topic")["/topic"]
    with private_graph("replay", {"take": path, "rate": 3}) as graph:
        heard, clock = [], listen(graph.client, topics.CLOCK)
        graph.client.subscribe(Topic("/topic", msg.String), lambda text: heard.append((time.monotonic(), text.data)))
        play_out(graph)
    assert [text for _, text in heard] == [message.data for _, message in recorded]
    assert heard[-1][0] - heard[0][0] == pytest.approx((recorded[-1][0] - recorded[0][0]) / 3e9, abs=0.15)
    ticks_ns = np.array([msg.to_ns(tick.clock) for tick in clock])
    assert (np.diff(ticks_ns) >= 0).all()
    assert ticks_ns[[0, -1]] == pytest.approx([recorded[0][0], recorded[-1][0]], abs=0.2e9, rel=0)


def test_a_loop_starts_again():
    with private_graph("replay", {"take": shared("data/rosbag2/mcap/talker"), "rate": 20, "loop": "true"}) as graph:
        heard = listen(graph.client, Topic("/topic", msg.String))
        assert graph.client.wait(lambda: len(heard) >= 30, 30)
    assert [text.data for text in heard[:30]] == [text.data for text in heard[:10]] * 3


def test_a_take_plays_with_its_commands_aside(demo_take):
    with private_graph("replay", {"take": demo_take, "rate": 2}) as graph:
        client = graph.client
        deep = topics.Delivery(depth=10_000)  # since making the late subscriptions can hold this reader up
        states, commands = (listen(client, each, deep) for each in (topics.JOINT_STATES, aside(topics.ARM_COMMAND)))
        assert client.wait(lambda: len(states) > 100, 30)
        late_joiner, robot = listen(client, topics.TF_STATIC), listen(client, topics.ROBOT_DESCRIPTION)
        for topic in ("/arm/command", "/command/teleop", "/command/program", "/teleop/pose", "/teleop/buttons"):
            assert client.ros.count_publishers(topic) == 0
        play_out(graph)
    recorded = read_bag(demo_take / "bag", "/joint_states", "/arm/command")
    assert [stamp_s(state) for state in states] == [stamp_s(state) for _, state in recorded["/joint_states"]]
    assert (len(commands), len(late_joiner), len(robot)) == (len(recorded["/arm/command"]), 1, 1)


def test_a_replay_beside_a_running_arm_neither_moves_nor_fools_it(demo_take, capture):
    client = capture().client
    commands, replayed = listen(client, topics.ARM_COMMAND), listen(client, aside(topics.JOINT_STATES))
    states = listen(client, topics.JOINT_STATES)
    environment = os.environ | {"ROS_DOMAIN_ID": str(client.domain)}
    assert robostage("launch", "replay", f"take:={demo_take}", "rate:=4", env=environment).returncode == 0
    pause(client, 1.0)
    assert replayed
    assert np.ptp(positions(commands), axis=0).max() == 0
    assert np.ptp([state.position for state in states], axis=0).max() < 1e-3


def test_on_request_the_commands_drive_the_twin_and_do_the_task_again(demo_take):
    with private_graph("replay", {"take": demo_take, "drive": "true", "seed": 7}) as graph:
        wishes = listen(graph.client, topics.WISHES["program"])
        scenes = listen(graph.client, Topic("/twin/state", msg.JointState))
        play_out(graph)
    assert stamp_s(wishes[0]) > stamp_s(read_bag(demo_take / "bag", "/arm/command")["/arm/command"][-1][1])
    world = World(load_lab("sim"))
    world.set_state(scenes[-1].position)
    assert world.succeeded


@pytest.mark.parametrize(("argument", "cause"), [("rate:=0", "from 0.01 to 100"), ("rate:=1", "is not a take")])
def test_what_cannot_be_replayed_is_refused(tmp_path, argument, cause):
    result = robostage("launch", "replay", f"take:={tmp_path}", argument)
    assert (result.returncode, cause in result.stderr) == (1, True)


def test_a_damaged_bag_gives_a_message(demo_take, tmp_path):
    data = bytearray((demo_take / "bag/bag_0.mcap").read_bytes())
    data[50_000:300_000] = bytes(250_000)
    (tmp_path / "damaged.mcap").write_bytes(data)
    result = robostage("launch", "replay", f"take:={tmp_path / 'damaged.mcap'}")
    assert (result.returncode, "is damaged" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
