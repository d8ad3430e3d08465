"""Puts each of a take's cameras on the robot's clock.

The light ties the movies to each other and to the live cameras. The arm's motion, or a light sensor, ties those to the
joint states.
"""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from robostage import files
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.messages.bag_reader import open_bag
from robostage.rig.cameras import Camera
from robostage.rig.schema import Rig
from robostage.rig.urdf import WORLD
from robostage.stored import read_stored
from robostage.sync import audio, consensus, guided, live, loose, trains
from robostage.sync.clocks import Shutter, Solution, View
from robostage.sync.clues import Clues
from robostage.sync.result import UNMEASURED, Alignment, LiveCamera, Video
from robostage.takes.attached import read_attached
from robostage.takes.store import recover
from robostage.takes.take import Take

_LEEWAY_S = 0.5
_ONE_IN = 12
_TOLD_UNCERTAINTY_S = 0.05
USUAL_START_S = 0.5
"""From a take's start to its movies', for want of anything better."""
_SOUND_AT_M = 0.0, 0.0, 0.3  # the arm's shoulder


def align_take(take: Take, shutter: Shutter, by_audio: bool = False) -> Alignment:
    recover(take)
    if (record := take.record()).status == "recording":
        raise RefusedError(f"{take.path} is still being recorded")
    rig, missing = Rig.model_validate(record.rig), take.summary()["missing_cameras"]
    cameras = [camera for camera in rig.live_cameras if camera.name not in missing]
    videos = [Video(path=str(path), camera=name) for name in take.movie_cameras(record) for path in take.movies(name)]
    with open_bag(take.bag) as bag:
        clues = Clues(bag, record)
        expected = clues.commanded or clues.noticed or _seen_by_a_movie(videos)
        live_views = live.camera_views(clues, cameras, expected)
        anchors = [*live_views, *filter(None, [live.sensor_view(clues.sensor, expected)])]
        looks = _look(videos, expected)
        by_name = {camera.name: camera for camera in rig.dslrs}

        def movie_views() -> list[View]:
            shutters = {number: _shutter(rig, by_name.get(videos[number].camera), shutter) for number in looks}
            return [
                View(seen.sighting, seen.edges, (seen.offset_s, _LEEWAY_S), shutters[n]) for n, seen in looks.items()
            ]

        def solve() -> Solution:
            return Solution([*movie_views(), *anchors], expected, _LEEWAY_S, commanded=bool(clues.commanded))

        def set_aside(indexes: list[int]) -> bool:
            for number in (numbers := [number for index, number in enumerate(looks) if index in indexes]):
                videos[number].problem = guided.MISFILED
                del looks[number]
            return bool(numbers)

        set_aside(consensus.dissenters(movie_views(), expected))
        while set_aside((solution := solve()).worst_stray(len(looks))):
            pass  # one at a time, since a stray view makes good ones look stray too
        first = len(looks)
        readouts_s = {
            camera.name: (solution.clock(first + n).readout_s or 0.0) * view.sighting.downward
            for n, (camera, view) in enumerate(zip(cameras, live_views, strict=True))
            if view.sighting
        }
        latencies = live.latencies(clues, cameras, readouts_s, expected)
    for camera, view in zip(cameras, live_views, strict=True):
        if measured := latencies.get(camera.name):
            view.offset_s, view.may_be_wrong = (-measured.seconds, measured.deviation_s), True
    solution = solve()

    for index, (number, seen) in enumerate(looks.items()):
        loose.describe(video := videos[number], solution, index, seen.frames_s)
        video.start_s = solution.clock(index).offset_s
        video.robot_uncertainty_s = max(solution.uncertainty_s(index, at_s) for at_s in (0.0, video.duration_s or 0.0))
    alignment = Alignment(
        videos=videos, light_edges=list(zip(solution.edges_s.tolist(), [on for _, on in expected], strict=True))
    )
    for index, (camera, view) in enumerate(zip(cameras, live_views, strict=True), len(looks)):
        ways = {
            "the light sensor": len(anchors) > len(live_views) and view.sighting,
            "the arm's motion": camera.name in latencies,
            "the flash": view.sighting,
            "the rig's latency_s": camera.latency_s is not None,
        }
        clock = solution.clock(index)
        alignment.live_cameras.append(
            LiveCamera(
                camera=camera.name,
                latency_s=-clock.offset_s,
                robot_uncertainty_s=solution.uncertainty_s(index, 0.0),
                method=" and ".join(way for way, used in ways.items() if used) or UNMEASURED,
                readout_s=clock.readout_s,
            )
        )
    _place_as_told(take, videos)
    audio.compare(alignment, distances_m(rig.dslrs), everyone=by_audio)
    waiting = [name for name in record.dslrs if name not in missing and not take.movies(name)]
    alignment.videos += [
        Video(path=str(take.path / "video" / n), camera=n, problem="it has not arrived") for n in waiting
    ]
    return alignment


