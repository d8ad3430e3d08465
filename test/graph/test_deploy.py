"""The shipped policy in one running graph: unasked rollouts, a takeover, a stale camera, and blinded trials."""

import csv
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from support import list_takes, listen, pause, share_dir, write_rig

from robostage.bench.operator import node_process
from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.learning.settings import Settings
from robostage.learning.syllabus import gather
from robostage.messages import images, motion, topics
from robostage.messages.health import Health, diagnostics
from robostage.messages.motion import Jog
from robostage.nodes import twin_link
from robostage.nodes.twin_session import private_graph
from robostage.policy.runtime import Policy
from robostage.takes.catalogue import Selection
from robostage.takes.take import Take

SHIPPED = share_dir() / "params/policies/pick_place.onnx"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    out = tmp_path_factory.mktemp("rollouts")
    with private_graph(
        "deploy", {"rig": write_rig(out, live=3, dslrs=0, light="none"), "out": out, "console": "false"}
    ) as graph:
        graph.out, graph.policy, graph.safety = (
            out,
            *map(graph.client.status, (topics.POLICY_STATUS, topics.SAFETY_STATUS)),
        )
        graph.wait_until_ready()
        yield graph
        print(graph.log)


def follows(graph, source):
    return graph.client.wait(lambda: graph.safety["source"] == source, 10)


def test_the_policy_does_the_task_unasked_on_the_twin_until_someone_stops_it(graph):
    client, referee, wishes = (
        graph.client,
        graph.client.status(twin_link.REFEREE_STATUS),
        listen(graph.client, topics.WISHES["policy"]),
    )
    assert client.wait(lambda: referee["successes"] not in ("", "0"), 60)
    stamps_s = [each.header.stamp.sec + each.header.stamp.nanosec / 1e9 for each in wishes]
    assert (np.median(np.diff(stamps_s)), graph.policy["device"]) == (pytest.approx(1 / 30, abs=0.002), "cpu")
    assert follows(graph, "program")
    assert follows(graph, "policy")
    client.call("/safety/stop")
    assert client.wait(lambda: (referee["repeats"], graph.policy["running"]) == ("false", "false"), 5)
    client.call("/safety/resume")
    assert not client.wait(lambda: graph.safety["source"], 0.7)


def test_a_takeover_is_marked_in_the_rollout_and_is_what_a_failed_one_teaches(graph):
    client, jogs = graph.client, graph.client.publisher(topics.JOG)
    take = Take(graph.out / client.call("/take/start"))
    assert follows(graph, "policy")
    pause(client, 0.5)
    driving = client.every(0.03, lambda: jogs.send(motion.jog_joy(time.time_ns(), "test", Jog(shift=(0, 0, 0.5)))))
    assert follows(graph, "teleop")
    pause(client, 1.0)
    driving.cancel()
    assert follows(graph, "")
    assert not client.wait(lambda: graph.safety["source"], 0.6)
    client.call("/safety/resume")
    assert follows(graph, "policy")
    pause(client, 0.5)
    client.set_parameters("director", label="failure")
    client.call("/take/stop")
    assert follows(graph, "")
    episode, shipped = Episode(take.path), Policy(SHIPPED)
    assert (take.record().operator, [take.record().task]) == (f"policy {shipped.digest}", shipped.card.tasks)
    by_hand = episode.source == "teleop"
    assert [
        each for each, before in zip(episode.source, ["", *episode.source], strict=False) if each and each != before
    ] == ["policy", "teleop", "policy"]
    (takeover,) = (each for each in episode.findings if each.kind == "takeover")
    assert [takeover.at_s, takeover.until_s] == pytest.approx(episode.times_s[by_hand][[0, -1]], abs=0.04)
    ((lesson, _, rows),) = gather(
        [graph.out], Selection(), Settings(chunk=8, size=32).completed(), None
    ).training.lessons
    assert len(rows) > 10
    assert not lesson.by_policy[rows].any()


