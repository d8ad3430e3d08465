"""Running a policy: matching observations, blending chunks, fitting a rig, and trials on the twin."""

import csv
import json
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
from scipy.stats import binomtest
from support import read_bag, robostage, share_dir, sim_rig, write_rig

from robostage.bench.mock_takes import mock_take, read_marks
from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.messages import images
from robostage.messages import types as msg
from robostage.policy.blind_trials import BlindTrials
from robostage.policy.card import View, cameras_for
from robostage.policy.observations import Observations
from robostage.policy.pilot import Pilot
from robostage.policy.runtime import Policy
from robostage.policy.tally import tally
from robostage.rig.loader import load_lab
from robostage.twin import novel_views, trials

SHIPPED = share_dir() / "params/policies/pick_place.onnx"


@pytest.fixture(scope="module")
def card():
    return Policy("pick_place").card.model_copy(update={"encoder": "fixed"})


def test_a_running_policy_sees_what_an_episodes_row_holds(card, tmp_path):
    take = mock_take(tmp_path, 1.5, live=2, movies=0)
    episode, start_s = Episode(take.path), take.record().start_ns / 1e9
    views = [View(name=name, calibration=None, latency_s=episode.latency_s(name)) for name in episode.cameras]
    observations, topics = (
        Observations(card.model_copy(update={"views": views}), episode.cameras),
        [f"/cameras/{c}/color/image_raw/compressed" for c in episode.cameras],
    )
    bag, checked = read_bag(take.bag, "/joint_states", *topics), 0
    for _, topic, message in sorted(
        ((t, topic, m) for topic, rows in bag.items() for t, m in rows), key=lambda each: each[0]
    ):
        now_s = (message.header.stamp.sec - start_s) + message.header.stamp.nanosec / 1e9
        if topic == "/joint_states":
            observations.add_joints(now_s, message.position)
            continue
        observations.add_frame(topics.index(topic), now_s, lambda message=message: images.rgb_of(message))
        if 3.0 < now_s < 3.3 and (seen := observations.newest(now_s)):
            rows = Episode(take.path, from_s=seen.time_s - 1 / 30 - episode.times_s[0])
            assert seen.joints == pytest.approx(rows.position[:2], abs=1e-12)
            assert [[read_marks(f) for f in own] for own in seen.pixels()] == [
                [read_marks(rows.frame(c, r).pixels) for r in (0, 1)] for c in rows.cameras
            ]
            assert now_s - seen.time_s < 0.05
            checked += 1
    assert checked > 10


def fly(card, delay_s, chunks, silent_from_s=np.inf):
    """The first joint's wish at each tick of three seconds, or NaN where it holds."""
    pilot, coming, wishes, commanded = Pilot(card, ["a", "b", "c"]), [], [], np.zeros(7)
    for now_s in np.arange(90) / 30:
        pilot.observations.add_joints(now_s, commanded)
        for view in range(3 if now_s < silent_from_s else 2):
            pilot.observations.add_frame(view, now_s, None)
        while coming and coming[0][0] <= now_s:
            pilot.on_chunk(now_s, *coming.pop(0)[1:], commanded)
        if seen := pilot.due(now_s):
            times_s = seen.time_s + np.arange(1, card.chunk + 1) / 30
            coming.append((now_s + delay_s, seen.time_s, np.outer(chunks(times_s, len(wishes)), np.eye(7)[0])))
        wish = pilot.wish(now_s)
        commanded = commanded if wish is None else wish[1][0]
        wishes.append(np.nan if wish is None else commanded[0])
    return np.array(wishes), pilot


@pytest.mark.parametrize("delay_s", [0.02, 0.3])
def test_late_steps_are_skipped_so_the_arm_keeps_the_chunks_time(card, delay_s):
    wishes, _ = fly(card, delay_s, lambda times_s, _: 0.2 * times_s)
    assert wishes[30:] == pytest.approx(0.2 * np.arange(30, 90) / 30, abs=1e-9)
    assert wishes[np.isfinite(wishes)][0] == 0


