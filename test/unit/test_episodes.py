"""Episodes and LeRobot exports, by the times and take numbers that are drawn into the frames."""

import json
import os
import pickle
import shutil
import subprocess

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from support import ROOT, robostage

from robostage.bench.mock_takes import CLICK_S, OPENING_S, joints_at, mock_take, read_marks
from robostage.dataset.episode import SOUND_RATE_HZ, Episode
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.rig.frames import world_from_link

TASKS = ['=Put the "café" cup ```down', "Fold"]


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    """1, 3 and 6 are left to export. The third's live camera gave 22 frames a second."""
    folder = tmp_path_factory.mktemp("episodes") / "takes"
    texts = {"operator": "Operator Seven", "task": TASKS[0]}
    made = [
        mock_take(folder, 2.0, 3, 1, **texts),
        mock_take(folder, movies=0),
        mock_take(folder, 1.5, 3, 1, defect="live_slow", task=TASKS[1]),
    ]
    made += [
        mock_take(folder, movies=0, label="Failure"),
        mock_take(folder, movies=0),
        mock_take(folder, 1.2, 3, 1, **texts),
    ]
    shutil.rmtree(made[1].path)
    made[4].relabel(discarded=True)
    return folder


@pytest.mark.parametrize("rate_hz", [30, 7.5, 100])
def test_each_row_has_the_newest_of_everything_and_nothing_later(takes, rate_hz):
    episode = Episode(next(takes.glob("000003*")), rate_hz)
    assert 1.7 < episode.times_s[0] < OPENING_S + 0.1
    assert episode.times_s[-1] < OPENING_S + 1.5 + 0.1
    sampled_s = 0.004 + (episode.times_s - 0.004 + 1e-9) // 0.008 * 0.008
    assert np.allclose(episode.position, joints_at(sampled_s, 3))
    assert np.allclose([episode.torque, episode.acceleration], [2 * episode.position, -episode.position])
    assert np.allclose(episode.velocity, (joints_at(sampled_s + 1e-5, 3) - episode.position) / 1e-5, atol=1e-3)
    assert np.allclose(episode.action, joints_at(episode.times_s + 1 / rate_hz + 0.016, 3), atol=0.003)
    for row in np.random.default_rng(0).permutation(len(episode))[:25]:
        for camera, period_s in ("front", 2 / 30), ("dslr00", 1.001 / 30):
            rgb, offset_s = episode.frame(camera, row)
            assert read_marks(rgb) == (pytest.approx(episode.times_s[row] + offset_s, abs=0.003), 3)
            assert -period_s - 0.001 < offset_s <= 0
            assert np.abs(rgb[-5, 5].astype(int) - (150, 20, 20)).max() < 12  # red, and under no flash
        depth_mm, offset_s = episode.depth("front", row)
        assert depth_mm[0, 0] == pytest.approx(1000 * (episode.times_s[row] + offset_s), abs=2)


def test_sound_a_wrist_cameras_pose_and_a_pickled_copy_keep_to_the_same_clock(takes, lab):
    episode = Episode(next(takes.glob("000001*")))
    row = int(np.searchsorted(episode.times_s, CLICK_S + 0.1))
    sound = episode.audio("dslr00", row, 0.5)
    assert episode.times_s[row] - (len(sound) - np.argmax(abs(sound) > 0.3)) / SOUND_RATE_HZ == pytest.approx(
        CLICK_S, abs=0.025
    )
    exposed_s = read_marks(episode.frame("wrist", row).pixels)[0]
    joints = dict(zip(lab.robot.joint_names, joints_at(np.array([exposed_s]), 1)[0], strict=True))
    true = world_from_link(lab.robot, "link6", joints) @ lab.rig.cameras[2].link_from_camera
    assert np.allclose(episode.world_from_camera("wrist")[row], true, atol=0.002)
    tool = world_from_link(lab.robot, "link_tcp", dict(zip(lab.robot.joint_names, episode.position[row], strict=True)))
    assert np.allclose(
        poses.pose(episode.tool_pose[row, :3], poses.rotation_from_wxyz(np.roll(episode.tool_pose[row, 3:], 1))), tool
    )
    assert np.array_equal(
        pickle.loads(pickle.dumps(episode))[row]["frames"]["dslr00"].pixels, episode.frame("dslr00", row).pixels
    )
    with pytest.raises(RefusedError, match="no usable camera 'top': its cameras are front"):
        episode.frame("top", 0)


