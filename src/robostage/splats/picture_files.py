"""Folders of pictures, in which a movie counts as a folder of its frames."""

import functools
import os
import re
import threading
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
Readers = dict[str, Callable[[], Pixels]]


def read_picture(path: Path) -> Pixels:
    data = np.fromfile(path, np.uint8)
    if not data.size or (bgr := cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)) is None:
        raise RefusedError(f"{path} is not a picture that can be read")
    return cast(Pixels, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))


def write_picture(path: Path, rgb: Pixels) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes())


def name_of(path: str | Path) -> str:
    """Whatever its suffix, its case or the zeros before its numbers, and less the folders that exports add."""
    *folders, stem = (part.casefold() for part in Path(path).with_suffix("").parts)
    whole = "/".join([*(each for each in folders if each not in _PASSED_OVER), stem])
    return re.sub(r"(?<!\d)0+(?=\d)", "", whole)


class _Movie:
    """Its frames are quickest to get in order. Each thread has a decoder of its own."""

    def __init__(self, path: Path) -> None:
        self._path, self._own = path, threading.local()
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
        if number <= getattr(own := self._own, "last", number):
            own.frames = enumerate(self._decoded(self._path))
        own.last = number
        try:
            return cast(Pixels, next(each for n, each in own.frames if n == number).to_ndarray(format="rgb24"))
        except (av.FFmpegError, StopIteration) as error:
            raise RefusedError(f"{self._path}: frame {number} can't be decoded") from error


def pictures_in(folder: Path) -> Readers:
    if not folder.is_dir():
        raise RefusedError(f"there is no folder {folder}")
    found: Readers = {}
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
    for count, path in enumerate(paths):
        if count > MOST_FILES:
            raise RefusedError(f"{folder} has over {MOST_FILES:,} files")
        relative = path.relative_to(folder)
        if any(part.startswith(".") for part in relative.parts):
            continue
        own: Readers = {}
        if path.suffix.lower() in _SUFFIXES:
            own = {name_of(relative): functools.partial(read_picture, path)}
        elif path.suffix.lower() in video.SUFFIXES:
            movie = _Movie(path)
            own = {f"{name_of(relative)}/{n}": functools.partial(movie.frame, n) for n in range(movie.count)}
        if twice := own.keys() & found.keys():
            raise RefusedError(f"{folder} has two pictures named {min(twice)}")
        found |= own
    return found
