"""Objects, from wherever a user has them."""

import re
from pathlib import Path

from robostage.errors import RefusedError
from robostage.grasps import meshes, scans
from robostage.grasps.simulation import at_rest
from robostage.grasps.things import Thing


def file_of(path: Path) -> Path:
    """A folder of `splats cut` stands for its splats, and one of a dataset for its mesh."""
    found = next((each for each in (path / "splats.ply", path / "mesh.obj", path) if each.is_file()), None)
    if found is None or found.suffix.lower() not in meshes.SUFFIXES:
        raise RefusedError(f"{path} is neither a folder of `splats cut`, nor a file of {', '.join(meshes.SUFFIXES)}")
    if found.stat().st_size > meshes.MOST_BYTES:
        raise RefusedError(f"{found} is over {meshes.MOST_BYTES >> 20} MB")
    return found


def name_of(path: Path) -> str:
    """Safe in a path and in a spreadsheet."""
    file = file_of(path).absolute()
    return (
        re.sub(r"\W+", "_", file.parent.name if file.stem in ("splats", "mesh") else file.stem).strip("_")[:50]
        or "object"
    )


def read_thing(path: Path, unit: meshes.Unit = "auto") -> Thing:
    read = scans.thing_of_splat if scans.is_splat(file := file_of(path)) else meshes.thing_of_mesh
    return at_rest(read(name_of(path), file, unit))
