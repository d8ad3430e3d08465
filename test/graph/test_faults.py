import contextlib
import glob
import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import list_takes, listen, pause, positions, read_bag, stamp_s, survivors, write_rig

from robostage.bench.operator import node_process
from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.health import Level, health_by_node
from robostage.messages.topics import NEWEST, Topic
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import private_graph, wait_for_movies


def start_moving(client):
    """Returns the joint states, once the arm is moving briskly."""
    states = listen(client, topics.JOINT_STATES)
    client.call("/controller/demonstrate")
    assert client.wait(lambda: states and np.abs(states[-1].velocity[:6]).max() > 0.4, 10)
    return states


def demonstration_succeeds(client):
    hand = Status(client, topics.CONTROLLER_STATUS)
    return client.wait(lambda: hand["demonstrations"] == "1", 40) and hand["succeeded"] == "true"


def kinds(take):
    return {finding["kind"] for finding in take["findings"]}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_launcher_brakes_the_arm_closes_the_take_and_leaves_nothing(capture, tmp_path, how):
    graph = capture()
    path = Path(graph.client.call("/take/start"))
    nodes = psutil.Process(graph.process.pid).children(recursive=True)
    start_moving(graph.client)
    graph.process.send_signal(how)
    assert graph.process.wait(15) == (0 if how == signal.SIGINT else -how)
    assert survivors(nodes) == []
    assert json.loads((path / "take.json").read_text())["status"] == "complete"
    bag = read_bag(path / "bag", "/arm/command", "/joint_states")
    commands = positions([command for _, command in bag["/arm/command"]])
    steps = np.abs(np.diff(commands[:, :6], axis=0)).max(axis=1)
    assert steps[-1] == 0
    assert steps[np.flatnonzero(steps)[-1]] < steps.max() / 2  # it slowed down, and was not cut off
    assert np.abs(bag["/joint_states"][-1][1].velocity[:6]).max() < 0.02
    assert "Traceback" not in graph.log


def test_a_take_waits_for_a_late_best_effort_publisher(capture, tmp_path):
    graph = capture(
        write_rig(tmp_path, live=0, dslrs=0, light="none", recording={"extra_topics": ["/note"]}), ready=False
    )
    client, note = graph.client, Topic("/note", msg.String, NEWEST)
    recorder = Status(client, topics.RECORDER_STATUS)
    assert client.wait(lambda: recorder["missing"] == "/note", 60)
    outlets, start_s = [], time.monotonic()

    def speak():
        if time.monotonic() - start_s > 2:
            outlets.append(outlets[0] if outlets else client.publisher(note))
            outlets[0].send(msg.String("here"))

    speaking = client.every(0.1, speak)
    path = Path(client.call("/take/start"))
    assert time.monotonic() - start_s > 2
    pause(client, 2.0)
    speaking.cancel()
    assert client.wait(lambda: "silent: /note" in client.take.health.message, 3)
    client.call("/take/stop")
    assert read_bag(path / "bag", "/note")["/note"][0][1].data == "here"


def test_too_little_disk_refuses_the_take(capture, tmp_path):
    graph = capture(write_rig(tmp_path, live=0, dslrs=0, recording={"reserve_gb": 1e6}), teleop="none")
    with pytest.raises(RefusedError, match="too little disk"):
        graph.client.call("/take/start")
    assert list_takes(tmp_path / "takes") == []


