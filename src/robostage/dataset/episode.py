"""A take as rows on one clock, at any rate, with no ROS."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import av
import numpy as np
from numpy.typing import NDArray

from robostage.dataset import timeline
from robostage.dataset.arm_rows import ACTIONS, Action, ArmRows
from robostage.dataset.index import index_of
from robostage.dataset.movies import movies_of
from robostage.dataset.processing import process
from robostage.dataset.reader import Reader
from robostage.errors import RefusedError
from robostage.geometry.arrays import DepthMm, Floats, Ints, Pixels
from robostage.geometry.lens import Lens
from robostage.geometry.series import newest_by
from robostage.media.reframing import Reframer, widest_pinhole
from robostage.media.sound import Sound, read_sound
from robostage.media.video import SOUND_RATE_HZ
from robostage.messages import images, topics
from robostage.messages import types as msg
from robostage.messages.bag_chunks import Chunks
from robostage.rig.frames import world_from_links
from robostage.rig.urdf import WORLD, Robot
from robostage.stored import Finding
from robostage.sync.take import load_alignment
from robostage.takes import added_depth
from robostage.takes.take import Take
from robostage.takes.verdicts import read_verdict

MAX_RATE_HZ, MAX_ROWS = 1000, 10_000_000


class Frame(NamedTuple):
    pixels: Pixels | DepthMm
    offset_s: float
    """From the row's time to the middle of this frame's exposure."""


class Episode(ArmRows):
    """Each row holds the newest of everything that was measured by its time. A take is processed first if need be.

    `from_s` and `to_s` count from the end of the opening flash. With `nearest`, a row has the nearest frames instead,
    which suits 3D and not policies. It is for one thread, and may be pickled or forked.
    """

    def __init__(
        self,
        take: str | Path,
        rate_hz: float = 30.0,
        action: Action = "command",
        from_s: float = 0.0,
        to_s: float = math.inf,
        nearest: bool = False,
        trim_idle: bool = False,
    ) -> None:
        if not 0 < rate_hz <= MAX_RATE_HZ or action not in ACTIONS or not 0 <= from_s <= to_s:
            raise RefusedError(
                f"a rate is up to {MAX_RATE_HZ} Hz, an action one of {', '.join(ACTIONS)}, and 0 <= from_s <= to_s"
            )
        self.take, self.rate_hz, self._action, self._nearest = (
            Take(Path(take).expanduser().absolute()),
            rate_hz,
            action,
            nearest,
        )
        process(self.take)
        record, verdict, self.summary = self.take.record(), read_verdict(self.take.path), self.take.summary()
        self.findings = [Finding.model_validate(each) for each in self.summary["findings"]]
        if verdict is None or verdict.span_s[1] <= verdict.span_s[0]:
            raise RefusedError(f"{self.take.path} has no rows: {self.findings[0].message}")
        self.joint_names, self.calibration = record.joint_names, self.take.calibration()
        self._index, alignment = index_of(self.take), load_alignment(self.take)
        videos = {Path(video.path): video for video in alignment.videos}
        movies = movies_of(self.take, self.take.movie_cameras(record))
        tracks = timeline.live_tracks(record, self._index, alignment) | {
            n: timeline.movie_track(m, videos) for n, m in movies.items()
        }
        self.dropped_cameras = {
            name: "it has no movie" for name, own in tracks.items() if own is None
        } | verdict.dropped_cameras
        self._tracks = {name: track for name, track in tracks.items() if track and name not in self.dropped_cameras}
        self.cameras = list(self._tracks)
        self._opened: dict[Any, Any] = {}

        start_s = verdict.span_s[0] + from_s
        last_s = min(verdict.span_s[1] - 1 / rate_hz, verdict.span_s[0] + to_s - 1e-6 * (to_s > from_s))
        if not 1 <= (count := math.floor((last_s - start_s) * rate_hz + 1e-7) + 1) <= MAX_ROWS:
            length = f"{verdict.span_s[1] - verdict.span_s[0]:.1f} s between its flashes"
            raise RefusedError(
                f"{self.take.path} would have {max(count, 0)} rows, not 1 to {MAX_ROWS:,}: it has {length}"
            )
        self.times_s: Floats = start_s + np.arange(count) / rate_hz
        """After the take's start."""
        if trim_idle and len(moving := np.flatnonzero(~self.idle)):
            self.times_s = self.times_s[moving[0] : moving[-1] + 1]
            del self.idle

    def __getitem__(self, row: int) -> dict[str, Any]:
        """All of one row but depth and sound. It decodes every camera, so use `frame` for a few."""
        parts = "position", "velocity", "acceleration", "torque", "tool_pose", "action", "idle", "flawed"
        values = {"time_s": self.times_s[row]} | {part: getattr(self, part)[row] for part in parts}
        return values | {"frames": {camera: self.frame(camera, row) for camera in self.cameras}}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._opened.values():
            if isinstance(each, Reader):
                each.close()
        self._opened = {}

    def release(self, camera: str) -> None:
        """Free the camera's decoder, which its next frame opens again."""
        if reader := self._opened.get((os.getpid(), camera)):
            reader.close()

    @property
    def robot(self) -> Robot | None:
        return self._index.robot

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": {}}

    @functools.cached_property
    def flawed(self) -> NDArray[np.bool_]:
        return self.flawed_for(self.cameras)

    def flawed_for(self, cameras: Sequence[str]) -> NDArray[np.bool_]:
        """Rows that a defect of the arm's data, or of one of these cameras, touches."""
        marked = np.zeros(len(self), bool)
        for each in self.findings:
            if each.severity != "note" and each.at_s is not None and each.until_s is not None:
                if each.camera is None:
                    marked |= (self.times_s + 1 / self.rate_hz > each.at_s) & (self.times_s <= each.until_s)
                elif each.camera in cameras:
                    marked |= (self.times_s >= each.at_s - 0.001) & (self.times_s <= each.until_s)
        return marked

    def _track(self, camera: str) -> timeline.Track:
        if camera not in self._tracks:
            why = self.dropped_cameras.get(camera) or f"its cameras are {', '.join(self.cameras)}"
            raise RefusedError(f"{self.take.path} has no usable camera {camera!r}: {why}")
        return self._tracks[camera]

    def _numbers(self, times_s: Floats, at_s: Floats) -> Ints:
        if self._nearest:
            return np.asarray(np.searchsorted((times_s[1:] + times_s[:-1]) / 2, at_s), np.int64)
        return newest_by(times_s, at_s)

    def offsets_s(self, camera: str) -> Floats:
        """Of each row's frame. NaN where the camera had not begun, and the frame is black."""
        times_s = self._track(camera).times_s
        numbers = self._numbers(times_s, self.times_s)
        return np.where(numbers < 0, np.nan, times_s[numbers] - self.times_s)

    def latency_s(self, camera: str) -> float:
        """By which a live camera's stamps followed its exposures."""
        return self._track(camera).latency_s

    def _turns(self, camera: str) -> int:
        """A movie is stood upright as it asks, unless a calibration describes it as it is stored."""
        movies = self._track(camera).movies
        return movies[0].turns if movies and camera not in self.calibration.cameras else 0

    def size_px(self, camera: str) -> tuple[int, int]:
        if movies := self._track(camera).movies:
            width, height = movies[0].size_px
            return (height, width) if self._turns(camera) % 2 else (width, height)
        width, height = self._index[f"size/{camera}"][0, 1:]
        return int(width), int(height)

    def lens(self, camera: str) -> Lens | None:
        known = self.calibration.cameras.get(camera)
        return known.lens if known and known.size == self.size_px(camera) else None

    def roams(self, camera: str) -> bool:
        return self.take.camera_path(camera).exists()

    def rides(self, camera: str) -> bool:
        """Whether it moves: on the arm, or in someone's hand."""
        known, robot = self.calibration.cameras.get(camera), self._index.robot
        is_on_arm = known is not None and known.link != WORLD and (robot is None or robot.moves(known.link) > 0)
        return is_on_arm or self.roams(camera)

    def world_from_camera(self, camera: str) -> Floats | None:
        """For each row, at the time of its frame. None if the camera's pose is unknown."""
        if self.roams(camera):
            rows = np.load(self.take.camera_path(camera))
            return np.asarray(rows[self._numbers(rows[:, 0], self.times_s).clip(0), 1:].reshape(-1, 4, 4))
        known, robot = self.calibration.cameras.get(camera), self._index.robot
        if self.lens(camera) is None or known is None or known.mount is None or (known.link != WORLD and robot is None):
            return None
        if known.link == WORLD or robot is None:
            return np.broadcast_to(known.mount, (len(self), 4, 4))
        there = self.joints_at(self.times_s + np.nan_to_num(self.offsets_s(camera)))
        return np.asarray(world_from_links(robot, there)[known.link] @ known.mount)

    def joints_at(self, times_s: Floats) -> Floats:
        """Between the measurements, and in the order of the robot's joints."""
        joints = self._once(("sound joints",) * 2, self._sound_joints)
        return np.transpose([np.interp(times_s, joints[0], each) for each in joints[1:]])

    def _sound_joints(self) -> Floats:
        names = self.robot.joint_names if self.robot else self.joint_names
        joints = self._index["joints"][:, [0, *(1 + self.joint_names.index(name) for name in names)]]
        return np.ascontiguousarray(joints[np.isfinite(joints).all(axis=1)].T)

    def reframer(self, camera: str, size_px: tuple[int, int] | None = None, undistort: bool = False) -> Reframer:
        """Its `lens` is that of the frames that these options give."""
        lens, own_px = self.lens(camera), self.size_px(camera)
        if lens is None and undistort:
            raise RefusedError(f"{self.take.path}: {camera} has no calibration, so it can't be undistorted")
        pinhole = widest_pinhole(lens, size_px or own_px) if lens and undistort else None
        return Reframer(lens or Lens(own_px, np.eye(3)), size_px, pinhole)

    def _once(self, key: tuple[Any, ...], make: Any) -> Any:
        if (own := (os.getpid(), *key)) not in self._opened:  # a forked loader must not share an open file's position
            self._opened[own] = make()
        return self._opened[own]

    def _picture(self, camera: str, reader: Reader, number: int) -> av.VideoFrame:
        if number < 0:
            return av.VideoFrame.from_ndarray(np.zeros((*self.size_px(camera)[::-1], 3), np.uint8), format="rgb24")
        frame = reader.frame(number)
        if turns := self._turns(camera):
            return av.VideoFrame.from_ndarray(
                np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), turns), np.uint8), format="rgb24"
            )
        return frame

    def picture(self, camera: str, row: int) -> av.VideoFrame:
        """As it was decoded. Each camera's may be asked for in a thread of its own."""
        return self.numbered_picture(camera, int(self._numbers(self.frame_times_s(camera), self.times_s[[row]])[0]))

    def numbered_picture(self, camera: str, number: int) -> av.VideoFrame:
        reader = self._once((camera,), lambda: Reader(self.take, camera, self._track(camera)))
        return self._picture(camera, reader, number)

    def frame_times_s(self, camera: str) -> Floats:
        """Of all its frames, by their numbers, whether or not a row has them."""
        return self._track(camera).times_s

    def frame_rate_hz(self, camera: str) -> float:
        return self._track(camera).rate_hz

    def frame(self, camera: str, row: int, size_px: tuple[int, int] | None = None, undistort: bool = False) -> Frame:
        """RGB."""
        track = self._track(camera)
        number = int(self._numbers(track.times_s, self.times_s[[row]])[0])
        reframer = self._once((camera, size_px, undistort), lambda: self.reframer(camera, size_px, undistort))
        offset_s = float(track.times_s[number] - self.times_s[row]) if number >= 0 else math.nan
        return Frame(reframer.rgb(self.picture(camera, row)), offset_s)

    def pictures(self, camera: str, held: dict[int, float] | None = None) -> Iterator[av.VideoFrame]:
        """Each row's frame as it was decoded. Several of these may run in threads.

        Given `held`, a damaged frame's row repeats the frame before, and is entered there with that one's offset.
        """
        track = self._track(camera)
        with contextlib.closing(Reader(self.take, camera, track)) as reader:
            frame, frame_s = self._picture(camera, reader, -1), math.nan
            for row, number in enumerate(self._numbers(track.times_s, self.times_s).tolist()):
                try:
                    frame, frame_s = self._picture(camera, reader, number), track.times_s[number]
                except RefusedError:
                    if held is None or len(held) > len(self) / 2:
                        raise
                    held[row] = frame_s - self.times_s[row]
                yield frame

    def _added_stamps_s(self, camera: str) -> Floats:
        added = added_depth.read_added_depth(self.take.path, camera, self.calibration)
        return np.array(added.stamps_s if added else [])

    def has_recorded_depth(self, camera: str) -> bool:
        return len(self._index[f"depth/{camera}"]) > 0

    def has_depth(self, camera: str) -> bool:
        added_s = self._once((camera, "added"), lambda: self._added_stamps_s(camera))
        return len(added_s) > 0 or self.has_recorded_depth(camera)

    def depth(self, camera: str, row: int, size_px: tuple[int, int] | None = None, undistort: bool = False) -> Frame:
        """Millimetres, and zero where unknown. What stereo has added takes the place of the camera's own."""
        if not self.has_depth(camera):
            raise RefusedError(f"{self.take.path}: {camera} has no depth")
        added_s, table = self._opened[os.getpid(), camera, "added"], self._index[f"depth/{camera}"]
        times_s = (added_s if len(added_s) else table[:, 0]) - self._track(camera).latency_s
        number = int(self._numbers(times_s, self.times_s[[row]])[0])
        if len(added_s):
            depth_mm = added_depth.read_frame(self.take.path, camera, max(number, 0))
        else:
            chunks = self._once(("bag",) * 2, lambda: Chunks(self.take.bag))
            data = chunks.message(*table[max(number, 0), 1:].astype(int).tolist())
            depth_mm = images.depth_of(msg.deserialise(data, topics.CameraTopics(camera).depth.type_name))
        depth_mm = np.array(depth_mm) * (number >= 0)
        if size_px or undistort:
            depth_mm = self._once(
                (camera, size_px, undistort), lambda: self.reframer(camera, size_px, undistort)
            ).depth(depth_mm)
        return Frame(depth_mm, float(times_s[number] - self.times_s[row]) if number >= 0 else math.nan)

    def audio(self, camera: str, row: int, duration_s: float | None = None) -> NDArray[np.float32]:
        """Mono at `SOUND_RATE_HZ`, up to the row's time, for one row's length unless told."""
        track, count = self._track(camera), round((duration_s or 1 / self.rate_hz) * SOUND_RATE_HZ)
        sounds: list[Sound | None] = self._once(
            (camera, "sound"), lambda: [read_sound(m.path, SOUND_RATE_HZ) for m in track.movies]
        )
        if not any(sounds):
            raise RefusedError(f"{self.take.path}: {camera} has no sound")
        samples = np.zeros(count, np.float32)
        for number, sound in enumerate(sounds):
            if sound and len(own := track.places[track.places[:, 0] == number, 1]):
                behind_s = np.interp(
                    self.times_s[row], times_s := track.times_s[track.places[:, 0] == number], times_s - own
                )
                end = math.floor((self.times_s[row] - behind_s - sound.start_s) * SOUND_RATE_HZ)
                low, high = np.clip([end - count, end], 0, len(sound.samples))
                samples[low - end + count : high - end + count] = sound.samples[low:high]
        return samples
