"""An iPhone's LiDAR recordings, as Record3D and Stray Scanner save them. Either may be zipped or a folder."""

import abc
import csv
import io
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import av
import cv2
import numpy as np
import pydantic

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import DepthMm, Floats
from robostage.geometry.lens import Lens
from robostage.hands.recording import RATE_HZ, Recording, Shot, reframer_for
from robostage.media.reframing import centred

CAMERA = "phone"
_LARGEST_MEMBER, _CLEARLY_UP = 256 << 20, 0.25
_ARKIT_FROM_OPENCV = np.diag([1.0, -1.0, -1.0, 1.0])
_Folder = Path | zipfile.Path
_Side = Annotated[int, pydantic.Field(ge=1, le=8192)]


def _read(file: _Folder) -> bytes:
    with file.open("rb") as opened:
        if len(data := opened.read(_LARGEST_MEMBER + 1)) > _LARGEST_MEMBER:
            raise ValueError(f"{file.name} is over {_LARGEST_MEMBER >> 20} MB")
    return data


def _decoded(file: _Folder, how: int) -> np.ndarray:
    if not (data := _read(file)) or (image := cv2.imdecode(np.frombuffer(data, np.uint8), how)) is None:
        raise ValueError(f"{file.name} is no picture")
    return image


def _turned(shot: Shot, turns: int) -> Shot:
    """Anticlockwise."""
    lens = centred(shot.lens.size_px[::-1] if turns % 2 else shot.lens.size_px, shot.lens.focal_px)
    pose = shot.world_from_camera @ poses.pose(rotation=poses.rotation_from_rpy(0, 0, turns * np.pi / 2))
    depth_mm = None if shot.depth_mm is None else np.rot90(shot.depth_mm, turns).copy()
    return Shot(shot.camera, lens, pose, np.rot90(shot.rgb, turns).copy(), depth_mm)


class _Phone(Recording):
    cameras, up, moves = [CAMERA], np.array([0.0, 1.0, 0.0]), True

    def __init__(self, path: Path, folder: _Folder) -> None:
        self.path, self._folder = path, folder
        times_s, places, self._matrices = self._describe()
        if not (np.isfinite(times_s).all() and (np.diff(times_s) > 0).all()):
            raise RefusedError(f"{path}: its frames' times don't rise")
        if len(
            lost := np.flatnonzero(
                ~(abs(np.linalg.norm(places[:, 3:], axis=1) - 1) < 0.1) | ~np.isfinite(places).all(axis=1)
            )
        ):
            raise RefusedError(f"{path}: frames {lost[0]} to {lost[-1]} have no camera pose. Record with the LiDAR")
        if not (np.isfinite(self._matrices).all() and (self._matrices[:, :2] > 0).all()):
            raise RefusedError(f"{path}: its camera matrix is not sound")
        self.times_s = times_s - times_s[:1]
        self.check_length()
        # A phone films at up to 60 Hz, and a take has 30.
        self._numbers = np.unique(np.floor(self.times_s * RATE_HZ + 0.25), return_index=True)[1].tolist()
        self.times_s, self._places = self.times_s[self._numbers], places

    @abc.abstractmethod
    def _describe(self) -> tuple[Floats, Floats, Floats]:
        """For each frame: its time; x, y, z, qx, qy, qz and qw; and fx, fy, cx and cy."""

    @abc.abstractmethod
    def _frames(self) -> Iterator[tuple[av.VideoFrame, DepthMm | None]]: ...

    def _pose(self, number: int) -> Floats:
        return poses.pose(self._places[number, :3], poses.rotation_from_wxyz(np.roll(self._places[number, 3:], 1)))

    def shots(self) -> Iterator[list[Shot]]:
        """Focusing changes the lens by a few thousandths, so the median one serves."""
        (fx, fy, cx, cy), reframer, frames = np.median(self._matrices, axis=0), None, self._frames()
        turns = self._turns()
        for number in self._numbers:
            try:
                frame, depth_mm = next(frames)
            except (*_DAMAGE, StopIteration) as error:
                raise RefusedError(
                    f"{self.path}: frame {number} can't be read: {str(error) or 'the video has ended'}"
                ) from error
            lens = Lens((frame.width, frame.height), np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]))
            reframer = reframer or reframer_for(lens)
            depth_mm = None if depth_mm is None else reframer.depth(depth_mm)
            yield [_turned(Shot(CAMERA, reframer.lens, self._pose(number), reframer.rgb(frame), depth_mm), turns)]

    def _turns(self) -> int:
        """The quarter turns that stand its pictures up, unless it looks nearly straight down."""
        right, down = np.mean([self._pose(number)[1, :2] for number in self._numbers[::10]], axis=0)
        return int(np.argmax([max(-down, _CLEARLY_UP), right, down, -right]))