def frames_of(path):
    with av.open(str(path)) as video:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]


def export(takes, out, *options):
    return robostage("export", takes, "--format", "lerobot", "--out", out, *options)


@pytest.fixture(scope="module")
def exported(takes):
    result = export(takes, takes.parent / "set", "--json")
    assert result.returncode == 0, result.stderr
    assert sorted(json.loads(result.stdout)["left_out"].values()) == ["discarded", "labelled as a failure"]
    return takes.parent / "set"


def test_each_exported_frame_is_its_rows_and_each_row_is_its_takes(exported):
    info, data = json.loads((exported / "meta/info.json").read_text()), pq.read_table(exported / "data").to_pydict()
    episodes = pq.read_table(exported / "meta/episodes").to_pylist()
    abouts = [json.loads(line) for line in (exported / "meta/takes.jsonl").read_text().splitlines()]
    assert set(data) == {name for name, feature in info["features"].items() if feature["dtype"] != "video"}
    assert (data["index"], info["total_episodes"]) == (list(range(info["total_frames"])), 3)
    assert pq.read_table(exported / "meta/tasks.parquet")["task"].to_pylist() == TASKS
    for camera in "front", "dslr00":
        frames = frames_of(exported / f"videos/observation.images.{camera}/chunk-000/file-000.mp4")
        assert [time_s for time_s, _ in frames] == pytest.approx(np.arange(info["total_frames"]) / 30, abs=1e-5)
        for index, (number, row, about) in enumerate(zip((1, 3, 6), episodes, abouts, strict=True)):
            first = round(30 * row[f"videos/observation.images.{camera}/from_timestamp"])
            for step, own in enumerate(range(row["dataset_from_index"], row["dataset_to_index"])):
                time_s, rgb = about["start_s"] + data["timestamp"][own], frames[first + step][1]
                assert read_marks(rgb) == (pytest.approx(time_s + data[f"offset_s.{camera}"][own], abs=0.003), number)
                assert np.abs(rgb[-5, 5].astype(int) - (150, 20, 20)).max() < 14
                assert np.allclose(data["observation.state"][own], joints_at(np.array([time_s]), number)[0], atol=0.006)
                assert (data["episode_index"][own], TASKS[data["task_index"][own]]) == (index, row["tasks"][0])


def test_statistics_are_true_and_a_joint_that_never_moves_still_normalises(exported):
    stats = json.loads((exported / "meta/stats.json").read_text())
    state, own = np.array(pq.read_table(exported / "data")["observation.state"].to_pylist()), stats["observation.state"]
    moving = [0, 1, 2, 3, 5, 6]
    assert np.allclose(
        np.array([own["mean"], own["std"], own["q99"]])[:, moving],
        [state.mean(0)[moving], state.std(0)[moving], np.quantile(state, 0.99, axis=0)[moving]],
    )
    assert (np.ptp(state[:, 4]), own["std"][4] > 0, own["max"][4] > own["min"][4], own["q99"][4] > own["q01"][4]) == (
        0,
        True,
        True,
        True,
    )
    rgb = np.array([rgb for _, rgb in frames_of(next(exported.glob("videos/*front/*/*.mp4")))]) / 255
    assert np.allclose(np.ravel(stats["observation.images.front"]["mean"]), rgb.mean(axis=(0, 1, 2)), atol=0.01)
    assert np.allclose(np.ravel(stats["observation.images.front"]["std"]), rgb.std(axis=(0, 1, 2)), atol=0.01)


def test_names_paths_and_sound_are_left_out_unless_asked_for(takes, exported, tmp_path):
    everything = b"".join(path.read_bytes() for path in exported.rglob("*") if path.is_file())
    assert not [
        secret for secret in (b"Operator Seven", os.fsencode(takes), b"address", b"mp4a") if secret in everything
    ]
    assert f"````text\n{TASKS[0]}\nFold\n````" in (exported / "README.md").read_text()
    options = (
        "--operators",
        "--audio",
        "--task",
        "café",
        "--camera",
        "DSLR*",
        "--size",
        64,
        48,
        "--undistort",
        "--codec",
        "av1",
        "--to-s",
        0.5,
    )
    assert export(takes, tmp_path / "set", *options).returncode == 0
    about = json.loads((tmp_path / "set/meta/takes.jsonl").read_text().splitlines()[1])
    assert (about["operator"], about["calibration"]["cameras"]["dslr00"]["size"]) == ("Operator Seven", [64, 48])
    assert [rgb.shape for _, rgb in frames_of(*tmp_path.glob("set/videos/*/*/*.mp4"))] == [(48, 64, 3)] * 30
    assert len(list(tmp_path.glob("set/audio/dslr00/*.wav"))) == 2


