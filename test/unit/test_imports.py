"""Foreign bags, written by rosbags' own writer, and action cameras' cards."""

import json
import shutil

import av
import cv2
import numpy as np
import pytest
import yaml
from board_support import write_video
from rosbags.rosbag2 import StoragePlugin, Writer
from support import list_takes, robostage, shared

from robostage.bench.mock_takes import Film, joints_at, light_of, mock_take, read_marks
from robostage.dataset.episode import Episode
from robostage.messages import images, motion
from robostage.messages import types as msg

START_NS, NAMES, SIZE = 1_700_000_000 * 10**9, ["Shoulder", "elbow", "finger"], (168, 96)


def raw(header, pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), [(0, 0), (0, padding)], constant_values=255)
    return msg.Image(header, *pixels.shape[:2], encoding, 0, rows.shape[1], rows.ravel())


ENCODINGS = {
    "/a/color/image_raw": lambda header, rgb: raw(header, rgb, "rgb8", padding=8),
    "/b/image_raw": lambda header, rgb: raw(header, rgb[..., ::-1].copy(), "bgr8"),
    "/c/image_raw": lambda header, rgb: raw(header, rgb[..., 1].copy(), "mono8", padding=3),
    "/d/image_raw/compressed": images.jpeg_image,
    "/e/image_raw/compressed": lambda header, rgb: msg.CompressedImage(
        header, "png", cv2.imencode(".png", rgb[..., ::-1])[1]
    ),
}


def write_bag(
    path,
    storage=StoragePlugin.MCAP,
    from_s=0.0,
    to_s=2.0,
    light=(),
    cameras=ENCODINGS,
    change=lambda messages: messages,
):
    messages = []
    for time_s in np.arange(from_s, to_s - 1e-6, 0.01):
        stamp_ns, (now, soon) = START_NS + round(1e9 * time_s), joints_at(np.array([time_s, time_s + 0.05]))[:, :3]
        messages.append((stamp_ns, "/joint_states", motion.joint_state(stamp_ns, NAMES[1::-1], now[1::-1].copy())))
        messages.append((stamp_ns, "/joint_states", motion.joint_state(stamp_ns, NAMES[2:], now[2:].copy())))
        messages.append((stamp_ns, "/controller/joint_trajectory", motion.joint_point(0, NAMES, soon.copy())))
    times_s = np.arange(from_s, to_s - 1e-6, 1 / 30)
    for time_s, rgb in zip(times_s, Film("foreign", SIZE, list(light)).frames(times_s), strict=True):
        header = msg.header(stamp_ns := START_NS + round(1e9 * time_s))
        messages += [(stamp_ns + 10**7, topic, encode(header, rgb)) for topic, encode in cameras.items()]
        depth = raw(header, np.full(SIZE[::-1], 1.234, np.float32), "32FC1", padding=4)
        messages.append((stamp_ns + 10**7, "/a/aligned_depth_to_color/image_raw", depth))
    messages = list(change(messages))
    with Writer(path, version=9, storage_plugin=storage) as bag:
        kinds = {topic: message.__msgtype__ for _, topic, message in messages}
        connections = {
            topic: bag.add_connection(topic, kind, typestore=msg.typestore()) for topic, kind in kinds.items()
        }
        for time_ns, topic, message in sorted(messages, key=lambda each: each[0]):
            bag.write(connections[topic], time_ns, msg.serialise(message))
    return path