def test_after_sigkill_saved_takes_are_whole_and_the_open_one_is_recovered(capture, tmp_path):
    graph = capture()
    graph.client.call("/take/start")
    saved = Path(graph.client.call("/take/stop"))
    saved_bytes = (saved / "bag/bag_0.mcap").read_bytes()
    cut_short = Path(graph.client.call("/take/start"))
    start_moving(graph.client)
    recorder, launcher = node_process(graph, "recorder"), psutil.Process(graph.process.pid)
    everyone = [recorder, launcher, *launcher.children(recursive=True)]
    killed_s = time.time()
    for process in everyone:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    assert survivors(everyone) == []
    assert [take["status"] for take in list_takes(tmp_path / "takes")] == ["complete", "recovered"]
    assert (saved / "bag/bag_0.mcap").read_bytes() == saved_bytes
    bag = read_bag(cut_short / "bag")
    for topic in ("/joint_states", "/arm/command", "/cameras/front/depth/image_raw"):
        assert killed_s - stamp_s(bag[topic][-1][1]) < 0.5

    graph = capture()
    dslrs = Status(graph.client, topics.DSLR_STATUS)
    assert graph.client.wait(lambda: dslrs.age_s < 1, 5)
    for take in (saved, cut_short):
        wait_for_movies(graph.client, dslrs, take.name)
    assert [take["movies"] for take in list_takes(tmp_path / "takes")] == [2, 2]
    assert Path(graph.client.call("/take/start")).name.startswith("000003")


def test_a_take_whose_movies_cannot_be_drawn_holds_up_no_other(capture, demo_take, tmp_path):
    broken = tmp_path / "takes" / demo_take.name
    shutil.copytree(demo_take, broken, ignore=shutil.ignore_patterns("*.developed", "*.states", "video"))
    client = capture().client
    dslrs = Status(client, topics.DSLR_STATUS)
    client.call("/take/start")
    wait_for_movies(client, dslrs, Path(client.call("/take/stop")).name)
    assert [take["movies"] for take in list_takes(tmp_path / "takes")] == [0, 2]
    assert dslrs["failed"] == broken.name


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_disk_that_fills_ends_the_take_and_leaves_the_arm_in_control(small_disk, capture, tmp_path):
    graph = capture(write_rig(tmp_path, recording={"reserve_gb": 0.01}), out=small_disk)
    client = graph.client
    path = Path(client.call("/take/start"))
    start_moving(client)
    with (small_disk / "filler").open("wb", buffering=0) as filler:

        def take_every_free_byte():
            with contextlib.suppress(OSError):
                while filler.write(bytes(1 << 20)):
                    pass

        assert client.wait(lambda: take_every_free_byte() or client.take["state"] == "idle", 10)
    assert client.wait(lambda: "disk" in client.take.health.message, 5)
    assert json.loads((path / "take.json").read_text())["status"] in ("complete", "recovered")
    assert len(read_bag(path / "bag", "/joint_states")["/joint_states"]) > 100
    assert demonstration_succeeds(client)
    with pytest.raises(RefusedError, match="too little disk"):
        client.call("/take/start")
    (small_disk / "filler").unlink()
    client.call("/take/start")


def test_a_step_of_the_clock_is_recorded_and_fools_no_watchdog(capture, tmp_path):
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")  # noqa: PTH207
    if not libraries:
        pytest.skip("libfaketime is not installed")
    offset = tmp_path / "offset"

    def set_clock(offset_s):
        offset.with_suffix(".new").write_text(f"{offset_s:+}\n")
        offset.with_suffix(".new").replace(offset)

    set_clock(0)
    faked = {"LD_PRELOAD": libraries[0], "FAKETIME_TIMESTAMP_FILE": os.fspath(offset), "FAKETIME_NO_CACHE": "1"}
    faked |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0", "NO_FAKE_STAT": "1"}
    # Set by a launch file, to spare the launcher itself: libfaketime breaks Python's time.sleep.
    actions = [{"set_env": {"name": name, "value": value}} for name, value in faked.items()]
    actions.append({"include": {"file": "$(find-pkg-share robostage)/launch/capture.launch.yaml"}})
    (tmp_path / "faked.yaml").write_text(json.dumps({"launch": actions}))
    # A light rig, since each reading of the clock now opens a file.
    client = capture(write_rig(tmp_path, 1, 0, rate_hz=15), launch=str(tmp_path / "faked.yaml")).client
    path = Path(client.call("/take/start"))
    start_moving(client)
    set_clock(-3600)
    pause(client, 1.5)
    set_clock(+3600)
    assert demonstration_succeeds(client)
    client.call("/take/stop")
    record = json.loads((path / "take.json").read_text())
    assert [step["step_s"] for step in record["clock_steps"]] == pytest.approx([-3600, 7200], abs=0.01)
    assert kinds(record) == {"clock_step"}
    assert 5 < record["duration_s"] < 60
    for messages in read_bag(path / "bag", "/arm/command", "/joint_states").values():
        assert np.diff([time_ns for time_ns, _ in messages]).max() < 0.3e9
        assert np.ptp([stamp_s(message) for _, message in messages]) > 7000