def test_a_damaged_frame_marks_its_rows_and_a_take_that_cannot_be_read_stops_no_other(tmp_path):
    take, other = mock_take(tmp_path / "takes", 2.0, live=0), mock_take(tmp_path / "takes", live=0)
    other.record_path.write_text("{")
    with av.open(str(movie := take.movies("dslr00")[0])) as video:
        packet = next(
            packet for packet in video.demux(video=0) if packet.pts * packet.time_base > 3.1 and not packet.is_keyframe
        )
    with movie.open("r+b") as file:
        file.seek(packet.pos)
        file.write(bytes(packet.size))
    result = export(tmp_path / "takes", tmp_path / "set")
    assert (result.returncode, "are damaged" in result.stderr, "take.json is damaged" in result.stderr) == (
        0,
        True,
        True,
    )
    data, start_s = pq.read_table(tmp_path / "set/data").to_pydict(), Episode(take.path).times_s[0]
    assert 0 < sum(data["flawed"]) < 20
    for row, (_, rgb) in enumerate(frames_of(*tmp_path.glob("set/videos/*/*/*.mp4"))):
        assert read_marks(rgb)[0] == pytest.approx(start_s + row / 30 + data["offset_s.dslr00"][row], abs=0.015)


def test_an_export_is_whole_or_absent_and_replaces_only_its_own(tmp_path):
    good, misfiled = (mock_take(tmp_path / "takes", defect=defect) for defect in ("", "movie_misfiled"))
    result, out = export(tmp_path / "takes", tmp_path / "set"), tmp_path / "set"
    assert "dropped dslr00, which 1 of 2 takes lack" in result.stderr
    assert "dslr00" not in (out / "meta/info.json").read_text() + (out / "meta/takes.jsonl").read_text()
    assert f"left out {misfiled.path}" in export(tmp_path / "takes", out, "--camera", "dslr00").stderr
    before, data = sorted(tmp_path.rglob("*")), (movie := good.movies("dslr00")[0]).read_bytes()
    movie.write_bytes(data[: len(data) // 2] + bytes(len(data) // 4) + data[len(data) // 2 + len(data) // 4 :])
    assert "can't be decoded" in export(good.path, out).stderr
    assert sorted(tmp_path.rglob("*")) == before
    (out / "README.md").write_text("my own words")
    assert "README.md, which no export wrote or which has changed" in export(misfiled.path, out).stderr


@pytest.mark.skipif("LEROBOT_PYTHON" not in os.environ, reason="LEROBOT_PYTHON names no environment with LeRobot")
@pytest.mark.timeout(1200)
def test_real_lerobot_returns_the_first_and_last_frame_of_200_episodes(tmp_path):
    for number in range(200):
        mock_take(tmp_path / "takes", 0.5 + number % 7, task=TASKS[number % 2])
    assert export(tmp_path / "takes", tmp_path / "set").returncode == 0
    plain = {
        k: v
        for k, v in os.environ.items()
        if k not in ("LD_LIBRARY_PATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE", "PYTHONPATH")
    }
    command = [
        os.environ["LEROBOT_PYTHON"],
        ROOT / "test/read_with_lerobot.py",
        tmp_path / "set",
        tmp_path / "read.npz",
    ]
    subprocess.run(command, check=True, env=plain | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")})
    read = np.load(tmp_path / "read.npz")
    for index, path in enumerate(sorted((tmp_path / "takes").glob("0*"))):
        episode = Episode(path)
        for end, row in enumerate((0, -1)):
            assert read["task"][index, end] == TASKS[index % 2]
            assert np.allclose(read["action"][index, end], episode.action[row])
            for camera in episode.cameras:
                exposed_s = episode.times_s[row] + episode.offsets_s(camera)[row]
                assert read_marks(read[camera][index, end]) == (pytest.approx(exposed_s, abs=0.005), index + 1)
