"""The real xArm and Vive nodes in the real graph, against the emulated control box and a stand-in SteamVR."""

import json
import os
import pty
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, list_takes, listen, pause, read_bag, robostage, sim_rig, write_rig

from robostage.bench import control_delays
from robostage.bench.operator import Wisher, node_process
from robostage.errors import RefusedError
from robostage.messages import motion, topics
from robostage.messages.health import NEEDS_BUTTON, health_of
from robostage.nodes.control_box import SERVO_TARGETS
from robostage.nodes.peers import Services, Status
from robostage.nodes.twin_session import Demonstrator

HOME = sim_rig()["arm"]["home_rad"]
EMULATED = {"driver": "xarm", "emulated": True, "port": 5502, "home_rad": HOME}
NAMES = [*(f"joint{n}" for n in range(1, 7)), "gripper"]
GRIP, MENU, PAD = 1 << 2, 1 << 1, 1 << 32


class Watched:
    def __init__(self, graph):
        self.graph, self.client = graph, graph.client
        self.safety, self.states = Status(graph.client, topics.SAFETY_STATUS), listen(graph.client, topics.JOINT_STATES)
        self.environment = os.environ | {"ROS_DOMAIN_ID": str(graph.client.domain)}
        assert self.client.wait(lambda: self.states and self.safety["state"], 10)

    @property
    def joints(self):
        return np.array(self.states[-1].position)

    def arm(self, *arguments):
        result = robostage("arm", *arguments, env=self.environment, stdin=subprocess.DEVNULL)
        pause(self.client, 0.3)
        return result

    def lead(self, leader, change, seconds=1.0):
        """As a leader arm does: start where the arm is, and move evenly. Returns how far the arm went."""
        start, start_s = self.joints, time.monotonic()
        while (share := (time.monotonic() - start_s) / seconds) < 1.3:
            leader.wish = start + np.multiply(change, min(share, 1))
            pause(self.client, 0.01)
        leader.wish = None
        pause(self.client, 0.2)
        return self.joints - start

    def comes_to(self, words):
        assert self.client.wait(lambda: words in self.safety.health.message, 60), self.safety.health.message


@pytest.fixture
def emulated(capture, tmp_path):
    def start(live=0, dslrs=0, controller=None, **arguments):
        return Watched(capture(write_rig(tmp_path, live, dslrs, arm=EMULATED, controller=controller), **arguments))

    return start


def test_a_whole_take_through_the_sdk(emulated):
    rig = emulated(live=1, dslrs=1)
    assert rig.safety["state"] == "stopped"
    assert rig.arm("resume").returncode == 0
    take = Demonstrator(rig.graph).record("a task")
    assert take.summary()["label"] == "success"
    bag = read_bag(take.bag, "/joint_states", "/arm/acceleration")
    assert len(bag["/joint_states"]) / take.record().duration_s > 100
    assert max(abs(point.points[0].accelerations[:6]).max() for _, point in bag["/arm/acceleration"]) > 1
    assert max(abs(state.effort[1]) for _, state in bag["/joint_states"]) > 5
    speeds_rad_s = [abs(state.velocity[:6]).max() for _, state in bag["/joint_states"]]
    assert np.percentile(speeds_rad_s, 98) < 1.2  # the emulated box makes up for a stall with a spurt