def test_a_policy_of_single_steps_keeps_its_speed(card):
    pilot, joints, coming = Pilot(card.model_copy(update={"chunk": 1}), ["a"]), np.zeros(7), []
    for now_s in np.arange(60) / 30:
        pilot.observations.add_joints(now_s, joints)
        pilot.observations.add_frame(0, now_s - 0.05, None)
        if coming:
            pilot.on_chunk(now_s, *coming.pop(), joints)
        if seen := pilot.due(now_s):
            coming.append((seen.time_s, seen.joints[-1:] + 0.01))
        joints = wish[1][1] if (wish := pilot.wish(now_s)) else joints
    assert joints[0] == pytest.approx(0.6, abs=0.07)


def test_act_follows_the_mean_of_its_chunks(card):
    sides = iter([0.3, 0.1] * 20)
    wishes, _ = fly(
        card.model_copy(update={"head": "act"}), 0.02, lambda times_s, _: np.full(len(times_s), next(sides))
    )
    assert wishes[45:] == pytest.approx(0.2, abs=0.015)


def test_only_a_policy_that_knows_the_calibration_carries_on_without_a_camera(card):
    for encoder, spare_views in ("fixed", 1), ("keypoints", 2):
        with pytest.raises(RefusedError, match="can do without"):
            Observations(card.model_copy(update={"encoder": encoder}), ["a", "b", "c"], spare_views)
    observations = Observations(card.model_copy(update={"encoder": "keypoints"}), ["a", "b", "c"], 1)
    for now_s in np.arange(31) / 30:
        observations.add_joints(now_s, np.zeros(7))
        for view in (0, 1, 2) if now_s < 0.5 else (0, 2):
            observations.add_frame(view, now_s, lambda view=view: view)
    seen = observations.newest(1.0)
    assert (observations.problem(1.0), seen.views, seen.pixels()) == ("", [0, 2], [[0, 0], [2, 2]])
    assert "a, b, c" in observations.problem(1.3)


def test_a_policy_that_knows_the_calibration_takes_any_cameras_that_have_been_measured(card, tmp_path):
    card, (front, side, _) = (
        card.model_copy(update={"encoder": "keypoints", "links": ["link_base"]}),
        sim_rig()["cameras"],
    )
    lab = load_lab(write_rig(tmp_path, cameras=[front | {"name": "top", "position_m": [0.4, 0.1, 1.2]}, side]))
    assert [camera.name for camera in cameras_for(card, lab, lab.rig.live_cameras)] == ["top", "side"]
    with pytest.raises(RefusedError, match="2 or more different"):
        cameras_for(card, lab, lab.rig.live_cameras, ["side"])
    with pytest.raises(RefusedError, match="needs the pose of top"):
        cameras_for(card, lab, [each.model_copy(update={"driver": "webcam"}) for each in lab.rig.live_cameras])


def test_chunks_that_disagree_are_blended(card):
    sides = iter([0.1, -0.1] * 20)
    wishes, _ = fly(card, 0.02, lambda times_s, _: np.full(len(times_s), next(sides)))
    assert np.ptp(wishes[10:]) > 0.12
    assert np.abs(np.diff(wishes[10:])).max() < 0.025


