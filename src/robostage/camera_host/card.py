"""Empties one camera's card: copies its rolls' movies to the spool, and deletes those that are released."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from robostage.camera_host.spool import Copy, Spool
from robostage.devices.canon import Canon
from robostage.devices.canon_process import CanonProcess
from robostage.takes.rolls import BLOCK_BYTES, Hasher, Movie, Roll

_TAIL_BYTES = 16 << 10


def identify(camera: CanonProcess, path: str, size: int) -> Movie:
    start = max(size - _TAIL_BYTES, 0)
    tail = camera.call(Canon.read, path, start, size - start) if size else b""
    return Movie(path=path, size=size, tail=Hasher(tail).hexdigest())


class Card:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._copy: Copy | None = None
        self._absent: set[tuple[str, int, str]] = set()
        self._checked = False
        self.problem = ""

    def reconnect(self) -> None:
        """It may be another card now. A copy carries on once its movie has been seen again."""
        self._absent.clear()
        self._checked = False

    def _holds(self, camera: CanonProcess, movie: Movie) -> bool:
        size = camera.call(Canon.movies).get(movie.path)
        return size == movie.size and identify(camera, movie.path, size).identity == movie.identity

    def copy_a_block(self, camera: CanonProcess, rolls: Sequence[Roll]) -> bool:
        """Returns whether there was anything to do."""
        jobs = [(r.id, index, movie) for r in rolls for index, movie in enumerate(r.movies) if not movie.checksum]
        absent = [PurePosixPath(movie.path).name for _, _, movie in jobs if movie.identity in self._absent]
        self.problem = f"its card no longer holds {', '.join(absent[:10])}" if absent else ""
        jobs = [job for job in jobs if job[2].identity not in self._absent]
        if self._copy and self._copy.job not in jobs:
            self._abandon()
        if not jobs:
            return False
        try:
            if self._copy is None:
                if jobs[0][2].size > self._spool.free_bytes:
                    self.problem = "its host's disk is full"
                    return False
                self._copy, self._checked = Copy(self._spool, *jobs[0]), False
            self._advance(camera, self._copy)
        except OSError as error:
            self._abandon()
            self.problem = f"its host's disk refuses the movie: {error.strerror}"
            return False
        return True

    def _advance(self, camera: CanonProcess, copy: Copy) -> None:
        movie = copy.movie
        if not self._checked:
            self._checked = self._holds(camera, movie)
            self._absent |= set() if self._checked else {movie.identity}
        elif copy.size < movie.size:
            copy.add(camera.call(Canon.read, movie.path, copy.size, min(BLOCK_BYTES, movie.size - copy.size)))
        else:
            copy.finish()
            self._copy = None

    def _abandon(self) -> None:
        if self._copy:
            self._copy.abandon()
        self._copy = None

    def clear(self, camera: CanonProcess, released: Roll) -> None:
        for movie in released.movies:
            if self._holds(camera, movie):
                camera.call(Canon.delete, movie.path)
        self._spool.drop(released, cleared=True)
