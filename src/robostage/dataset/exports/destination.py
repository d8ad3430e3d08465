"""An export appears whole or not at all, and replaces only an earlier export that nobody has touched."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from robostage import files
from robostage.errors import RefusedError

MANIFEST = ".robostage-export.json"


def _listing(folder: Path) -> dict[str, list[int]]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name != MANIFEST)
    return {str(path.relative_to(folder)): [(stat := path.lstat()).st_size, stat.st_mtime_ns] for path in paths}


def check_replaceable(out: Path) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise RefusedError(f"{out} is a file, and an export is a folder. Name another")
    written = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        written = dict(json.loads((out / MANIFEST).read_bytes()))
    links = [path.name for path in out.iterdir() if path.is_symlink()]
    if foreign := [name for name, state in _listing(out).items() if written.get(name) != state] + links:
        raise RefusedError(
            f"{out} holds {min(foreign)}, which no export wrote or which has changed since. Name another folder"
        )


@contextlib.contextmanager
def whole(out: Path) -> Iterator[Path]:
    """A hidden folder to write in, which becomes `out` if all goes well."""
    check_replaceable(out)
    if Path.cwd().is_relative_to(out):
        raise RefusedError(
            f"{out} is the current folder or holds it, and an export replaces its folder. Name a new one"
        )
    work = files.partial_path(out)
    work.mkdir(parents=True, exist_ok=True)
    if (lock := files.try_lock(work / "lock")) is None:
        raise RefusedError(f"another export is writing {out}")
    with lock:
        try:
            for left_by_a_crash in work / "new", work / "old":
                shutil.rmtree(left_by_a_crash, ignore_errors=True)
            (work / "new").mkdir()
            yield work / "new"
            (work / "new" / MANIFEST).write_text(json.dumps(_listing(work / "new")))
            files.sync_file_system(work)
            check_replaceable(out)
            if out.exists():
                out.rename(work / "old")
            (work / "new").rename(out)
        finally:
            shutil.rmtree(work, ignore_errors=True)
