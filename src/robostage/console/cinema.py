"""A take's reconstruction, drawn here for wherever a page's 3D view is looked from."""

import functools
from pathlib import Path

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.splats.sequence import Pointer, Sequence, pointer_path
from robostage.splats.view import NEAR_SIZES, View
from robostage.stored import read_stored


class Cinema:
    def __init__(self, sequence: Sequence) -> None:
        self._about, self._cloud_at = sequence.about, functools.lru_cache(1)(sequence.cloud)
        self.times_s = np.array(self._about.times_s[: sequence.done])

    def picture(self, time_s: float, lens: Lens, world_from_camera: Floats) -> Pixels | None:
        """None at a time that it doesn't cover."""
        from robostage.splats.raster import picture_of  # the live console has no use for numba

        row = int(np.abs(self.times_s - time_s).argmin())
        if abs(offset_s := float(time_s - self.times_s[row])) > 0.51 / self._about.rate_hz:
            return None
        view = View(lens, world_from_camera, offset_s, 0.0, NEAR_SIZES * self._about.size_m)
        return picture_of(self._cloud_at(row), view)


def cinema_of(take: Path) -> Cinema | None:
    """Of its newest reconstruction, if that is still where it was written."""
    try:
        sequence = Sequence(Path(read_stored(pointer_path(take), Pointer).folder))
    except (OSError, RefusedError):
        return None
    return Cinema(sequence) if sequence.done and sequence.about.source == take.resolve().name else None