def test_a_stale_camera_holds_the_arm_and_a_policy_that_does_not_fit_is_refused(graph, tmp_path):
    client, camera = graph.client, node_process(graph, "twin_camera")
    client.call("/policy/start")
    assert follows(graph, "policy")
    camera.suspend()
    try:
        assert client.wait(
            lambda: "nothing recent has come from" in graph.policy.health.message and not graph.safety["source"], 2
        )
        jogs = client.publisher(topics.JOG)
        driving = client.every(0.03, lambda: jogs.send(motion.jog_joy(time.time_ns(), "test", Jog(shift=(0, 0, 0.2)))))
        assert follows(graph, "teleop")
        driving.cancel()
    finally:
        camera.resume()
    assert follows(graph, "")
    assert not client.wait(lambda: graph.safety["source"], 0.7)  # a takeover during a hold lasts too
    client.call("/safety/resume")
    assert follows(graph, "policy")
    node = node_process(graph, "policy")
    node.suspend()
    pause(client, 0.9)
    node.resume()
    assert client.wait(lambda: graph.policy.health.message == "stopped: its node stalled", 3)
    model = onnx.load(SHIPPED)
    model.metadata_props[0].value = model.metadata_props[0].value.replace('"rate_hz":30.0', '"rate_hz":60.0')
    onnx.save(model, tmp_path / "fast.onnx")
    with pytest.raises(RefusedError, match=r"doesn't fit the rig .* runs at 60 Hz"):
        client.set_parameters("policy", policy=str(tmp_path / "fast.onnx"))


def test_blinded_trials_home_the_arm_overlay_the_start_and_write_the_table(graph, tmp_path, lab):
    client, paths = graph.client, [shutil.copy(SHIPPED, tmp_path / f"{name}.onnx") for name in ("alpha", "beta")]
    overlays, states = (
        listen(client, topics.CameraTopics("start_scene").jpeg),
        listen(client, topics.JOINT_STATES, topics.NEWEST._replace(depth=1)),
    )
    command = [sys.executable, "-m", "robostage", "trials", *paths, "--out", tmp_path / "trials", "--rounds", "1"]
    said = []
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=os.environ | {"ROS_DOMAIN_ID": str(client.domain)}, **pipes) as run:

        def answer(question, text="", once=lambda: True):
            while question not in (line := run.stderr.readline()):
                assert line, said
                said.append(line)
            pause(client, 0.2)
            assert client.wait(once, 5)
            print(text, file=run.stdin)

        def is_ready():
            return states[-1].position == pytest.approx([*lab.rig.arm.home_rad, 0.085], abs=0.01)

        for question, is_shown, score in (
            ("new start scene", is_ready, "S"),
            ("Put the objects back", lambda: overlays and is_ready(), "g"),
        ):
            answer(question, once=is_shown)
            answer("is driving", once=lambda: not is_ready())
            answer("Was that", "skip")
            answer("Was that", score)
        assert run.wait(20) == 0
    assert not any(name in line for line in said for name in ("alpha", "beta"))
    assert images.rgb_of(overlays[-1]).shape == (120, 160, 3)
    rows = list(csv.DictReader((tmp_path / "trials/results.csv").read_text().splitlines()))
    assert sorted((row["place"], row["grasp"]) for row in rows) == [("0", "1"), ("1", "0")]
    takes = list_takes(graph.out)[-2:]
    assert [(take["label"], take["operator"]) for take in takes] == [
        ("success", "blind trial"),
        ("failure", "blind trial"),
    ]
    assert "alpha" in (tmp_path / "trials/results.tex").read_text()


def test_a_camera_that_was_knocked_stops_the_policy(graph):
    client, verdicts = graph.client, graph.client.publisher(topics.VERDICT)
    client.call("/take/start")
    assert follows(graph, "policy")
    assert client.wait(lambda: graph.policy["running"] == "true" and verdicts.listeners, 5)
    (inspector := node_process(graph, "inspector")).suspend()  # its own verdicts would undo these

    def is_stopped_by(displaced, within_s):
        verdict = Health("", values={"displaced_cameras": displaced})
        telling = client.every(0.1, lambda: verdicts.send(diagnostics(time.time_ns(), "inspector", verdict)))
        client.wait(lambda: "has moved" in graph.policy.health.message, within_s)
        telling.cancel()
        return "has moved" in graph.policy.health.message

    try:
        assert not is_stopped_by("dslr01", 0.7)
        assert is_stopped_by("dslr01 side", 5)
        assert graph.policy["running"] == "false"
        with pytest.raises(RefusedError, match="side has moved"):
            client.call("/policy/start")
    finally:
        inspector.resume()
    client.call("/take/stop")
