"""Loose videos, against clips whose flash has a known time."""

import json
from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from support import robostage, shared

from robostage.media.video import write_h264
from robostage.sync import qr, trains
from robostage.sync.clocks import Shutter
from robostage.sync.gaussian import System
from robostage.sync.loose import align_videos
from robostage.twin.clips import Clip, read_footage, varied_clip, write_clip

SCENE = [cv2.resize(np.random.default_rng(0).uniform(70, 230, (12, 20)), (192, 108)).astype(np.uint8)]
PERIOD_S = 1001 / 30000
ON_S = 30 * PERIOD_S + 0.004
PULSE = Clip(pulses_s=((ON_S, ON_S + 3),))


def answer(tmp_path, clip, footage=SCENE, told=True):
    shutter = Shutter(clip.readout_s, clip.exposure_s) if told else Shutter()
    return align_videos([write_clip(tmp_path / "clip", clip, footage)], shutter).videos[0]


@pytest.mark.parametrize(
    ("changes", "within_ms"),
    [
        ({}, 0.2),
        ({"rate_hz": 25, "suffix": ".mov", "full_range": True}, 0.2),
        ({"rate_hz": 60, "readout_s": 0.014, "encoder": "libx265"}, 0.4),
        ({"rate_hz": 30, "encoder": "libvpx-vp9", "suffix": ".mkv", "first_pts_s": 41.3}, 0.7),
        ({"first_pts_s": 7.7, "group_s": 10}, 0.2),
        ({"jitter": 0.3, "dropped": 0.1}, 0.3),
        ({"turns": 1}, 0.2),
        ({"turns": 2, "tagged_deg": 90}, 0.2),
        ({"readout_s": 0.0, "exposure_s": 0.016}, 0.7),
        ({"gamma": 1.0}, 0.2),
        ({"flicker": 0.15}, 1.0),
        ({"ramp_s": 0.25}, 8.0),
        ({"ramp_s": 0.07}, 3.0),
        ({"ramp_s": 0.04}, 2.0),
        ({"suffix": ".mts", "first_pts_s": 1.4}, 0.2),
        ({"ambient": 0.012}, 1.5),
        ({"ambient": 0.8, "gain": 12}, 2.5),
        ({"recovery_s": 0.25}, 0.7),
        ({"walker_at_s": 0.9, "walker_light": 0.9}, 0.4),
    ],
    ids=str,
)
def test_the_rise_is_timed_within_its_uncertainty(tmp_path, changes, within_ms):
    video = answer(tmp_path, clip := replace(PULSE, **changes))
    assert video.keyframe in clip.keyframes()
    assert abs(video.light_on_s - ON_S) < min(within_ms / 1000, video.uncertainty_s)
    assert video.uncertainty_s < 10 * within_ms / 1000


def test_an_edge_between_frames_and_an_unknown_readout_both_show_in_the_uncertainty(tmp_path):
    on_s = 30.4 * PERIOD_S
    missed = answer(tmp_path, replace(PULSE, pulses_s=((on_s, on_s + 3),), readout_s=0.008, exposure_s=0.002))
    assert (missed.in_blind_gap, missed.keyframe) == (True, 31)
    assert missed.light_on_s == pytest.approx(30.5 * PERIOD_S, abs=0.001)
    assert 1 < missed.uncertainty_s / ((PERIOD_S - 0.01) / 2) < 1.5  # of half the gap
    untold = answer(tmp_path, PULSE, told=False)
    assert abs(untold.light_on_s - ON_S) < untold.uncertainty_s
    assert untold.uncertainty_s > 2 * answer(tmp_path, PULSE).uncertainty_s


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pulses_s": (), "walker_at_s": 2.0, "flicker": 0.2, "readout_s": 0.0}, "it shows no flash"),
        ({"pulses_s": ((-1.0, 2.0),), "recovery_s": 0.3}, "it shows no flash"),  # only its going off
        ({"pulses_s": (), "flicker": 0.3, "readout_s": 0.0, "rate_hz": 24.75}, "it shows no flash"),
        ({"pulses_s": (), "flicker": 0.3, "readout_s": 0.0, "rate_hz": 25.1}, "it shows no flash"),
        ({"pulses_s": ((1.0, 4.0), (4.6, 7.6)), "duration_s": 8}, "2 separate flashes"),
        ({"pulses_s": ((1.0, 4.0), (6.0, 9.0)), "duration_s": 7}, "2 separate flashes"),
        ({"ambient": 0.0002, "gain": 1.0}, "lens may be covered"),
        ({"pulses_s": ((1.0, 4.0), (6.0, 9.0)), "duration_s": 10}, "2 separate flashes, at 1.0, 6.0 s"),
    ],
    ids=str,
)
def test_what_cannot_be_told_is_named(tmp_path, changes, words):
    video = answer(tmp_path, replace(PULSE, **changes))
    assert (video.light_on_s, video.uncertainty_s) == (None, None)
    assert words in video.problem