class _Metadata(pydantic.BaseModel):
    K: Annotated[list[float], pydantic.Field(min_length=9, max_length=9)]
    """Column by column."""
    w: _Side
    h: _Side
    dw: _Side | None = None
    dh: _Side | None = None
    fps: float = pydantic.Field(gt=0)
    poses: list[tuple[float, float, float, float, float, float, float]] = pydantic.Field(min_length=1)
    times_s: list[float] | None = pydantic.Field(default=None, alias="frameTimestamps")


class Record3d(_Phone):
    def _describe(self) -> tuple[Floats, Floats, Floats]:
        extras.require("hands")
        self._about = about = _Metadata.model_validate_json(_read(self._folder / "metadata"))
        # Its first releases kept no times.
        times_s = np.array(about.times_s) if about.times_s else np.arange(len(about.poses)) / about.fps
        if len(times_s) != len(about.poses):
            raise ValueError(f"it has {len(times_s)} times for {len(about.poses)} poses")
        return times_s, np.roll(about.poses, 3, axis=1), np.array([about.K])[:, [0, 4, 6, 7]]

    def _pose(self, number: int) -> Floats:
        return super()._pose(number) @ _ARKIT_FROM_OPENCV

    def _frames(self) -> Iterator[tuple[av.VideoFrame, DepthMm | None]]:
        import lzfse

        about, folder = self._about, self._folder / "rgbd"
        for number in self._numbers:
            bgr = _decoded(folder / f"{number}.jpg", cv2.IMREAD_COLOR)
            try:
                depth_m = np.frombuffer(lzfse.decompress(_read(folder / f"{number}.depth")), "<f4")
                if (file := folder / f"{number}.conf").exists():
                    depth_m = np.where(np.frombuffer(lzfse.decompress(_read(file)), np.uint8) > 0, depth_m, 0)
            except lzfse.error as error:
                raise ValueError("its depth is damaged") from error
            rows = about.dh or round((len(depth_m) * about.h / about.w) ** 0.5)
            depth_mm = np.where((depth_m > 0) & (depth_m < 65), depth_m * 1000 + 0.5, 0).astype(np.uint16)
            yield av.VideoFrame.from_ndarray(bgr, format="bgr24"), depth_mm.reshape(rows, -1)


class StrayScanner(_Phone):
    def _table(self, name: str) -> list[list[str]]:
        rows = csv.reader(io.StringIO(_read(self._folder / name).decode("utf-8-sig")))
        return [[cell.strip().lower() for cell in row] for row in rows if "".join(row).strip()]

    def _describe(self) -> tuple[Floats, Floats, Floats]:
        names, *rows = self._table("odometry.csv")

        def columns(*wanted: str) -> Floats:
            if lacking := [name for name in wanted if name not in names]:
                raise ValueError(f"odometry.csv has no column {lacking[0]}")
            return np.array([[row[names.index(name)] for name in wanted] for row in rows], float).reshape(
                -1, len(wanted)
            )

        self._names = columns("frame")[:, 0].astype(int).tolist()
        if "fx" in names:
            matrices = columns("fx", "fy", "cx", "cy")
        else:
            matrices = np.array(self._table("camera_matrix.csv"), float).reshape(1, 9)[:, [0, 4, 2, 5]]
        return columns("timestamp")[:, 0], columns("x", "y", "z", "qx", "qy", "qz", "qw"), matrices

    def _frames(self) -> Iterator[tuple[av.VideoFrame, DepthMm | None]]:
        wanted = set(self._numbers)
        with (self._folder / "rgb.mp4").open("rb") as file, av.open(file, "r") as movie:
            for number, frame in enumerate(itertools.islice(movie.decode(video=0), len(self._names))):
                if number in wanted:
                    yield frame, self._depth(f"{self._names[number]:06}.png")

    def _depth(self, name: str) -> DepthMm | None:
        if not (file := self._folder / "depth" / name).exists():
            return None
        depth_mm = _decoded(file, cv2.IMREAD_ANYDEPTH).astype(np.uint16)
        if (file := self._folder / "confidence" / name).exists():
            depth_mm *= _decoded(file, cv2.IMREAD_GRAYSCALE) > 0
        return depth_mm


_DAMAGE = ValueError, IndexError, KeyError, OSError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, av.FFmpegError


def open_phone(path: Path) -> Recording | None:
    """None if it is neither kind."""
    try:
        top: _Folder = path if path.is_dir() else zipfile.Path(path)
        # A zip may hold the recording's folder, and not its files.
        for folder in (top, *(() if path.is_dir() else zipfile.Path(path).iterdir())):
            for kind, name in (Record3d, "metadata"), (StrayScanner, "odometry.csv"):
                if (folder / name).is_file():
                    return kind(path, folder)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise RefusedError(
            f"{path} is damaged: metadata: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from error
    except _DAMAGE as error:
        raise RefusedError(f"{path} is damaged, or is no recording: {error}") from error
    return None