class TestOneGraphThroughSeveralFaults:
    @pytest.fixture(scope="class")
    @classmethod
    def graph(cls, tmp_path_factory):
        out = tmp_path_factory.mktemp("faults")
        with private_graph(
            "capture", {"rig": write_rig(out), "out": out, "repeat": "false", "console": "false"}
        ) as graph:
            graph.wait_until_ready()
            graph.out = out
            yield graph
            print(graph.log)

    def test_a_silent_stream_is_reported_within_a_second(self, graph):
        client, camera = graph.client, node_process(graph, "twin_camera")
        reports = listen(client, topics.DIAGNOSTICS)
        client.call("/take/start")
        camera.suspend()
        silenced_s = time.time()
        try:
            assert client.wait(lambda: client.take.health.level == Level.ERROR, 5)
        finally:
            camera.resume()
        assert "/cameras/front/" in client.take.health.message
        first = next(r for r in reports if "silent" in getattr(health_by_node(r).get("recorder"), "message", ""))
        assert 0 < stamp_s(first) - silenced_s < 1
        assert client.wait(lambda: client.take.health.level == Level.OK, 5)
        client.call("/take/stop")
        assert "silent" in kinds(list_takes(graph.out)[-1])

    def test_each_stalled_node_leaves_its_mark_on_the_take(self, graph):
        graph.client.call("/take/start")
        for name in ("teleop", "dslr_array", "flash_detector", "recorder"):
            process = node_process(graph, name)
            process.suspend()
            pause(graph.client, 2.5 if name == "dslr_array" else 1.0)
            process.resume()
            pause(graph.client, 0.5)
        graph.client.call("/take/stop")
        messages = " ".join(finding["message"] for finding in list_takes(graph.out)[-1]["findings"])
        for words in ("/teleop/status", "/dslr_array/status", "/flash_detector/status", "the recorder stalled"):
            assert words in messages

    def test_a_write_that_fails_ends_the_take_with_what_it_had(self, graph):
        path = Path(graph.client.call("/take/start"))
        limit = (path / "bag/bag_0.mcap").stat().st_size + 300_000
        recorder = node_process(graph, "recorder")
        recorder.rlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        assert graph.client.wait(lambda: "refused a write" in graph.client.take.health.message, 20)
        assert recorder.is_running()
        recorder.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert graph.client.wait(lambda: graph.client.take["state"] == "idle", 5)
        assert list_takes(graph.out)[-1]["status"] == "recovered"
        assert len(read_bag(path / "bag", "/joint_states")["/joint_states"]) > 100

    def test_killed_nodes_come_back(self, graph):
        client, safety = graph.client, Status(graph.client, topics.SAFETY_STATUS)
        client.set_parameters("director", task="first", operator="A")
        path = client.call("/take/start")
        node_process(graph, "director").kill()
        pause(client, 1.5)
        assert client.wait(lambda: client.take.age_s < 0.2 and client.take["state"] == "recording", 20)
        assert client.call("/take/stop") == path

        client.call("/take/start")
        client.set_parameters("director", task="second")
        pause(client, 0.6)
        node_process(graph, "recorder").kill()
        assert client.wait(lambda: client.take["state"] == "idle" and client.take["ready"] == "true", 30)
        takes = [(take["status"], take["task"], take["operator"]) for take in list_takes(graph.out)[-2:]]
        assert takes == [("complete", "first", "A"), ("recovered", "second", "A")]

        states = start_moving(client)
        node_process(graph, "safety_filter").kill()
        assert client.wait(lambda: safety["state"] == "stopped", 20)
        held = states[-1].position
        pause(client, 1.0)
        assert np.allclose(states[-1].position, held, atol=1e-3)
        client.call("/take/start")