@pytest.mark.parametrize("pulses_s", [((1.0, 1.5), (4.0, 7.0)), ((4.0, 4.4),), ((4.0, 99.0),)], ids=str)
def test_the_usual_pulse_is_chosen_and_a_hand_may_make_any_other(tmp_path, pulses_s):
    assert answer(tmp_path, replace(PULSE, pulses_s=pulses_s, duration_s=8)).light_on_s == pytest.approx(4, abs=0.005)


def test_automatic_exposure_that_answers_a_passer_by_is_no_flash(tmp_path):
    frames, gain = [], 1.0
    for number in range(120):
        scene = SCENE[0] * 0.6
        scene[:, max(6 * number - 330, 0) : max(6 * number - 250, 0)] = 10
        frames.append(np.dstack([np.clip(scene * gain, 0, 255).astype(np.uint8)] * 3))
        gain *= (SCENE[0].mean() * 0.6 / frames[-1].mean()) ** 0.2
    write_h264(tmp_path / "a.mp4", frames, (192, 108), Fraction(30))
    assert align_videos([tmp_path / "a.mp4"], Shutter()).videos[0].problem == "it shows no flash"


def test_real_footage_shows_no_flash_and_hides_none(tmp_path):
    paths = [shared("data/hand/human_hand_video.mp4"), *sorted(shared("data/charuco_4cam").rglob("*.mp4"))[:2]]
    assert [video.problem for video in align_videos(paths[1:], Shutter()).videos] == ["it shows no flash"] * 2
    for number, path in enumerate(paths):
        footage = read_footage(path, (192, 108), most=60)
        for seed in range(4 * number, 4 * number + 4):
            assert answer(tmp_path, clip := varied_clip(seed), footage).keyframe in clip.keyframes()


def test_cameras_that_saw_one_train_measure_each_others_shutters(tmp_path):
    edges_s = (
        0.9 + np.cumsum([0, *trains.train_s("a take", False)]) + np.random.default_rng(0).uniform(-0.005, 0.005, 8)
    )
    cameras = [(30000 / 1001, 0.022), (25, 0.03), (60, 0.012), (30, 0.0), (30, 0.018)]
    clips = [
        Clip(tuple(map(tuple, edges_s.reshape(-1, 2) - 0.117 * n)), 2.8, rate_hz, readout_s, seed=n)
        for n, (rate_hz, readout_s) in enumerate(cameras)
    ]
    other = Clip(tuple(map(tuple, 0.9 + np.cumsum([0, *trains.train_s("another", False)]).reshape(-1, 2))), 2.8)
    paths = [write_clip(tmp_path / f"c{n}", clip, SCENE) for n, clip in enumerate([other, *clips])]
    stranger, *videos = align_videos(paths, Shutter()).videos
    assert (stranger.start_s, stranger.light_on_s) == (None, pytest.approx(0.9, abs=0.005))
    assert "another take" in stranger.note
    for video, clip in zip(videos, clips, strict=True):
        assert abs(video.light_on_s - clip.pulses_s[0][0]) < video.uncertainty_s < (0.001 if clip.readout_s else 0.006)
        assert video.readout_s in (None, pytest.approx(clip.readout_s, abs=0.003))
    assert videos[0].readout_s


def test_the_solver_gives_an_interval_its_middle_and_its_spread():
    system = System()
    free, tied = system.unknown(3.0, 100.0), system.unknown(0.0, 100.0)
    system.at_least({free: 1}, 10.0, 0.01)
    system.at_least({free: -1}, -16.0, 0.01)
    system.equal({tied: 1, free: -1}, 5.0, 0.5)
    system.solve()
    assert system.mean == pytest.approx([13, 18], abs=0.05)
    assert system.deviation({free: 1}) == pytest.approx(6 / 12**0.5, rel=0.2)
    assert system.deviation({tied: 1, free: -1}) == pytest.approx(0.5, rel=0.01)


