"""A take's reconstruction, drawn here for wherever a page's 3D view is looked from."""

import contextlib
import functools
from pathlib import Path

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.splats.sequence import ABOUT, Pointer, Sequence, pointer_path
from robostage.splats.view import NEAR_SIZES, View
from robostage.stored import read_stored


class Cinema:
    def __init__(self, folder: Path, source: str) -> None:
        self._folder, self._source, self._version = folder, source, (0, 0)
        self._catch_up()

    def _catch_up(self) -> None:
        """With a run that is still going, or was begun again."""
        version = (self._folder / ABOUT).stat().st_mtime_ns, (self._folder / "frames").stat().st_mtime_ns
        if version != self._version:
            if (sequence := Sequence(self._folder)).about.source != self._source:
                raise RefusedError(f"{self._folder} now holds another take's reconstruction")
            self.about, self._cloud_at = sequence.about, functools.lru_cache(1)(sequence.cloud)
            self.times_s, self._version = np.array(self.about.times_s[: max(sequence.done, 1)]), version

    def picture(self, time_s: float, lens: Lens, world_from_camera: Floats) -> Pixels | None:
        """None at a time that it doesn't cover, or no longer does."""
        from robostage.splats.raster import picture_of  # the live console has no use for numba

        with contextlib.suppress(OSError, RefusedError):
            self._catch_up()
            row = int(np.abs(self.times_s - time_s).argmin())
            if abs(offset_s := float(time_s - self.times_s[row])) <= 0.51 / self.about.rate_hz:
                view = View(lens, world_from_camera, offset_s, 0.0, NEAR_SIZES * self.about.size_m)
                return picture_of(self._cloud_at(row), view)
        return None


def cinema_of(take: Path) -> Cinema | None:
    """Of its newest reconstruction, if that is still where it was written."""
    try:
        return Cinema(Path(read_stored(pointer_path(take), Pointer).folder), take.resolve().name)
    except (OSError, RefusedError):
        return None