@pytest.mark.parametrize(
    ("delay_s", "value", "silent_from_s", "held_from", "why"),
    [(0.8, 0.1, np.inf, 0, "late"), (0.02, np.nan, np.inf, 0, "not finite"), (0.02, 0.1, 1.0, 38, "from c")],
)
def test_an_expired_chunk_bad_actions_or_a_stale_camera_hold_the_arm(
    card, delay_s, value, silent_from_s, held_from, why
):
    wishes, pilot = fly(card, delay_s, lambda times_s, _: np.full(len(times_s), value), silent_from_s)
    assert np.isnan(wishes[held_from:]).all()
    assert np.isfinite(wishes[10 : min(held_from, 30)]).all()
    assert why in pilot.holding_because


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"size_px": [640, 480]}, None),
        ({"fov_deg": 75}, "the lens of side"),
        ({"size_px": [320, 180]}, "the lens of side"),
        ({"position_m": [0.58, -0.92, 0.55]}, "side has moved by 30 mm"),
        ({"look_at_m": [0.3, 0.0, 0.19]}, "side has moved by 0 mm and 2"),
        ({"rate_hz": 15}, "runs at 30 Hz, and side at only 15"),
        ({"name": "flank"}, "needs a live camera side"),
    ],
)
def test_a_policy_that_does_not_fit_the_rig_is_refused(card, tmp_path, change, cause):
    front, side, wrist = sim_rig()["cameras"]
    lab = load_lab(write_rig(tmp_path, cameras=[wrist, side | change, front]))
    if cause is None:
        assert [camera.name for camera in cameras_for(card, lab, lab.rig.live_cameras)] == ["front", "side", "wrist"]
    else:
        with pytest.raises(RefusedError, match=cause):
            cameras_for(card, lab, lab.rig.live_cameras)


def test_other_joints_and_other_files_are_refused(card, seven_joint_lab, tmp_path):
    with pytest.raises(RefusedError, match="joint7"):
        cameras_for(card, seven_joint_lab, seven_joint_lab.rig.live_cameras)
    (tmp_path / "cut.onnx").write_bytes(SHIPPED.read_bytes()[:100_000])
    for name, cause in ("cut.onnx", "not an ONNX model"), ("none.onnx", "there is no policy"):
        with pytest.raises(RefusedError, match=cause):
            Policy(tmp_path / name)


RED_PIXELS = {
    "rgb8": [255, 0, 0] * 2,
    "bgr8": [0, 0, 255] * 2,
    "rgba8": [255, 0, 0, 255] * 2,
    "bgra8": [0, 0, 255, 255] * 2,
    "rgb16": [255, 255, 0, 0, 0, 0] * 2,
    "bgr16": [0, 0, 0, 0, 255, 255] * 2,
    "yuv422": [90, 81, 240, 81],
    "uyvy": [90, 81, 240, 81],
    "yuv422_yuy2": [81, 90, 81, 240],
    "yuyv": [81, 90, 81, 240],
}


def red_images():
    for encoding, pair in RED_PIXELS.items():
        yield msg.Image(
            msg.header(0), 8, 8, encoding, 0, 4 * len(pair) + 4, np.array(([*pair * 4, 9, 9, 9, 9]) * 8, np.uint8)
        )
    for order in "rggb", "bggr", "grbg", "gbrg":
        mosaic = np.tile(255 * (np.array(list(order)) == "r").reshape(2, 2), (4, 4)).astype(np.uint8)
        yield msg.Image(msg.header(0), 8, 8, f"bayer_{order}8", 0, 8, mosaic.ravel())
    for encoding, pair, count in ("nv12", [90, 240], 16), ("nv21", [240, 90], 16), ("nv24", [90, 240], 64):
        yield msg.Image(msg.header(0), 8, 8, encoding, 0, 8, np.array([81] * 64 + pair * count, np.uint8))
    bgr = np.full((8, 8, 3), (0, 0, 255), np.uint8)
    for name in "jpeg", "png", "rgb8; jpeg compressed bgr8", "bgr8; jpeg compressed bgr8", "bgr8; png compressed bgr8":
        yield msg.CompressedImage(
            msg.header(0), name, cv2.imencode(".png" if "png" in name else ".jpg", bgr)[1].ravel()
        )


@pytest.mark.parametrize(
    "image", list(red_images()), ids=lambda image: getattr(image, "encoding", None) or image.format
)
def test_red_stays_red(image):
    assert images.rgb_of(image)[4, 4].tolist() == pytest.approx([255, 0, 0], abs=4)