def test_a_leader_arm_drives_it_and_each_fault_leaves_it_stopped_with_its_grip(emulated):
    rig, nudge = emulated(teleop="none"), np.eye(7)[0] * 0.1
    with Wisher(rig.client, NAMES, "teleop") as leader:
        assert np.abs(rig.lead(leader, nudge)).max() < 1e-3
        rig.client.call("/safety/resume")
        path = Path(rig.client.call("/take/start"))
        assert rig.lead(leader, nudge - np.eye(7)[6] * 0.055) == pytest.approx([0.1, 0, 0, 0, 0, 0, -0.055], abs=0.003)

        def stays_stopped_then_resumes(words):
            rig.comes_to(words)
            assert np.abs(rig.lead(leader, nudge, 0.4)).max() < 1e-3
            rig.client.call("/safety/resume")
            assert rig.lead(leader, -nudge, 0.4)[0] == pytest.approx(-0.1, abs=0.005)

        rig.client.call("/control_box/press_stop")
        rig.comes_to("Emergency Stop Button")
        assert "robostage arm clear" in rig.arm("resume").stderr
        rig.client.call("/control_box/release_stop")
        with pytest.raises(RefusedError, match="C1"):
            rig.client.call("/safety/resume")
        assert rig.arm("clear").returncode == 0
        stays_stopped_then_resumes("waiting to be resumed")

        rig.client.call("/control_box/disconnect")
        stays_stopped_then_resumes("connected, and waiting")

        node_process(rig.graph, "arm").kill()
        stays_stopped_then_resumes("connected, and waiting")

        node_process(rig.graph, "safety_filter").kill()
        stays_stopped_then_resumes("stopped")

        for topic in (topics.ARM_COMMAND, topics.JOINT_STATES):
            intruder = rig.client.publisher(topic)
            rig.comes_to(f"{topic.name} has a second publisher")
            at_box, here = listen(rig.client, SERVO_TARGETS), rig.joints
            make = motion.joint_point if topic == topics.ARM_COMMAND else motion.joint_state
            for step in range(30):
                intruder.send(make(time.time_ns(), NAMES, here + np.eye(7)[0] * (0.035 + 0.001 * step)))
                pause(rig.client, 0.01)
            assert all(abs(target.position[0] - here[0]) < 0.002 for target in at_box)
            intruder.close()
            stays_stopped_then_resumes("second publisher")
    rig.client.call("/take/stop")
    bag = read_bag(path / "bag", "/safety/events", "/joint_states")
    openings_m = np.array([state.position[-1] for _, state in bag["/joint_states"]])
    assert openings_m[np.argmax(openings_m < 0.031) :].max() < 0.032
    assert [health_of(event)["kind"] for _, event in bag["/safety/events"]].count("resume") == 6


def test_each_fault_brakes_the_arm_at_the_box(capture, tmp_path):
    """How soon is the benchmark's to measure. Without braking the arm would run on to its wish, for over a second."""
    stand = control_delays.Stand(capture(write_rig(tmp_path, 0, 0, arm=EMULATED), teleop="external", ready=False))
    with stand.hand, stand.policy:
        for fault in control_delays.FAULTS:
            assert control_delays.hold_ms(stand, fault) < 400, fault


def test_moves_and_replays_wait_for_a_held_button(emulated, demo_take, tmp_path):
    rig = emulated(teleop="none")
    assert "stopped" in rig.arm("home").stderr
    rig.client.call("/safety/resume")
    assert "out of bounds" in rig.arm("move", *[0] * 6).stderr
    keyboard, terminal = pty.openpty()
    goal = np.add(HOME, [0.3, 0, 0, 0, 0, -0.2])
    command = [sys.executable, "-m", "robostage", "arm", "move", *map(str, goal)]
    with subprocess.Popen(command, stdin=terminal, env=rig.environment) as move:
        rig.comes_to(NEEDS_BUTTON)
        pause(rig.client, 0.5)
        assert rig.joints[:6] == pytest.approx(HOME, abs=1e-3)
        typing = rig.client.every(0.035, lambda: os.write(keyboard, b" "))
        assert rig.client.wait(lambda: move.poll() is not None, 20)
        typing.cancel()
    assert (move.returncode, rig.joints[:6]) == (0, pytest.approx(goal, abs=2e-3))

    arguments = [f"take:={demo_take}", "drive:=true", "start_arm:=false", f"rig:={tmp_path / 'rig.yaml'}"]
    replay = subprocess.Popen([sys.executable, "-m", "robostage", "launch", "replay", *arguments], env=rig.environment)
    hold = subprocess.Popen([sys.executable, "-m", "robostage", "arm", "hold"], stdin=terminal, env=rig.environment)
    try:
        rig.comes_to(NEEDS_BUTTON)
        pause(rig.client, 0.5)
        assert rig.joints[:6] == pytest.approx(goal, abs=2e-3)
        holding = rig.client.every(0.02, lambda: os.write(keyboard, b" "))
        assert rig.client.wait(lambda: rig.joints[-1] < 0.06, 40)  # as far as the grasp
        holding.cancel()
        rig.comes_to(NEEDS_BUTTON)
    finally:
        for process in replay, hold:
            process.terminate()
            process.wait()
    assert max(np.abs(state.velocity[:6]).max() for state in rig.states) < 0.4


