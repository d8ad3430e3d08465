"""Empties one camera's card: copies its rolls' movies to the spool, and deletes those that are released."""

import errno
import time
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from robostage.camera_host.spool import Copy, Spool
from robostage.devices.canon import CameraError, Canon
from robostage.devices.canon_process import CanonProcess
from robostage.takes.rolls import BLOCK_BYTES, Hasher, Movie, Roll

_TAIL_BYTES = 16 << 10
_MAX_RETRY_S = 30.0
_MOST_BYTES = 2**32 - 2  # PTP gives the next number for any larger file, and libgphoto2 reads no further


def identify(camera: CanonProcess, path: str, size: int) -> Movie:
    if not 0 < size <= _MOST_BYTES:
        raise CameraError("it is empty, or over 4 GB")
    start = max(size - _TAIL_BYTES, 0)
    tail = camera.call(Canon.read, path, start, size - start)
    return Movie(path=path, size=size, tail=Hasher(tail).hexdigest())


class _Failure(NamedTuple):
    times: int
    retry_s: float
    reason: str


class Card:
    """A movie that can't be read or deleted is tried again ever more rarely. It holds up neither others nor takes."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._copy: Copy | None = None
        self._failures: dict[tuple[str, int, str], _Failure] = {}
        self._wanted: dict[str, list[Movie]] = {}
        self._checked = False

    @property
    def problem(self) -> str:
        failed = [(m, self._failures.get(m.identity)) for movies in self._wanted.values() for m in movies]
        return "; ".join([f"{PurePosixPath(m.path).name} {f.reason}" for m, f in failed if f and f.times > 1][:3])

    def reconnect(self) -> None:
        """It may be another card now. A copy carries on once its movie has been seen again."""
        self._checked = False

    def _holds(self, camera: CanonProcess, movie: Movie) -> bool:
        size = camera.call(Canon.movies).get(movie.path)
        return size == movie.size and identify(camera, movie.path, size).identity == movie.identity

    def _is_due(self, movie: Movie) -> bool:
        return movie.identity not in self._failures or time.monotonic() > self._failures[movie.identity].retry_s

    def _fail(self, movie: Movie, reason: str) -> None:
        times = self._failures[movie.identity].times + 1 if movie.identity in self._failures else 1
        self._failures[movie.identity] = _Failure(
            times, time.monotonic() + min(2.0 ** min(times - 1, 9), _MAX_RETRY_S), reason
        )

    def copy_a_block(self, camera: CanonProcess, rolls: Sequence[Roll]) -> bool:
        """Returns whether there was anything to do."""
        jobs = [(r.id, index, movie) for r in rolls for index, movie in enumerate(r.movies) if not movie.checksum]
        self._wanted["read"] = [movie for _, _, movie in jobs]
        due = [job for job in jobs if self._is_due(job[2])]
        if self._copy and self._copy.job not in (due or jobs):
            self._abandon()
        if not due:
            return False
        movie = self._copy.movie if self._copy else due[0][2]
        try:
            if self._copy is None:
                if movie.size > self._spool.free_bytes:
                    raise OSError(errno.ENOSPC, "it is full")
                self._copy, self._checked = Copy(self._spool, *due[0]), False
            self._advance(camera, self._copy)
        except CameraError:
            self._fail(movie, "can't be read from its card")
        except OSError as error:
            self._abandon()
            self._fail(movie, f"can't be written on its host's disk: {error.strerror}")
        return True

    def _advance(self, camera: CanonProcess, copy: Copy) -> None:
        movie = copy.movie
        if not self._checked:
            self._checked = self._holds(camera, movie)
            if not self._checked:
                self._fail(movie, "is no longer on its card")
        elif copy.size < movie.size:
            copy.add(camera.call(Canon.read, movie.path, copy.size, min(BLOCK_BYTES, movie.size - copy.size)))
        else:
            copy.finish()
            self._failures.pop(movie.identity, None)
            self._copy = None

    def _abandon(self) -> None:
        if self._copy:
            self._copy.abandon()
        self._copy = None

    def clear_one(self, camera: CanonProcess, released: Sequence[Roll]) -> bool:
        """Returns whether there was anything to do."""
        self._wanted["delete"] = [movie for roll in released for movie in roll.movies]
        if (roll := next((roll for roll in released if all(map(self._is_due, roll.movies))), None)) is None:
            return False
        for movie in roll.movies:
            try:
                if self._holds(camera, movie):
                    camera.call(Canon.delete, movie.path)
            except CameraError:
                self._fail(movie, "is safe in its take, but can't be deleted from its card")
                return True
        self._spool.drop(roll, cleared=True)
        return True
