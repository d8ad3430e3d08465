"""Folders of pictures, in which a movie counts as a folder of its frames."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.media import video

MOST_FILES = 2_000_000
_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_PASSED_OVER = {"images", "test"}
Name = tuple[str, ...]


def read_picture(path: Path) -> Pixels:
    data = np.fromfile(path, np.uint8)
    if not data.size or (bgr := cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)) is None:
        raise RefusedError(f"{path} is not a picture that can be read")
    return cast(Pixels, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))


def write_picture(path: Path, rgb: Pixels) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes())


def name_of(path: str | Path) -> Name:
    """Whatever its suffix, its case or the zeros before a number, and less the folders that exports add."""
    *folders, stem = (part.casefold() for part in Path(path).with_suffix("").parts)
    parts = [*(each for each in folders if each not in _PASSED_OVER), stem]
    return tuple(part.lstrip("0").zfill(6) if part.isdecimal() else part for part in parts)


class _Movie:
    """Its frames are asked for in order."""

    def __init__(self, path: Path) -> None:
        self._path, self._frames = path, enumerate(self._decoded(path))
        try:
            with av.open(f"file:{path}") as container:
                self.count = sum(packet.size > 0 for packet in container.demux(video=0))
        except (av.FFmpegError, IndexError) as error:
            raise RefusedError(f"{path} is no video") from error

    @staticmethod
    def _decoded(path: Path) -> Iterator[av.VideoFrame]:
        with av.open(f"file:{path}") as container:
            yield from container.decode(video=0)

    def frame(self, number: int) -> Pixels:
        try:
            return cast(Pixels, next(each for n, each in self._frames if n == number).to_ndarray(format="rgb24"))
        except (av.FFmpegError, StopIteration) as error:
            raise RefusedError(f"{self._path}: frame {number} can't be decoded") from error


def pictures_in(folder: Path) -> dict[Name, Callable[[], Pixels]]:
    if not folder.is_dir():
        raise RefusedError(f"there is no folder {folder}")
    found: dict[Name, Callable[[], Pixels]] = {}
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
    for count, path in enumerate(paths):
        if count > MOST_FILES:
            raise RefusedError(f"{folder} has over {MOST_FILES:,} files")
        relative = path.relative_to(folder)
        if any(part.startswith(".") for part in relative.parts):
            continue
        own: dict[Name, Callable[[], Pixels]] = {}
        if path.suffix.lower() in _SUFFIXES:
            own = {name_of(relative): functools.partial(read_picture, path)}
        elif path.suffix.lower() in video.SUFFIXES:
            movie = _Movie(path)
            own = {(*name_of(relative), f"{n:06}"): functools.partial(movie.frame, n) for n in range(movie.count)}
        if twice := own.keys() & found.keys():
            raise RefusedError(f"{folder} has two pictures named {'/'.join(min(twice))}")
        found |= own
    return found