def _place_as_told(take: Take, videos: list[Video]) -> None:
    """Attached movies that show no flash, and whose start a person gave."""
    attached = read_attached(take.path).cameras
    for video in videos:
        piece = attached.get(video.camera, {}).get(Path(video.path).name)
        if piece and piece.start_s is not None and video.start_s is None:
            video.start_s, video.robot_uncertainty_s = piece.start_s, _TOLD_UNCERTAINTY_S
            video.problem, video.note = None, "its start is as it was given"


def distances_m(cameras: Sequence[Camera]) -> dict[str, float]:
    placed = [camera for camera in cameras if camera.position_m and camera.link == WORLD]
    return {camera.name: float(np.linalg.norm(np.subtract(camera.position_m, _SOUND_AT_M))) for camera in placed}  # type: ignore[arg-type]


def _shutter(rig: Rig, camera: Camera | None, given: Shutter) -> Shutter:
    if camera is None:  # its movies were attached
        return given
    numerator, _, denominator = rig.settings_of(camera)["shutterspeed"].partition("/")
    with contextlib.suppress(ValueError, ZeroDivisionError):
        return Shutter(given.readout_s, given.exposure_s or float(numerator) / float(denominator or 1))
    return given


def _look(videos: list[Video], expected: trains.Edges) -> dict[int, guided.Seen]:
    if not expected:
        for video in videos:
            video.problem = video.problem or "the take has no flash"
        return {}
    # A few movies time every edge for the live cameras, and the rest need only a few edges each.
    quickly = [number % _ONE_IN != 0 and len(videos) >= _ONE_IN / 2 for number in range(len(videos))]
    looks = threads.each(lambda n: guided.look(Path(videos[n].path), expected, quickly[n]), range(len(videos)))
    for video, (seen, duration_s) in zip(videos, looks, strict=True):
        video.problem, video.duration_s = seen if isinstance(seen, str) else None, duration_s
    return {number: seen for number, (seen, _) in enumerate(looks) if not isinstance(seen, str)}


def _seen_by_a_movie(videos: list[Video]) -> trains.Edges:
    """A lamp that was switched by hand, where no live camera saw it."""
    for video in videos:
        if not isinstance(seen := loose.look(Path(video.path), loose.PAPER_PULSE_S)[0], str):
            return [(time_s + USUAL_START_S, on) for time_s, on in seen.edges]
        video.problem = seen
    return []


def alignment_path(take: Take) -> Path:
    return take.path / "derived" / "sync.json"


def save_alignment(take: Take, alignment: Alignment) -> None:
    """With paths from the take's folder, which may move."""
    alignment_path(take).parent.mkdir(exist_ok=True)
    stored = alignment.model_copy(deep=True)
    for video in stored.videos:
        video.path = str(Path(video.path).relative_to(take.path))
    files.write_whole(alignment_path(take), stored.model_dump_json(indent=1))


def load_alignment(take: Take) -> Alignment:
    if not alignment_path(take).exists():
        raise RefusedError(f"{take.path} has not been aligned. Run `robostage sync` on it")
    alignment = read_stored(alignment_path(take), Alignment)
    for video in alignment.videos:
        video.path = str(take.path / video.path)
    return alignment
