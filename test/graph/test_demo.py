"""What the demo's take holds, read with other people's readers."""

import json
import shutil

import av
import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from mcap.reader import make_reader
from rosbags.image import message_to_cvimage
from support import list_takes, positions, read_bag, robostage, stamp_s
from transforms3d.quaternions import quat2mat

from robostage.bench.sync import errors_s
from robostage.control.safety import SafetyFilter
from robostage.control.wishes import Wish
from robostage.sync.take import load_alignment
from robostage.takes.take import Take
from robostage.twin.sensor import latency_s
from robostage.twin.world import World

CAMERAS = ["front", "side", "wrist"]


@pytest.fixture(scope="module")
def bag(demo_take):
    return {topic: [message for _, message in rows] for topic, rows in read_bag(demo_take / "bag").items()}


def rate_hz(messages):
    return (len(messages) - 1) / (stamp_s(messages[-1]) - stamp_s(messages[0]))


def test_the_take_is_listed_as_a_clean_success(demo_take):
    (take,) = list_takes(demo_take.parent)
    assert (take["status"], take["label"], take["movies"], take["verdict_complete"]) == (
        "complete",
        "success",
        12,
        True,
    )
    of_a_busy_machine = {"gap", "silent", "stalled"}
    assert {finding["kind"] for finding in take["findings"]} <= of_a_busy_machine
    assert cv2.imread(str(demo_take / "derived/contact_sheet.png")).std() > 20


def test_an_exports_actions_do_the_task_again_through_the_safety_filter(demo_take, tmp_path, lab):
    result = robostage("export", demo_take, "--format", "lerobot", "--out", tmp_path / "set", "--camera", "wrist")
    assert result.returncode == 0, result.stderr
    data, world, safety, now_s = pq.read_table(tmp_path / "set/data").to_pydict(), World(lab, 7), SafetyFilter(lab), 0.0
    safety.resume(0.0)
    errors_rad = []
    for row, (state, action) in enumerate(zip(data["observation.state"], data["action"], strict=True)):
        errors_rad.append(np.abs(world.arm_state().position - state)[:6].max())
        safety.on_joints(now_s, world.arm_state().position)
        safety.on_wish(now_s, "policy", Wish(0.0, lab.robot.joint_names, [0.0], [np.array(action)]))
        while now_s < (row + 1) / 30:
            world.target = np.asarray(safety.step(now_s))
            world.advance(0.004)
            now_s += 0.004
    assert world.succeeded
    assert np.median(errors_rad) < 0.02
    assert np.mean(data["idle"]) < 0.5


def test_take_json_says_what_was_recorded_and_with_what(demo_take):
    record = json.loads((demo_take / "take.json").read_text())
    assert (record["format_version"], record["operator"], record["label"]) == (1, "scripted hand", "success")
    assert "basket" in record["task"]
    assert record["rig"]["fence"]["min"] == [-0.35, -0.55, 0.0]
    assert len(record["calibration"]["cameras"]) == 15


def test_streams_run_at_their_rates(bag):
    for topic in [
        "/joint_states",
        "/arm/command",
        "/arm/acceleration",
        "/arm/tool_pose",
        "/command/teleop",
        "/teleop/pose",
    ]:
        assert rate_hz(bag[topic]) >= 100, topic
    for camera in CAMERAS:
        for stream in ["color/image_raw/compressed", "color/camera_info", "depth/image_raw", "depth/camera_info"]:
            assert rate_hz(bag[f"/cameras/{camera}/{stream}"]) >= 29


def test_the_bag_holds_nothing_of_the_twins_true_state(bag):
    assert not [topic for topic in bag if "twin" in topic or topic.startswith("/controller")]


