"""The host's own disk: a record of each roll, and a copy of its movies.

A Canon can't be read while it films. With a copy here, the network carries on during later takes.
"""

import os
import shutil
import sys
import threading
from pathlib import Path

import pydantic

from robostage import files
from robostage.camera_host.board import Board
from robostage.errors import RefusedError
from robostage.takes.rolls import Hasher, Movie, Roll, RollId, hash_file

_RESERVE_BYTES = 256 << 20
_SYNC_BYTES = 16 << 20  # bounds how long a roll's record waits behind a movie, on a slow SD card


class Spool:
    def __init__(self, folder: Path, board: Board) -> None:
        self._folder, self._board = folder, board
        self._writing = threading.RLock()
        folder.mkdir(parents=True, exist_ok=True)
        if (lock := files.try_lock(folder / ".lock")) is None:
            raise RefusedError(f"another host is using {folder}")
        self._lock = lock
        for path in folder.glob(".*.partial"):
            path.unlink()
        for path in folder.glob("*.roll"):
            try:
                board.post_roll(Roll.model_validate_json(path.read_bytes()))
            except pydantic.ValidationError:
                print(f"{path} is damaged. The take's own record will replace it", file=sys.stderr)

    @property
    def free_bytes(self) -> int:
        return max(shutil.disk_usage(self._folder).free - _RESERVE_BYTES, 0)

    def _record_path(self, roll_id: RollId) -> Path:
        return self._folder / "{}.{}.roll".format(*roll_id)

    def movie_path(self, roll_id: RollId, index: int) -> Path:
        return self._folder / "{}.{}.{}.movie".format(*roll_id, index)

    def replace(self, old: Roll | None, new: Roll, sync: bool = True) -> bool:
        """Unless another thread has changed the roll since `old` was read."""
        with self._writing:
            if self._board.roll(new.id) is not old:
                return False
            if new.gone:
                for index in range(len(old.movies) if old else 0):
                    self.movie_path(new.id, index).unlink(missing_ok=True)
                self._record_path(new.id).unlink(missing_ok=True)
            else:
                files.write_whole(self._record_path(new.id), new.model_dump_json(), sync)
            self._board.post_roll(new, urgent=sync)
            return True

    def adopt(self, roll: Roll) -> None:
        """Take over from another host, or from this one before it lost its disk."""
        with self._writing:
            if (old := self._board.roll(roll.id)) is None or old.handovers < roll.handovers:
                copies = [(movie.identity, movie.checksum) for movie in old.movies] if old and not old.gone else []
                movies = tuple(
                    movie.model_copy(update={"checksum": dict(copies[index : index + 1]).get(movie.identity, "")})
                    for index, movie in enumerate(roll.movies)
                )
                self.replace(old, roll.but(movies=movies, gone=False, cleared=False))

    def drop(self, roll: Roll, cleared: bool) -> None:
        with self._writing:
            old = self._board.roll(roll.id)
            if cleared or (old and not old.gone):
                self.replace(old, roll.but(gone=True, cleared=cleared))

    def set_checksum(self, roll_id: RollId, index: int, movie: Movie, checksum: str) -> bool:
        with self._writing:
            roll = self._board.roll(roll_id)
            if roll is None or roll.gone or roll.movies[index : index + 1] != (movie,):
                return False
            movies = (*roll.movies[:index], movie.model_copy(update={"checksum": checksum}), *roll.movies[index + 1 :])
            return self.replace(roll, roll.but(movies=movies))

    def recheck(self, roll_id: RollId, index: int, movie: Movie) -> None:
        """Have the movie read from its card again, if the copy here has gone bad."""
        try:
            is_whole = hash_file(self.movie_path(roll_id, index)).hexdigest() == movie.checksum
        except OSError:
            is_whole = False
        if not is_whole:
            self.set_checksum(roll_id, index, movie, "")


class Copy:
    """One movie on its way from the card. The checksum is of what the camera sent, so it covers this disk too."""

    def __init__(self, spool: Spool, roll_id: RollId, index: int, movie: Movie) -> None:
        self.job, self.movie, self.size = (roll_id, index, movie), movie, 0
        self._spool, self._path, self._hasher = spool, spool.movie_path(roll_id, index), Hasher()
        self._file = files.partial_path(self._path).open("wb")

    def add(self, block: bytearray) -> None:
        self._hasher.update(block)
        self._file.write(block)
        self.size += len(block)
        if self.size % _SYNC_BYTES < len(block):
            os.fdatasync(self._file.fileno())

    def finish(self) -> None:
        self._file.close()
        files.commit(self._path)
        if not self._spool.set_checksum(*self.job, self._hasher.hexdigest()):
            self._path.unlink(missing_ok=True)

    def abandon(self) -> None:
        files.partial_path(self._path).unlink(missing_ok=True)
        self._file.raw.close()