def test_the_command_answers_what_it_can_and_writes_aligned_views(tmp_path):
    folder = tmp_path / "clips"
    folder.mkdir()
    write_clip(folder / "a: $x^$", PULSE, SCENE)
    write_clip(
        folder / "b", replace(PULSE, pulses_s=((0.514, 3.514),), rate_hz=25, tagged_deg=90, suffix=".mkv"), SCENE
    )
    for suffix in ".mp4", ".mkv":
        whole = write_clip(tmp_path / "whole", replace(PULSE, suffix=suffix), SCENE).read_bytes()
        (folder / f"cut_{suffix[1:]}{suffix}").write_bytes(whole[: len(whole) * 7 // 10])
    (folder / "empty.MOV").touch()
    outputs = "--plot", tmp_path / "p.png", "--copies", tmp_path / "copies", "--mosaic", tmp_path / "all.mp4"
    result = robostage(
        "sync", folder, tmp_path / "none.mp4", "--readout-ms", 22, "--exposure-ms", 5, "--json", *outputs
    )
    assert (result.returncode, result.stderr) == (1, "robostage sync: 4 of 6 videos could not be aligned\n")
    first, second, *broken = json.loads(result.stdout)["videos"]
    assert (first["light_on_s"], second["light_on_s"]) == pytest.approx((ON_S, 0.514), abs=0.001)
    for video, words in zip(broken, ["truncated", "truncated", "empty", "no such file"], strict=True):
        assert words in video["problem"]
        assert video["light_on_s"] is None

    shapes, first_lit = [], []
    for path in [*sorted((tmp_path / "copies").iterdir()), tmp_path / "all.mp4"]:
        with av.open(f"file:{path}") as copy:
            greys = np.array([frame.to_ndarray(format="gray") for frame in copy.decode(video=0)])
        levels = greys.mean(axis=(1, 2))
        shapes.append(greys.shape)
        first_lit.append(np.argmax(levels > (levels[0] + levels.max()) / 2))
    assert (shapes[0][1:], shapes[1][1:], len({shape[0] for shape in shapes})) == ((108, 192), (192, 108), 1)
    assert np.abs(np.subtract(first_lit, 0.514 / PERIOD_S)).max() < 1.1
    assert cv2.imread(str(tmp_path / "p.png")).std() > 10
    assert "written over" in robostage("sync", folder / "a: $x^$.mp4", "--copies", folder).stderr


def test_the_qr_counter_is_read_back_from_a_camera_that_saw_it_for_a_moment(tmp_path):
    qr.write_counter(tmp_path / "counter.mp4", frames=90)
    with av.open(str(tmp_path / "counter.mp4")) as counter:
        assert counter.streams.video[0].average_rate == 30
        codes = [cv2.resize(frame.to_ndarray(format="gray"), (100, 100)) for frame in counter.decode(video=0)]
    paths = []
    for name, began_s, shown_s in (
        ("a", 0.0, 0.8),
        ("b", 0.37, 1.9),
    ):  # the counter starts at 0.5 s, and the light at 1.6
        frames = []
        for time_s in began_s + np.arange(85) * PERIOD_S:
            grey = cv2.resize(SCENE[0], (320, 180)) // (1 if time_s > 1.6 else 2)
            if shown_s < time_s < shown_s + 0.7:
                grey[40:140, 60:160] = codes[int((time_s - 0.5) * 30)]
            frames.append(np.dstack([grey] * 3))
        write_h264(tmp_path / f"{name}.mp4", frames, (320, 180), Fraction(30000, 1001))
        paths.append(tmp_path / f"{name}.mp4")
    result = robostage("sync", *paths, "--qr", "--json", "--plot", tmp_path / "figure.png")
    videos = json.loads(result.stdout)["videos"]
    assert [video["qr_start_s"] for video in videos] == pytest.approx([0.5, 0.13], abs=1 / 58)
    assert [video["light_on_s"] for video in videos] == pytest.approx([1.6, 1.23], abs=1 / 58)
