"""Footage from a take: its movies, its live cameras, and the arm."""

import itertools
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from robostage.calibration.footage import Footage, Frame, Movie, Source, read_photo
from robostage.calibration.loose import PHOTO_SUFFIXES, inside, open_each
from robostage.errors import RefusedError
from robostage.geometry.arrays import DepthMm, Pixels
from robostage.messages import images, topics
from robostage.messages.bag_reader import open_bag, read_topic
from robostage.rig.cameras import Camera
from robostage.rig.schema import Rig
from robostage.rig.urdf import Robot
from robostage.sync.clocks import Shutter
from robostage.sync.take import USUAL_START_S, align_take, alignment_path, load_alignment
from robostage.takes.store import recover
from robostage.takes.take import Record, Take
from robostage.takes.timed import read_arm, read_timed

_UNALIGNED_S = 0.2
_EDGE_S = 0.25


class LiveStream(Source):
    def __init__(self, take: Take, record: Record, camera: Camera) -> None:
        self._take, self._record, self._topics = take, record, topics.CameraTopics(camera.name)
        self._reach_s, self.latency_s = 1.6 / camera.rate_hz, camera.latency_s or 0.0
        self.span_s = min(_EDGE_S, record.duration_s / 2), max(record.duration_s - _EDGE_S, record.duration_s / 2)
        with open_bag(take.bag) as bag:
            if (info := next(read_topic(bag, self._topics.colour_info), None)) is None:
                raise RefusedError("it sent nothing in this take")
        self.size_px = info[1].width, info[1].height
        if camera.has_depth:  # its depth is aligned by its own lens, which its maker measured
            self.lens = images.lens_of(info[1])

    def around(self, times_s: Sequence[float], neighbours: bool) -> Iterator[list[Frame]]:
        with open_bag(self._take.bag) as bag:
            for time_s in times_s:
                stamp_s = time_s + self.latency_s
                later = read_timed(bag, self._record, [self._topics.jpeg.name], stamp_s - self._reach_s)
                near = itertools.takewhile(lambda each, end_s=stamp_s + self._reach_s: each[1] <= end_s, later)  # type: ignore[misc]
                nearest = sorted(near, key=lambda each: abs(each[1] - stamp_s))[: 3 if neighbours else 1]
                greys = [(each_s - self.latency_s, images.grey_of(image, 1)) for _, each_s, image in nearest]
                yield [Frame(s, grey) for s, grey in greys if grey is not None and grey.shape[::-1] == self.size_px]

    def depth_mm(self, time_s: float) -> DepthMm | None:
        with open_bag(self._take.bag) as bag:
            first = next(read_timed(bag, self._record, [self._topics.depth.name], time_s + self.latency_s), None)
        return images.depth_of(first[2]) if first else None


def live_view_folder(take: Take) -> Path:
    return take.path / "live_view"


def read_live_views(folder: Path) -> dict[str, Pixels]:
    if not folder.is_dir():
        raise RefusedError(f"there is no folder {folder}")
    return {path.stem: read_photo(path) for path in inside(folder, PHOTO_SUFFIXES)}


def open_take(take: Take, with_arm: bool = True) -> Footage:
    """Its movies' clocks are only rough until `set_clocks`."""
    recover(take)
    if (record := take.record()).status == "recording":
        raise RefusedError(f"{take.path} is still being recorded")
    cameras = {camera.name: camera for camera in Rig.model_validate(record.rig).all_cameras}
    missing = take.summary()["missing_cameras"]

    def source_of(name: str) -> Source:
        source: Source
        if name in missing:
            raise RefusedError("it is missing from this take")
        if cameras[name].live:
            source = LiveStream(take, record, cameras[name])
        elif movies := take.movies(name):
            source = Movie(max(movies, key=lambda path: path.stat().st_size))
            source.set_clock(USUAL_START_S)
        else:
            raise RefusedError("its movie has not arrived")
        source.link, source.delay_deviation_s = cameras[name].link, _UNALIGNED_S
        return source

    footage = open_each(list(cameras), source_of)
    if with_arm:
        with open_bag(take.bag) as bag:
            description = next(read_topic(bag, topics.ROBOT_DESCRIPTION), None)
        if description and len((joints := read_arm(take)[0]).times_s):
            footage.robot, footage.joints = Robot(ET.fromstring(description[1].data), "the take's robot"), joints
    if live_view_folder(take).is_dir():
        footage.live_views = read_live_views(live_view_folder(take))
    return footage


def set_clocks(footage: Footage, take: Take) -> str:
    """Returns a note if some cameras could not be put on the robot's clock."""
    alignment = load_alignment(take) if alignment_path(take).exists() else align_take(take, Shutter(None, None))
    rough = set(footage.sources)
    for video in alignment.videos:
        movie = footage.sources.get(video.camera)
        if isinstance(movie, Movie) and movie.path == Path(video.path) and video.start_s is not None:
            movie.set_clock(video.start_s, video.drift_ppm)
            movie.readout_s = video.readout_s or 0.0
            movie.delay_deviation_s = max(video.robot_uncertainty_s or 0.0, 0.001)
            rough.remove(video.camera)
    for camera in alignment.live_cameras:
        if isinstance(stream := footage.sources.get(camera.camera), LiveStream):
            stream.latency_s, stream.readout_s = camera.latency_s, camera.readout_s or 0.0
            stream.delay_deviation_s = float(np.clip(camera.robot_uncertainty_s, 0.001, _UNALIGNED_S))
            rough.remove(camera.camera)
    return f"no flash gave the timing of {', '.join(sorted(rough))}, so it was guessed" if rough else ""