def test_the_vive_runs_a_session(emulated, tmp_path):
    puppet = tmp_path / "controller.json"
    state = {"pressed": 0, "pad": (0, 0), "valid": True, "matrix": [[0, 0, -1, 0], [0, 1, 0, 1], [1, 0, 0, 0]]}

    def set_controller(**changes):
        state.update(changes)
        puppet.with_suffix(".new").write_text(json.dumps(state))
        puppet.with_suffix(".new").replace(puppet)

    def press(pressed, pad=(0, 0)):
        for each in (pressed, 0):
            set_controller(pressed=each, pad=pad)
            pause(rig.client, 0.15)

    def move(axis, distance_m, steps=60):
        start = np.array([tools[-1].pose.position.x, tools[-1].pose.position.y, tools[-1].pose.position.z])
        for _ in range(steps):
            state["matrix"][axis][3] += distance_m / steps
            set_controller()
            pause(rig.client, 0.02)
        pause(rig.client, 0.4)
        return np.array([tools[-1].pose.position.x, tools[-1].pose.position.y, tools[-1].pose.position.z]) - start

    set_controller()
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif 'vive' in sys.orig_argv:\n"
        f"    import fake_steamvr\n    fake_steamvr.install_puppet({str(puppet)!r})"
    )
    environment = {"PYTHONPATH": f"{tmp_path}:{ROOT / 'test'}"}
    rig = emulated(controller={"serial": "LHR-1234"}, teleop="vive", environment=environment)
    client, tools = rig.client, listen(rig.client, topics.TOOL_POSE)
    client.call("/safety/resume")
    pause(client, 0.3)

    set_controller(pressed=GRIP)
    assert np.abs(move(0, 0.02, 15)).max() < 1e-3  # not aligned yet
    press(0)
    press(MENU)  # pointing along the room's x
    press(PAD, (0, 1))
    assert client.wait(lambda: client.take["state"] == "recording", 10)
    set_controller(pressed=GRIP)
    pause(client, 0.1)
    assert move(0, 0.08) == pytest.approx((0.08, 0, 0), abs=0.003)
    assert not puppet.with_suffix(".buzzed").exists()
    assert move(1, -0.3, 100)[2] == pytest.approx(-0.235, abs=0.003)
    assert puppet.with_suffix(".buzzed").exists()

    set_controller(valid=False)
    pause(client, 0.25)
    set_controller(valid=True)
    assert np.abs(move(1, 0.15, 30)).max() < 1e-3

    set_controller(pressed=PAD, pad=(1, 0))
    assert client.wait(lambda: tools[-1].pose.position.z > 0.05, 10)
    set_controller(pressed=0)
    pause(client, 0.8)
    assert tools[-1].pose.position.z < 0.1
    set_controller(pressed=PAD)
    assert client.wait(lambda: np.abs(rig.joints[:6] - HOME).max() < 2e-3, 20)
    press(0)
    press(PAD, (0, -1))
    assert client.wait(lambda: client.take["state"] == "idle", 10)
    press(PAD, (-1, 0))
    assert client.wait(lambda: list_takes(tmp_path / "takes")[0]["status"] == "discarded", 10)


def test_on_the_twin_a_move_needs_no_button_and_a_stop_outlasts_an_earlier_resume(capture):
    rig = Watched(capture(teleop="none"))
    services = Services(rig.client, ["/safety/resume", "/safety/stop"])
    for _ in range(5):
        rig.client.call("/safety/stop")
        for service in ("/safety/resume", "/safety/stop"):
            request = services.trigger(service)
            assert rig.client.wait(lambda: request.done() or request.sent, 5)  # noqa: B023
            time.sleep(0.002)
        pause(rig.client, 0.4)
        assert rig.safety["state"] == "stopped"
    rig.client.call("/safety/resume")
    goal = np.add(HOME, [-0.8, 0.2, -0.2, 0, 0, 0])
    assert (rig.arm("move", *goal).stdout, rig.joints[:6]) == ("arrived\n", pytest.approx(goal, abs=2e-3))
    assert (rig.arm("home").returncode, rig.joints[:6]) == (0, pytest.approx(HOME, abs=2e-3))
