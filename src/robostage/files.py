"""Where the package's own files are, and writes that survive a crash."""

import fcntl
import functools
import os
from pathlib import Path
from typing import IO

from robostage.errors import RefusedError


@functools.cache
def share_dir() -> Path:
    """The folder that holds launch/, params/ and urdf/: a checkout, or share/robostage under the install prefix."""
    for parent in Path(__file__).resolve().parents:
        for folder in (parent / "share" / "robostage", parent):
            if (folder / "urdf" / "stage.urdf").is_file():
                return folder
    raise RefusedError("this installation of robostage has lost its share/robostage folder. Install it again")


def sync_to_disk(path: Path) -> None:
    """Return once a file's bytes, or a folder's entries, would outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def partial_path(path: Path) -> Path:
    """The hidden name under which a file grows until `commit` gives it its own."""
    return path.with_name(f".{path.name}.partial")


def commit(path: Path) -> None:
    sync_to_disk(partial_path(path))
    partial_path(path).replace(path)
    sync_to_disk(path.parent)


def write_whole(path: Path, text: str) -> None:
    """Leave either the old file or the new one, whenever the process dies."""
    partial_path(path).write_text(text, encoding="utf-8")
    commit(path)


def try_lock(path: Path) -> IO[bytes] | None:
    """A lock that lasts until it is closed or its process dies, or None while someone else holds it."""
    lock = path.open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock
