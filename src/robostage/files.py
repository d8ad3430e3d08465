"""Where the package's own files are, and writes that survive a crash."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from robostage.errors import RefusedError

_KEEP_SIZE = 1
_fallocate = ctypes.CDLL(None, use_errno=True).fallocate  # os.posix_fallocate takes no flags


def cache_folder(name: str) -> Path:
    """For what costs minutes to make, and can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "robostage" / name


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


def sync_file_system(path: Path) -> None:
    """For thousands of new files, at the cost of one wait."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        ctypes.CDLL(None).syncfs(descriptor)
    finally:
        os.close(descriptor)


def partial_path(path: Path) -> Path:
    """The hidden name under which a file grows until `commit` gives it its own."""
    return path.with_name(f".{path.name}.partial")


def commit(path: Path) -> None:
    sync_to_disk(partial_path(path))
    partial_path(path).replace(path)
    sync_to_disk(path.parent)


def write_whole(path: Path, text: str, sync: bool = True) -> None:
    """Leave either the old file or the new one, whenever the process dies. It uses any room set aside for it."""
    partial_path(path).touch()
    with partial_path(path).open("r+b") as file:
        file.write(text.encode())
        file.truncate()
    if sync:
        commit(path)
    else:
        partial_path(path).replace(path)


def set_aside(path: Path, size: int) -> None:
    """Make a file that can be written over on a full disk. Space that was freed instead could go to another program."""
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)


def keep_room(file: IO[bytes], end: int) -> None:
    """Let a file grow to `end` even if the disk fills. Its size stays as it is."""
    start = os.fstat(file.fileno()).st_size
    failed = _fallocate(file.fileno(), _KEEP_SIZE, ctypes.c_int64(start), ctypes.c_int64(end - start))
    if failed and (number := ctypes.get_errno()) != errno.EOPNOTSUPP:
        raise OSError(number, os.strerror(number))


@contextlib.contextmanager
def waiting_for_lock(path: Path) -> Iterator[None]:
    with path.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def try_lock(path: Path) -> IO[bytes] | None:
    """A lock that lasts until it is closed or its process dies, or None while someone else holds it."""
    lock = path.open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def write_all(file: IO[bytes], data: bytes | memoryview) -> None:
    """An unbuffered file takes only part of a write as its disk fills, and raises on the next."""
    left = memoryview(data)
    while left:
        left = left[file.write(left) :]


def write_past_cache(file: IO[bytes], data: memoryview) -> None:
    """Straight to the disk where it and the data's alignment allow. The data must start on a page of memory.

    That saves a copy, and gigabytes don't pile up in memory and hold up other syncs.
    """
    flags = fcntl.fcntl(file, fcntl.F_GETFL) & ~os.O_DIRECT
    is_aligned = len(data) % mmap.PAGESIZE == file.tell() % mmap.PAGESIZE == 0
    with contextlib.suppress(OSError):
        fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_DIRECT * is_aligned)
    write_all(file, data)


def forget_cached(path: Path) -> None:
    """So that the next read comes from the disk."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
