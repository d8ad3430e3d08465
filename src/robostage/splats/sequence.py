"""A reconstruction on the disk. Each frame holds only what it doesn't share with the first, so any opens at once."""

import functools
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from robostage import files
from robostage.errors import RefusedError
from robostage.splats.cloud import Cloud, joined
from robostage.stored import Stored, read_stored

ABOUT = "splats.json"
_KINDS = Cloud("<f4", *["<f2"] * 7)
_SPARE_BITS = Cloud(8, 0, 0, 0, 0, 6, 4, 0)
"""Of what streaming has fitted. The others change by so little in a frame that rounding would stop them."""
_Three = tuple[float, float, float]


class About(Stored):
    source: str
    settings: dict[str, Any]
    times_s: list[float] = pydantic.Field(min_length=1)
    """After the take's start."""
    rate_hz: float = pydantic.Field(gt=0)
    trained: list[str]
    held_out: list[str]
    calibration: str
    cameras_m: list[_Three] = pydantic.Field(min_length=1)
    centre_m: _Three
    up: _Three
    size_m: float = pydantic.Field(gt=0)
    size_px: tuple[int, int]
    focal_px: float


class Pointer(Stored):
    """A take's derived/splats.json, which names its newest reconstruction."""

    folder: str


def pointer_path(take: Path) -> Path:
    return take / "derived" / ABOUT


def _rounded(values: Any, kind: str, spare_bits: int) -> Any:
    whole = np.ascontiguousarray(values, kind).view(kind.replace("f", "u"))
    return (whole + (1 << int(spare_bits) >> 1)) >> int(spare_bits) << int(spare_bits)


class Sequence:
    def __init__(self, folder: Path) -> None:
        if not (folder / ABOUT).is_file():
            raise RefusedError(f"{folder} holds no {ABOUT}. Give the --out of `robostage reconstruct`")
        self.folder, self.about = folder, read_stored(folder / ABOUT, About)

    def path_of(self, row: int) -> Path:
        return self.folder / "frames" / f"{row:06}.npz"

    @property
    def done(self) -> int:
        """How many frames there are so far."""
        rows = range(len(self.about.times_s))
        return next((row for row in rows if not self.path_of(row).exists()), len(rows))

    def _read(self, row: int) -> tuple[Cloud, Any]:
        if not (path := self.path_of(row)).exists():
            raise RefusedError(f"{self.folder} has no frame {row}. It has {self.done}, counted from 0")
        try:
            with np.load(path) as stored:
                planes = (
                    stored[name].T.copy().view(kind)[..., 0] for name, kind in zip(Cloud._fields, _KINDS, strict=True)
                )
                return Cloud(*(each.astype(np.float32) for each in planes)), np.flatnonzero(stored["shared"])
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise RefusedError(f"{path} is damaged. Remove it, and run `robostage reconstruct` again") from error

    @functools.cached_property
    def _first(self) -> Cloud:
        return self._read(0)[0]

    def cloud(self, row: int) -> Cloud:
        return self.traced(row)[0]

    def traced(self, row: int) -> tuple[Cloud, Any]:
        """Also each Gaussian's row in the first frame, or -1."""
        if row == 0:
            return self._first, np.arange(self._first.size)
        own, shared = self._read(row)
        if not len(shared):
            return own, np.full(own.size, -1)
        return joined([self._first.only(shared), own]), np.append(shared, np.full(own.size, -1))

    def spent_s(self, row: int) -> float:
        with np.load(self.path_of(row)) as stored:
            return float(stored["spent_s"])

    def write(self, row: int, cloud: Cloud, origins: Any, spent_s: float) -> None:
        """Each byte of each value is a plane of its own, which packs far tighter."""
        shared, own = np.bincount(origins[origins >= 0]).astype(bool), cloud.only(origins < 0)
        planes = {
            name: np.ascontiguousarray(_rounded(part, kind, bits * shared.any())[..., None].view(np.uint8).T)
            for name, part, kind, bits in zip(Cloud._fields, own, _KINDS, _SPARE_BITS, strict=True)
        }
        (path := self.path_of(row)).parent.mkdir(exist_ok=True)
        with files.partial_path(path).open("wb") as file:
            np.savez_compressed(file, shared=shared, spent_s=spent_s, **planes)  # type: ignore[arg-type]
        files.commit(path)
