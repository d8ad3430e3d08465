"""Takes of the twin that are made with no graph, so that each can have its own light and its own mishaps."""

import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from support import write_rig

from robostage.bench.sync import errors_s
from robostage.media.video import write_h264
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.messages.bag_writer import BagWriter
from robostage.rig import pulses
from robostage.rig.frames import world_from_link, world_from_links
from robostage.rig.loader import load_lab
from robostage.sync import trains
from robostage.sync.clocks import Shutter, View, rough_edges
from robostage.sync.consensus import dissenters
from robostage.sync.edges import Edge, Reading, Sighting
from robostage.sync.take import align_take
from robostage.takes.take import ClockStep, Record, Take
from robostage.takes.timed import read_arm
from robostage.twin import dslr
from robostage.twin.history import History
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor
from robostage.twin.world import World

LATENCY_S, RELAY_S, END_S = 0.083, 0.06, 4.6


def both_trains(take_id):
    return [
        *(0.7 + np.cumsum([0, *trains.train_s(take_id, False)])),
        *(3.2 + np.cumsum([0, *trains.train_s(take_id, True)])),
    ]


def make_take(folder, number, dslrs, switched_s=None, told=topics.LIGHT_COMMANDS, sensor=False, step=None):
    """The arm stands still. `told` is the topic that says when the light switched."""
    folder.mkdir(exist_ok=True)
    lab, take = load_lab(write_rig(folder, dslrs=dslrs)), Take(folder / f"{number:06}-20270101-000000")
    take.path.mkdir()
    (camera,), names, state = lab.rig.live_cameras, lab.robot.joint_names, World(lab).state()
    cameras = {"live_cameras": [camera.name], "dslrs": [each.name for each in lab.rig.dslrs]}
    rig, steps = lab.rig.model_dump(mode="json"), [step] if step else []
    take.save(
        Record(
            id=take.path.name,
            status="complete",
            start_ns=0,
            joint_names=names,
            rig=rig,
            calibration=lab.calibration().brief(),
            clock_steps=steps,
            **cameras,
        )
    )
    switched_s = both_trains(take.path.name) if switched_s is None else switched_s
    true_s = np.add(switched_s, RELAY_S + np.random.default_rng(number).uniform(-0.005, 0.005, len(switched_s)))
    history, card = History(), dslr.Card(take, lab, 0.0, number, len(state))
    history.add(0.0, state)
    history.light_edges = [(float(time_s), n % 2 == 0) for n, time_s in enumerate(true_s)]
    for edge in history.light_edges:
        card.add_light_edge(*edge)
    for time_s in 0.0, END_S:
        card.add_state(time_s, state)
    card.close()
    dslr.develop(take)

    def header(time_s):
        return msg.header(
            round(1e9 * (time_s + (step.step_s if step and time_s > step.at_s - 0.05 else 0))), camera.name
        )

    live, messages = Sensor(Renderer(lab, [camera]), camera, exposure_s=camera.exposure_s), []
    for time_s in np.arange(0.01, END_S, 1 / 30):
        image = images.jpeg_image(header(time_s + LATENCY_S), live.expose(history, time_s))
        messages.append((time_s + LATENCY_S, topics.CameraTopics(camera.name).jpeg, image))
    for n, time_s in enumerate(switched_s if told is topics.LIGHT_COMMANDS else true_s + LATENCY_S):
        messages.append((time_s, told, msg.TimeReference(header(time_s), header(time_s).stamp, ["on", "off"][n % 2])))
    for time_s in np.arange(0, END_S, 0.001) if sensor else ():
        lux = 200 + 900 * history.lit_share(np.array([time_s]), 0.001)[0]
        messages.append((time_s, topics.LIGHT_SENSOR, msg.Illuminance(header(time_s), lux, 0.0)))
    for time_s in np.arange(0, END_S, 0.1):
        stamp_ns, joints = msg.to_ns(header(time_s).stamp), np.full(len(names), time_s / 1000)
        messages.append((time_s, topics.JOINT_STATES, motion.joint_state(stamp_ns, names, joints)))
        messages.append((time_s, topics.ARM_COMMAND, motion.joint_point(stamp_ns, names[::-1], 2 * joints)))
    bag = BagWriter(take.bag)
    for topic in {topic for _, topic, _ in messages}:
        bag.add_topic(topic.name, topic.type_name, [])
    for time_s, topic, message in sorted(messages, key=lambda each: each[0]):
        bag.write(topic.name, round(1e9 * time_s), msg.serialise(message))
    bag.flush()
    bag.finish()
    return take


