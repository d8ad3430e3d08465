"""A rigid object as physics needs it, and the file of its ranked grasps."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robostage import files
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.rig.fields import Section
from robostage.stored import FORMAT_VERSION

_LARGEST_ARRAY = 2 << 30
_ON_TABLE_M, _UPRIGHT = 0.015, 0.98


def read_arrays(path: Path, *keys: str) -> dict[str, Any]:
    """Of an .npz file. Nothing is unpickled."""
    arrays, key = {}, ""
    try:
        with zipfile.ZipFile(path) as file:
            for key in keys:
                if file.getinfo(f"{key}.npy").file_size > _LARGEST_ARRAY:
                    raise ValueError(f"it is over {_LARGEST_ARRAY >> 30} GB")
                arrays[key] = np.lib.format.read_array(file.open(f"{key}.npy"), allow_pickle=False)
    except KeyError as error:
        raise RefusedError(f"{path} has no key {key}") from error
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        why = "it holds pickled objects, which are never loaded" if "allow_pickle" in str(error) else error
        raise RefusedError(f"{path}: {key and f'{key}: '}{why}") from error
    return arrays


def read_own(path: Path, *keys: str) -> dict[str, Any]:
    if (version := read_arrays(path, "format_version")["format_version"]) > FORMAT_VERSION:
        raise RefusedError(f"{path} has format version {version}, which needs a newer RoboStage")
    return read_arrays(path, *keys)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.partial_path(path).open("wb") as file:
        np.savez(file, **arrays)
    files.commit(path)


def write_own(path: Path, arrays: Mapping[str, Any]) -> None:
    write_arrays(path, {"format_version": FORMAT_VERSION, **arrays})


class Solid(NamedTuple):
    """Its frame is at its centre of mass, and has z up as it rests."""

    corners_m: Floats
    part_of_corner: Ints
    """Each part is the convex hull of its corners."""
    mass_kg: float
    inertia_kg_m2: Floats

    @property
    def parts_m(self) -> list[Floats]:
        return [self.corners_m[self.part_of_corner == part] for part in np.unique(self.part_of_corner)]

    @property
    def height_m(self) -> float:
        """Of its frame above the table."""
        return -float(self.corners_m[:, 2].min())


class Ranking(NamedTuple):
    """Grasps of one object, the best first."""

    solid: Solid
    object_from_tools: Floats
    chances: Floats
    """Of each outcome, the first of which is that it holds."""
    object_from_moved: Floats
    """Where each grasp leaves the object once the jaws have closed."""
    world_from_object: Floats
    """Where it was scanned, or NaN."""

    def save(self, path: Path) -> None:
        write_own(path, self.solid._asdict() | dict(zip(self._fields[1:], self[1:], strict=True)))


class Placed(Section):
    """A ranked object on the table."""

    ranked: str
    at: tuple[float, float, float] | None = None
    """x and y in metres, and yaw in degrees."""
    as_scanned: bool = False

    @classmethod
    def parse(cls, text: str) -> "Placed":
        """FILE.npz for anywhere, FILE.npz@X,Y,YAW, or FILE.npz@ for where it was scanned."""
        path, has_place, place = text.rpartition("@") if not text.endswith(".npz") else (text, "", "")
        ranking = read_ranking(file := Path(path or text).expanduser().absolute())
        if has_place and not place.strip():
            scanned = ranking.world_from_object
            if not abs(scanned[2, 3] - ranking.solid.height_m) < _ON_TABLE_M or scanned[2, 2] < _UPRIGHT:
                raise RefusedError("this object was not scanned standing on the arm's table. Give at:=x,y,yaw_deg")
            return cls(ranked=str(file), as_scanned=True)
        try:
            x_m, y_m, yaw_deg = map(float, re.split(r"[,;\s]+", place.strip(" []()"))) if has_place else (0, 0, 0)
        except ValueError as error:
            raise RefusedError(f"{place!r} is not x,y,yaw_deg") from error
        if not (abs(x_m) < 5 > abs(y_m) and abs(yaw_deg) <= 360):
            raise RefusedError(f"{place!r} is not x and y in metres, and a yaw in degrees")
        return cls(ranked=str(file), at=(x_m, y_m, yaw_deg) if has_place else None)

    def world_from_object(self, ranking: Ranking) -> Floats | None:
        if self.at is None:
            return ranking.world_from_object if self.as_scanned else None
        return poses.pose((*self.at[:2], ranking.solid.height_m), poses.rotation_from_rpy(0, 0, np.radians(self.at[2])))


def read_ranking(path: Path) -> Ranking:
    arrays = read_own(path, *Solid._fields, *Ranking._fields[1:])
    return Ranking(Solid(*(arrays.pop(key) for key in Solid._fields)), **arrays)
