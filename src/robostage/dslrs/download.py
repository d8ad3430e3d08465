"""Brings one movie from a host into its take, and into the second copy."""

import mmap
import shutil
import threading
from pathlib import Path

from robostage import files
from robostage.dslrs.client import HostClient, HostError
from robostage.errors import RefusedError
from robostage.takes.rolls import Hasher, hash_file

_BLOCK_BYTES = 4 << 20


def holds(path: Path, checksum: str) -> bool:
    return path.exists() and hash_file(path).hexdigest() == checksum


def download(client: HostClient, url: str, size: int, checksum: str, path: Path, stop: threading.Event) -> None:
    """Returns once `path` is verified and on the disk. An attempt that is cut short leaves its bytes to the next."""
    partial = files.partial_path(path)
    if not path.parent.exists():
        path.parent.mkdir(exist_ok=True)
        files.sync_to_disk(path.parent.parent)
    hasher = hash_file(partial) if partial.exists() else Hasher()
    with partial.open("ab", buffering=0) as file:
        try:
            if (done := file.tell()) < size:
                with client.open("GET", url, headers={"Range": f"bytes={done}-"}) as response:
                    buffer = memoryview(mmap.mmap(-1, _BLOCK_BYTES, mmap.MAP_PRIVATE))
                    while done < size and not stop.is_set():
                        with client.guarded():
                            count = response.readinto(buffer[: min(size - done, _BLOCK_BYTES - done % _BLOCK_BYTES)])
                        if not count:
                            break
                        hasher.update(buffer[:count])
                        files.write_past_cache(file, buffer[:count])
                        done += count
                    if response.length:
                        raise HostError(f"{client.name} is down (cut off)")
        except HostError as error:
            if error.status not in (404, 416):
                raise
    if hasher.hexdigest() != checksum:
        partial.unlink()
        client.ask("POST", f"{url}/recheck")
        raise RefusedError("its movie arrived corrupt, and is being fetched again")
    files.commit(path)


def share_a_disk(one: Path, other: Path) -> bool:
    return one.exists() and one.stat().st_dev == other.stat().st_dev


def copy_again(movie: Path, take: Path, second_copy: Path, checksum: str) -> Path:
    """The folder is never made here, so that one inside a disk that is not mounted is missed."""
    if not second_copy.is_dir():
        raise RefusedError(f"the second copy's folder {second_copy} is not there, so movies stay on their cards")
    path = second_copy / take.name / movie.relative_to(take)
    if path.exists() and path.samefile(movie):
        raise RefusedError(f"{second_copy} is the folder of takes itself. Name another in recording.second_copy")
    if not holds(path, checksum):
        if path.exists():
            raise RefusedError(f"{path} is another movie, or is damaged. Move it away")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(movie, files.partial_path(path))
        files.forget_cached(files.partial_path(path))
        if not holds(files.partial_path(path), checksum):
            raise RefusedError(f"{path} didn't read back as it was written")
        files.commit(path)
        for folder in path.parents[1:4]:
            files.sync_to_disk(folder)
    return path