def rewrite(path, change):
    """A movie's pictures, through `change`, with its sound kept."""
    with av.open(str(path)) as movie:
        frames = [frame.to_ndarray(format="rgb24") for frame in movie.decode(video=0)]
    with av.open(str(path)) as movie:
        assert movie.streams.audio[0].cctx.rate == 48_000
        sound = np.concatenate([frame.to_ndarray()[0] for frame in movie.decode(audio=0)])
    write_h264(path, change(frames), (160, 90), Fraction(30000, 1001), sound=sound)


@pytest.fixture(scope="module")
def sensed_take(tmp_path_factory):
    return make_take(tmp_path_factory.mktemp("sensed"), 1, 7, sensor=True, step=ClockStep(at_s=2.9, step_s=-40.0))


def test_each_takes_trains_are_short_safe_and_their_own():
    patterns_s = [trains.train_s(f"{n:06}-20270101-000000", at_end) for n in range(200) for at_end in (False, True)]
    for pattern_s in patterns_s:
        pulses.check_pattern(pattern_s)
        phases = np.sort(np.cumsum([0, *pattern_s]) * 30 % 1)
        assert sum(pattern_s) < 2
        assert np.diff([*phases, phases[0] + 1]).max() < 0.25
    assert len({(*start, *end) for start, end in zip(patterns_s[::2], patterns_s[1::2], strict=True)}) == 200


def test_hardly_any_other_takes_trains_pass_for_this_ones_even_at_the_same_length():
    def view(take_id, light, seed):
        """Each edge read from a rolling shutter, or None if they don't pair with the light's."""
        draw, times_s = np.random.default_rng(seed), np.array(both_trains(take_id))
        times_s += np.random.default_rng(0).uniform(-0.005, 0.005, len(times_s)) + draw.uniform(0, 1)
        frames_s = np.round(times_s * 30) / 30
        edges = [
            Edge(n % 2 == 0, [Reading(frame_s, (time_s - frame_s) / 0.022, 0.5, 0.02)], None, None)
            if abs(time_s - frame_s) < 0.011
            else Edge(n % 2 == 0, [], *(Reading(np.floor(time_s * 30) / 30 + k / 30, 0.5 - k, k, 0.02) for k in (0, 1)))
            for n, (time_s, frame_s) in enumerate(zip(times_s, frames_s, strict=True))
        ]
        sighting = Sighting(edges, 1 / 30, 4.4, 0.2, 1.0, False, 0.03)
        found = trains.match(rough_edges(sighting), light, 1 / 30, strays=2)
        return found and View(sighting.only(found.pairs), list(found.pairs.values()), (found.offset_s, 0.5))

    passed = 0
    for number in range(300):
        light = [(time_s, n % 2 == 0) for n, time_s in enumerate(both_trains(f"take {number}"))]
        own = [view(f"take {number}", light, 7 * number + n) for n in range(number % 6 + 1)]
        stranger = view(f"other {number}", light, number)
        dissenting = dissenters([*own, *filter(None, [stranger])], light)
        assert set(dissenting) <= {len(own)}
        passed += bool(stranger and not dissenting)
    assert passed <= 1


def test_a_light_sensor_puts_every_camera_on_the_robots_clock_across_a_clock_step(sensed_take):
    alignment = align_take(sensed_take, Shutter())
    errors = errors_s(sensed_take, alignment)
    assert np.abs(errors).max() < 0.001
    assert np.mean(np.abs(errors).max(axis=1) < [video.robot_uncertainty_s for video in alignment.videos]) > 0.8
    (live,) = alignment.live_cameras
    assert (live.latency_s, live.method) == (pytest.approx(LATENCY_S, abs=0.001), "the light sensor and the flash")
    joints, commands = read_arm(sensed_take)
    assert joints.at([1.234, 4.0])[:, 0] == pytest.approx([0.001234, 0.004])
    assert commands.at(4.0)[0] == pytest.approx(0.008)
    assert np.isnan(joints.at(99)).all()