def imported(*arguments):
    result = robostage("import", *arguments, "--json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def join_as_split(first, second):
    """As `ros2 bag record --max-bag-duration` leaves one."""
    a, b = (
        yaml.safe_load((each / "metadata.yaml").read_text())["rosbag2_bagfile_information"] for each in (first, second)
    )
    shutil.move(second / b["relative_file_paths"][0], first)
    a |= {key: a[key] + b[key] for key in ("relative_file_paths", "files", "message_count")}
    a["duration"]["nanoseconds"] += b["duration"]["nanoseconds"] + 10**7
    for own, other in zip(a["topics_with_message_count"], b["topics_with_message_count"], strict=True):
        own["message_count"] += other["message_count"]
    (first / "metadata.yaml").write_text(yaml.safe_dump({"rosbag2_bagfile_information": a}))
    shutil.rmtree(second)


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
def test_a_split_bag_becomes_a_take_with_every_encoding_right(tmp_path, storage):
    join_as_split(write_bag(tmp_path / "bags/one", storage, 0, 1), write_bag(tmp_path / "two", storage, 1, 2))
    (tmp_path / "map.yaml").write_text("joints: {finger: gripper, Shoulder: joint1, elbow: joint2}")
    arguments = tmp_path / "bags", "--out", tmp_path / "takes", "--map", tmp_path / "map.yaml", "--task", "=é"
    episode = Episode(imported(*arguments)["imported"][0]["take"])
    assert (episode.cameras, episode.joint_names, episode.summary["verdict"]) == (
        list("abcde"),
        ["gripper", "joint1", "joint2"],
        "good",
    )
    assert episode.times_s[-1] > 1.85
    assert np.allclose(episode.position, joints_at(episode.times_s)[:, [2, 0, 1]], atol=0.007)
    assert np.allclose(episode.action, joints_at(episode.times_s + 0.05 + 1 / 30)[:, [2, 0, 1]], atol=0.007)
    for camera in episode.cameras:
        rgb, offset_s = episode.frame(camera, 40)
        assert read_marks(rgb)[0] == pytest.approx(episode.times_s[40] + offset_s, abs=0.002)
        assert offset_s <= 0
        assert np.abs(rgb[-5, 5].astype(int) - (20 if camera == "c" else (150, 20, 20))).max() < 12
    assert (episode.depth("a", 5).pixels == 1234).all()
    assert imported(*arguments)["imported"][0]["already"]
    assert [take["task"] for take in list_takes(tmp_path / "takes")] == ["=é"]


def test_loose_videos_join_their_bag_by_a_flash_or_as_told_or_else_are_dropped(tmp_path):
    light = [(0.8, True), (1.5, False)]
    bag = write_bag(tmp_path / "bag", to_s=4, light=light, cameras=dict(list(ENCODINGS.items())[:1]))
    for name, seen in ("lit", light), ("told", []):
        Film(name, SIZE, seen).write(tmp_path / f"{name}.mp4", 0.3, 4.2)
    write_video(tmp_path / "unlit.mp4", [np.full(SIZE[::-1], 100, np.uint8)] * 20)
    take = imported(bag, tmp_path / "lit.mp4", tmp_path / "unlit.mp4", "--out", tmp_path / "takes")["imported"][0][
        "take"
    ]
    imported(tmp_path / "told.mp4", "--out", take, "--start-s", 0.3)
    episode = Episode(take)
    assert (episode.cameras, list(episode.dropped_cameras), episode.times_s[0] > 1.5) == (
        ["a", "lit", "told"],
        ["unlit"],
        True,
    )
    for camera in episode.cameras:
        rgb, offset_s = episode.frame(camera, 20)
        assert read_marks(rgb)[0] == pytest.approx(episode.times_s[20] + offset_s, abs=0.02)


def test_late_and_silent_streams_neither_show_the_future_nor_hide_a_gap_and_a_shadow_is_no_flash(tmp_path):
    def change(messages):
        for time_ns, topic, message in messages:
            time_s, is_finger = (time_ns - START_NS) / 1e9, getattr(message, "name", None) == ["finger"]
            is_silent = topic == "/joint_states" and not is_finger and 3 < time_s < 3.5
            if not is_silent and (time_s > 1 or "trajectory" not in topic):
                yield time_ns + is_finger * 200_000_000, topic, message

    bag = write_bag(
        tmp_path / "bag", to_s=4, light=[(2, True)], cameras=dict(list(ENCODINGS.items())[:1]), change=change
    )
    episode = Episode(imported(bag, "--out", tmp_path / "takes")["imported"][0]["take"])
    times_s, arm = episode.times_s + episode.summary["start_ns"] / 1e9 - START_NS / 1e9, episode.position[:, :2]
    assert (times_s[0] < 1.1, times_s[-1] > 3.8) == (True, True)
    assert np.allclose(arm[~episode.flawed], joints_at(times_s)[~episode.flawed, 1::-1], atol=0.007)
    assert episode.flawed[(times_s < 1) | (abs(times_s - 3.25) < 0.24)].all()
    assert not episode.flawed[(times_s > 1.05) & (abs(times_s - 3.25) > 0.3)].any()
    (tmp_path / "map.yaml").write_text("command: none")
    assert "by another map" in imported(bag, "--out", tmp_path / "takes", "--map", tmp_path / "map.yaml")["problems"][0]


@pytest.mark.parametrize(("suffix", "degrees"), [(".mkv", 0), (".mts", 0), (".mov", 90), (".mp4", 180)])
def test_other_containers_attach_and_a_turned_camera_is_stood_upright(tmp_path, suffix, degrees):
    take = mock_take(tmp_path / "takes", movies=0)
    film, times_s = (
        Film("card", SIZE, light_of(take.path.name, take.record().duration_s, 3.5), readout_s=0),
        np.arange(270) / 30,
    )
    for name in "a", "b":
        with av.open(str(tmp_path / f"{name}{suffix}"), "w", "mpegts" if suffix == ".mts" else None) as video:
            stream = video.add_stream("libx264", rate=30, options={"g": "15", "crf": "18"})
            stream.cctx.width, stream.cctx.height = SIZE[:: -1 if degrees == 90 else 1]
            if degrees:
                stream.set_display_rotation(degrees)
            for rgb in film.frames(times_s + 0.001 * (name == "b")):
                video.mux(
                    stream.encode(av.VideoFrame.from_ndarray(np.rot90(rgb, -degrees // 90).copy(), format="rgb24"))
                )
            video.mux(stream.encode())
    assert imported(tmp_path / f"a{suffix}", "--out", take.path)["attached"]
    assert (
        "so this is another's"
        in imported(tmp_path / f"b{suffix}", "--out", take.path, "--camera", "a")["unmatched"][0]["problem"]
    )
    rgb, offset_s = (episode := Episode(take.path)).frame("a", 5)
    assert read_marks(rgb)[0] - 3.5 == pytest.approx(episode.times_s[5] + offset_s, abs=0.017)


def test_a_bad_bag_or_map_is_named_and_leaves_nothing(tmp_path):
    (tmp_path / "map.yaml").write_text("command: /nowhere")
    found = imported(write_bag(tmp_path / "bag", to_s=0.2), "--out", tmp_path / "takes", "--map", tmp_path / "map.yaml")
    assert "map.yaml:1: command: the bag has no JointTrajectory or JointState" in found["problems"][0]
    assert "no JointState topic" in imported(shared("data/rosbag2"), "--out", tmp_path / "takes")["problems"][1]
    assert not [path for path in (tmp_path / "takes").iterdir() if path.is_dir()]


def test_one_long_recording_in_chapters_is_cut_across_its_takes(tmp_path):
    takes = [mock_take(tmp_path / "takes", seconds, movies=0) for seconds in (1.0, 1.7, 1.3)]
    starts_s = {takes[0]: 1.0, takes[2]: 8.3}
    light = [edge for take, s in starts_s.items() for edge in light_of(take.path.name, take.record().duration_s, s)]
    film, card = (
        Film("gopro", SIZE, [*light, *light_of("a take of another lab", 9.0, 15.0)[:8]]),
        tmp_path / "Left GoPro/DCIM/100GOPRO",
    )
    ends_s = np.array([0, 280, 400, 540]) * 1001 / 30000 - 1e-6  # the first is in the middle of a train
    for number in range(3):
        film.write(card / f"GX0{number + 1}0042.MP4", ends_s[number] + 1e-6, ends_s[number + 1])
    Film("gopro", SIZE, []).write(card / "GX010043.MP4", 0, 1)
    found = imported(tmp_path / "Left GoPro", "--out", tmp_path / "takes")
    assert [(each["take"], each["camera"]) for each in found["attached"]] == [
        (str(take.path), "Left_GoPro") for take in starts_s
    ]
    assert [each["problem"] for each in found["unmatched"]] == [
        "its flash at 15.6 s is no take's",
        "it shows no take's flash",
    ]
    for take, start_s in starts_s.items():
        episode = Episode(take.path)
        assert (episode.summary["verdict"], len(episode.audio("Left_GoPro", 3))) == ("good", 1600)
        for row in 0, -1:
            rgb, offset_s = episode.frame("Left_GoPro", row)
            assert read_marks(rgb)[0] - start_s == pytest.approx(episode.times_s[row] + offset_s, abs=0.004)
    assert all(each["already"] for each in imported(tmp_path / "Left GoPro", "--out", tmp_path / "takes")["attached"])
