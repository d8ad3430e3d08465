"""Samples in the order of time."""

import numpy as np
from numpy.typing import ArrayLike

from robostage.geometry.arrays import Ints


def newest_by(times_s: ArrayLike, at_s: ArrayLike) -> Ints:
    """The last sample that had been measured at each time, or -1. Episodes and running policies both match by this."""
    return np.asarray(np.searchsorted(times_s, np.add(at_s, 1e-9), side="right") - 1, np.int64)