def test_a_misfiled_movie_is_caught_a_split_one_is_placed_and_a_covered_one_is_rescued(sensed_take, tmp_path):
    take = Take(shutil.copytree(sensed_take.path, tmp_path / sensed_take.path.name))
    other = make_take(tmp_path / "other", 2, 2)
    for name in "dslr00", "dslr01":  # one is read in full, and the other quickly
        shutil.copy(other.movies(name)[0], take.movies(name)[0])
    rewrite(take.movies("dslr02")[0], lambda frames: [frame // 40 for frame in frames[:1]] * len(frames))
    second = shutil.copy(take.movies("dslr03")[0], take.path / "video/dslr03/001.mp4")
    rewrite(second, lambda frames: frames[75:])
    rewrite(take.movies("dslr03")[0], lambda frames: frames[:75])
    take.movies("dslr04")[0].write_bytes(b"")
    take.movies("dslr05")[0].unlink()
    videos = {f"{video.camera}/{video.path[-5]}": video for video in align_take(take, Shutter()).videos}
    truth = dslr.read_truth(dslr.cards_of(take)[0]).cameras
    assert all("another take's movie" in videos[name].problem for name in ("dslr00/0", "dslr01/0"))
    rescued = videos["dslr02/0"]
    assert (rescued.method, rescued.problem) == ("audio", None)
    assert abs(rescued.start_s - truth["dslr02"].first_frame_s) < min(0.001, rescued.robot_uncertainty_s)
    starts_s = truth["dslr03"].first_frame_s + np.array([0, 75]) * truth["dslr03"].frame_period_s
    assert [videos[f"dslr03/{part}"].start_s for part in (0, 1)] == pytest.approx(starts_s, abs=0.001)
    assert videos["dslr04/0"].problem == "it is empty"
    assert [video.problem for video in videos.values() if video.camera == "dslr05"] == ["it has not arrived"]


@pytest.mark.parametrize("told", [topics.LIGHT_COMMANDS, topics.SYNC_EVENTS], ids=["the paper's pulse", "by hand"])
def test_one_pulse_aligns_the_cameras_and_a_still_arm_leaves_the_latency_unsure(tmp_path, told):
    take = make_take(tmp_path, 3, 3, [0.9, 3.9], told)
    alignment, truth = align_take(take, Shutter()), dslr.read_truth(dslr.cards_of(take)[0])
    for video, error_s in zip(alignment.videos, errors_s(take, alignment), strict=True):
        true = truth.cameras[video.camera]
        true_on_s = truth.light_edges[0][0] - true.first_frame_s
        assert abs(video.light_on_s - true_on_s) < video.uncertainty_s < (0.02 if video.in_blind_gap else 0.008)
        assert video.keyframe == np.ceil(true_on_s / true.frame_period_s)
        assert np.abs(error_s).max() < video.robot_uncertainty_s > 0.03


def test_with_no_light_live_cameras_go_by_their_stamps_and_say_how_unsure_that_is(tmp_path):
    alignment = align_take(make_take(tmp_path, 4, 1, []), Shutter())
    ((live,), (video,)) = alignment.live_cameras, alignment.videos
    assert live.method == "its timestamps alone"
    assert abs(live.latency_s - LATENCY_S) < live.robot_uncertainty_s
    assert video.problem == "it shows no flash"


def test_many_poses_at_once_agree_with_one_at_a_time(lab):
    rows = np.random.default_rng(0).uniform(0, 0.08, (3, 7)) * [20, 20, -20, 20, 20, 20, 1]
    for link, poses in world_from_links(lab.robot, rows).items():
        one_by_one = [
            world_from_link(lab.robot, link, dict(zip(lab.robot.joint_names, row, strict=True))) for row in rows
        ]
        assert poses == pytest.approx(np.array(one_by_one))