@pytest.mark.parametrize("count", range(4))
def test_novel_views_are_far_from_every_camera_that_was_trained_on(count):
    lab = load_lab("sim4")
    trained = [View(name=name, calibration=each) for name, each in lab.calibration().cameras.items()]
    for seed in range(10):
        mounts, novel = novel_views.mounts(lab.rig.cameras, trained, count, np.random.default_rng(seed)), 0
        for mount in mounts:
            nearest_m = min(np.linalg.norm((mount - view.calibration.mount)[:3, 3]) for view in trained)
            assert nearest_m == 0 or nearest_m > 0.12
            assert np.cross(mount[:3, 2], lab.rig.dome.centre_m - mount[:3, 3]) == pytest.approx(0, abs=1e-9)
            novel += nearest_m > 0
        assert novel == count


def test_the_shipped_policy_does_its_task_without_torch_or_ros_and_is_filmed(tmp_path):
    assert SHIPPED.stat().st_size < 10e6
    code = "import sys; from robostage.cli.main import main; main(); assert not {'torch', 'rclpy'} & set(sys.modules)"
    arguments = ["evaluate", SHIPPED, "--trials", "3", "--seed", "77", "--workers", "1", "--videos", tmp_path, "--json"]
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert (found["trials"], found["success_rate"] > 0.6, sum(found["stages"].values())) == (3, True, 3)
    with av.open(str(tmp_path / "pick_place-0077.mp4")) as movie:
        assert movie.duration / 1e6 == pytest.approx(found["each"][0]["duration_s"], abs=0.3)
    refused = robostage("evaluate", SHIPPED, "--novel-views", 4)
    assert (refused.returncode, "has 3 views" in refused.stderr) == (1, True)


def test_with_300_ms_of_delay_the_arm_is_as_smooth_and_with_800_it_holds():
    prompt, late, too_late = (
        trials.run(trials.Trial(str(SHIPPED), "sim", "pick_place", 5, delay_s=s)) for s in (0, 0.3, 0.8)
    )
    assert (late.held_s < 0.6, late.peak_acceleration_rad_s2 < 2 * prompt.peak_acceleration_rad_s2) == (True, True)
    assert (too_late.stage, too_late.peak_acceleration_rad_s2) == ("miss", 0)


@pytest.mark.parametrize(("successes", "count"), [(0, 15), (7, 15), (15, 15), (46, 50)])
def test_intervals_are_wilsons(successes, count):
    expected = binomtest(successes, count).proportion_ci(method="wilson")
    assert tally(["place"] * successes + ["grasp"] * (count - successes))["interval"] == pytest.approx(
        list(expected), abs=1e-4
    )


def test_blind_trials_give_each_policy_each_scene_carry_on_and_keep_names_as_text(tmp_path):
    paths, order = [tmp_path / f"{name}.onnx" for name in ("=1+1", "a_b&c%", "plain")], []
    for path in paths:
        path.write_text(path.name)
    for _ in range(36):
        session = BlindTrials(tmp_path / "out", paths, rounds=12)
        order.append((session.scene_path.name, paths.index(session.policy)))
        session.score("place" if session.policy == paths[1] else "miss", "take")
    assert sorted(order) == [(f"start-{number:03}.png", policy) for number in range(1, 13) for policy in range(3)]
    assert len({policy for _, policy in order[::3]}) > 1
    session.write_results()
    rows = list(csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines()))
    assert [(row["policy"], row["success rate"]) for row in rows] == [
        ("'=1+1", "0.00"),
        ("a_b&c%", "1.00"),
        ("plain", "0.00"),
    ]
    assert r"a\_b\&c\% & 12 & 0 & 0 & 12 & 1.00" in (tmp_path / "out/results.tex").read_text()
    with pytest.raises(RefusedError, match="other policies"):
        BlindTrials(tmp_path / "out", paths[:2], rounds=12)
