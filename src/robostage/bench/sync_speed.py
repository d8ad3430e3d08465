"""Processor time for one full-size movie, against the Robo360 paper's method."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from rosbags.interfaces import Qos

from robostage.bench.row import Row
from robostage.errors import RefusedError
from robostage.media.video import write_h264
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.bag_writer import BagWriter
from robostage.rig.loader import load_lab
from robostage.sync import guided, trains
from robostage.sync.clocks import Shutter
from robostage.sync.loose import align_videos
from robostage.sync.take import align_take
from robostage.takes.take import Record, Take
from robostage.twin import dslr
from robostage.twin.history import History
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor
from robostage.twin.world import World

_TAKE_ID = "000001-20270101-000000"
_SIZE_PX, _DURATION_S, _BYTES_PER_S = (1920, 1080), 35.0, 30_000_000 // 8
_MOVIE_START_S, _FLASH_S, _RELAY_S = 0.3, 0.62, 0.04
_LOOSE_PULSE_S = 6.21, 9.21
_RUNS = 2


def _commands() -> trains.Edges:
    start, end = (np.cumsum([0, *trains.train_s(_TAKE_ID, at_end)]) for at_end in (False, True))
    times_s = [*(_FLASH_S + start), *(_MOVIE_START_S + _DURATION_S - 0.25 - end[-1] + end)]
    return [(float(time_s), number % 2 == 0) for number, time_s in enumerate(times_s)]


def _film(path: Path, light: trains.Edges) -> None:
    """The twin at rest, with the grain of ISO 3200, which is what fills a real movie's bits."""
    lab = load_lab("sim")
    camera, history = lab.rig.dslrs[0].model_copy(update={"size_px": _SIZE_PX}), History()
    history.add(0.0, World(lab).state())
    history.light_edges = list(light)
    sensor, random = Sensor(Renderer(lab, [camera]), camera, 0.022), np.random.default_rng(0)
    grain = random.normal(0, 5, (2 * _SIZE_PX[1], _SIZE_PX[0], 1)).astype(np.int8).repeat(3, axis=2)
    frames = (
        cv2.add(sensor.expose(history, time_s), grain[random.integers(_SIZE_PX[1]) :][: _SIZE_PX[1]], dtype=cv2.CV_8U)
        for time_s in np.arange(0, _DURATION_S, 1 / float(dslr.RATE_HZ)).tolist()
    )
    write_h264(path, frames, _SIZE_PX, dslr.RATE_HZ, _BYTES_PER_S)  # type: ignore[arg-type]


def _take(folder: Path) -> Take:
    """With twelve DSLRs, and a bag that holds the light's commands."""
    lab, take = load_lab("sim"), Take(folder / _TAKE_ID)
    for camera in lab.rig.dslrs:
        (take.path / "video" / camera.name).mkdir(parents=True)
    rig = lab.rig.model_dump(mode="json")
    rig["cameras"], rig["dome"]["size_px"] = [], _SIZE_PX
    names = {
        "joint_names": lab.robot.joint_names,
        "live_cameras": [],
        "dslrs": [camera.name for camera in lab.rig.dslrs],
    }
    take.save(Record(id=_TAKE_ID, status="complete", start_ns=0, rig=rig, calibration={}, **names))  # type: ignore[arg-type]
    bag, topic = BagWriter(take.bag), topics.LIGHT_COMMANDS
    bag.add_topic(topic.name, topic.type_name, list[Qos]())
    for time_s, on in _commands():
        header = msg.header(round(time_s * 1e9))
        bag.write(
            topic.name,
            round(time_s * 1e9),
            msg.serialise(msg.TimeReference(header, header.stamp, "on" if on else "off")),
        )
    bag.flush()
    bag.finish()
    return take


def papers_keyframe(path: Path) -> int:
    """The frame that differs most from the one before."""
    capture, differences, last = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), [0.0], None
    while (frame := capture.read()[1]) is not None:
        differences += [] if last is None else [cv2.norm(frame, last, cv2.NORM_L1)]
        last = frame
    return int(np.argmax(differences))


def _cpu_s[ResultT](job: Callable[[], ResultT], runs: int) -> tuple[float, ResultT]:
    times_s = []
    for _ in range(runs):
        start_s, result = time.process_time(), job()
        times_s.append(time.process_time() - start_s)
    return float(np.median(times_s)), result


def measure(scratch: Path) -> Iterator[Row]:
    take, loose = _take(scratch), scratch / "loose.mp4"
    movie = take.path / "video/dslr00/000.mp4"
    lights = (
        [(s + _RELAY_S - _MOVIE_START_S, on) for s, on in _commands()],
        list(zip(_LOOSE_PULSE_S, [True, False], strict=True)),
    )
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_film, [movie, loose], lights))
    for camera in take.record().dslrs[1:]:
        (take.path / "video" / camera / movie.name).hardlink_to(movie)
    os.sync()
    cv2.setNumThreads(1)  # idle threads that spin would count against the baseline
    jobs = {"take": lambda: align_take(take, Shutter()), "loose": lambda: align_videos([loose], Shutter())}
    for (name, job), path, light in zip(jobs.items(), [movie, loose], lights, strict=True):
        ours_s, alignment = _cpu_s(job, _RUNS)
        ours_s /= len(alignment.videos)
        for video in alignment.videos:
            if video.light_on_s is None or abs(video.light_on_s - light[0][0]) > 0.02:
                raise RefusedError(f"the {name} movie's flash was missed: {video}")
        papers_s, _ = _cpu_s(lambda path=path: papers_keyframe(path), 1)  # type: ignore[misc]
        rate = f"{8e-6 * path.stat().st_size / _DURATION_S:.0f} Mbit/s"
        method = f"{ours_s:.2f} s of CPU against {papers_s:.1f} s in OpenCV, for {_DURATION_S:g} s of 1080p at {rate}"
        method += f". The mean of a take's {len(alignment.videos)} movies, all alike" * (name == "take")
        yield Row(f"sync.speedup_{name}", papers_s / ours_s, "ratio", method)
        if name == "take":
            ours_s, _ = _cpu_s(lambda: guided.look(movie, _commands(), quickly=False), _RUNS)
            yield Row(
                "sync.speedup_every_edge", papers_s / ours_s, "ratio", "the same for a movie whose every edge is read"
            )