def test_mcap_reads_it_and_the_qos_is_kept(demo_take, bag):
    with (demo_take / "bag/bag_0.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert sum(1 for _ in reader.iter_messages()) == sum(map(len, bag.values()))
        qos = {
            c.topic: yaml.safe_load(c.metadata["offered_qos_profiles"]) for c in reader.get_summary().channels.values()
        }
    assert qos["/tf_static"][0]["durability"] == qos["/robot_description"][0]["durability"] == "transient_local"
    assert qos["/joint_states"][0]["durability"] == "volatile"


def test_position_velocity_acceleration_and_commands_tell_one_story(bag):
    states = bag["/joint_states"]
    times, q = np.array([stamp_s(s) for s in states]), np.array([s.position for s in states])
    velocity = np.array([state.velocity for state in states])
    assert np.abs(np.gradient(q, times, axis=0) - velocity)[:, :6].mean() < 0.05 * np.abs(velocity[:, :6]).mean()
    accelerations = {round(stamp_s(m), 4): m.points[0].accelerations for m in bag["/arm/acceleration"]}
    for index in range(10, len(states) - 10, 50):
        assert np.allclose(accelerations[round(times[index], 4)], (velocity[index] - velocity[index - 1]) / 0.008)
    assert abs(states[0].effort[1]) > 3
    commands = bag["/arm/command"]
    for joint in range(6):
        commanded = np.interp(times, [stamp_s(c) for c in commands], positions(commands)[:, joint])
        assert np.abs(commanded - q[:, joint]).max() < 0.08
    assert positions(commands)[:, 6].min() < 0.03 < 0.038 < q[:, 6].min()  # the block stops the fingers


def test_tf_leads_to_the_tool_pose(bag):
    def matrix(position, q):
        return np.block([[quat2mat([q.w, q.x, q.y, q.z]), np.c_[[position.x, position.y, position.z]]], [0, 0, 0, 1]])

    tf = bag["/tf"][len(bag["/tf"]) // 2]
    edges = {edge.child_frame_id: edge for edge in [*tf.transforms, *bag["/tf_static"][0].transforms]}
    frame, base_from_tool = "link_tcp", np.eye(4)
    while frame != "link_base":
        base_from_tool = matrix(edges[frame].transform.translation, edges[frame].transform.rotation) @ base_from_tool
        frame = edges[frame].header.frame_id
    tool = min(bag["/arm/tool_pose"], key=lambda pose: abs(stamp_s(pose) - stamp_s(tf.transforms[0]))).pose
    assert np.allclose(base_from_tool, matrix(tool.position, tool.orientation), atol=0.005)
    assert edges["wrist_optical_frame"].header.frame_id == "link6"


def test_red_stays_red_and_depth_is_in_millimetres(bag):
    closed = min(bag["/joint_states"], key=lambda state: state.position[-1])
    colour, depth = (
        min(bag[f"/cameras/wrist/{stream}"], key=lambda image: abs(stamp_s(image) - stamp_s(closed)))
        for stream in ("color/image_raw/compressed", "depth/image_raw")
    )
    rgb, depth_mm = message_to_cvimage(colour, "rgb8").astype(int), message_to_cvimage(depth)
    red = rgb[..., 0] > 4 * rgb[..., 1:].max(axis=2) + 20
    assert stamp_s(colour) == stamp_s(depth)
    assert (depth_mm.dtype, red.mean() > 0.02) == (np.uint16, True)
    assert 100 < np.median(depth_mm[red]) < 150


def test_every_camera_saw_the_flash_when_it_truly_came(demo_take, bag, lab):
    truth = json.loads((demo_take / "twin/000.json").read_text())
    on_s, true_s = truth["light_edges"][0][0], [time_s for time_s, _ in truth["light_edges"]]
    assert len(true_s) == 14
    for camera in lab.rig.live_cameras:
        events = [event for event in bag["/sync/events"] if event.header.frame_id == camera.name][:12]
        assert [event.source for event in events] == ["on", "off"] * 6  # the take may close before the last are told
        seen_s = [stamp_s(event) - truth["origin_ns"] / 1e9 - latency_s(camera) for event in events]
        assert seen_s == pytest.approx(true_s[:12], abs=0.025)
    assert len(truth["cameras"]) == 12
    for name, timing in truth["cameras"].items():
        with av.open(str(demo_take / "video" / name / "000.mp4")) as movie:
            levels = np.array([frame.to_ndarray(format="gray").mean() for frame in movie.decode(video=0)])
        first_lit = np.argmax(levels > (levels[0] + levels.max()) / 2)
        assert timing["first_frame_s"] + first_lit * timing["frame_period_s"] == pytest.approx(on_s + 0.017, abs=0.03)
        assert len(levels) / 30 > stamp_s(bag["/joint_states"][-1]) - stamp_s(bag["/joint_states"][0]) - 0.7


def test_sync_puts_the_take_on_the_robots_clock(demo_take, lab, tmp_path):
    take = Take(shutil.copytree(demo_take, tmp_path / demo_take.name))
    result = robostage("sync", take.path, "--audio")
    assert result.returncode == 0, result.stderr
    alignment = load_alignment(take)
    errors = errors_s(take, alignment)
    assert errors.std(axis=0).max() < 0.0005
    assert np.abs(errors).max() < 0.003
    assert [camera.latency_s for camera in alignment.live_cameras] == pytest.approx(
        [latency_s(camera) for camera in lab.rig.live_cameras], abs=0.003
    )
    assert max(abs(video.audio_light_on_s - video.light_on_s) for video in alignment.videos) < 0.0015
    assert "the arm's motion" in result.stdout
    assert (take.path / "derived/sync.png").exists()
