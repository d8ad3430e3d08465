"""What can be wrong with one picture, as a few numbers."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from robostage.geometry.arrays import Floats, Pixels

WIDEST_PX = 480
_BLUR_PX = 2.0
_CELLS = 24, 16


class Look(NamedTuple):
    brightest: float
    """The level that 1% of it is above."""
    clipped: float
    """The share that is white."""
    blur_px: float
    """The width of its strongest edges, as a Gaussian's deviation, at up to `WIDEST_PX`."""
    change: float
    """In grey levels, of the part that changed most since the look before."""


class Looker:
    def __init__(self) -> None:
        self._cells: Floats | None = None

    def look(self, grey: Pixels) -> Look:
        if (shrink := math.ceil(grey.shape[1] / WIDEST_PX)) > 1:
            grey = np.asarray(
                cv2.resize(
                    grey, (grey.shape[1] // shrink, max(grey.shape[0] // shrink, 1)), interpolation=cv2.INTER_AREA
                )
            )
        below = np.cumsum(cv2.calcHist([grey], [0], None, [256], [0, 256])) / grey.size
        plain = grey.astype(np.float32)
        cells, before = np.asarray(cv2.resize(plain, _CELLS, interpolation=cv2.INTER_AREA), float), self._cells
        self._cells = cells
        # Blurring again flattens a sharp edge a lot, and a soft one hardly at all.
        sharp, soft = (_steepest(each) for each in (plain, cv2.GaussianBlur(plain, (0, 0), _BLUR_PX)))
        blur_px = _BLUR_PX / math.sqrt(max((sharp / soft) ** 2 - 1, 0.01)) if soft > 12 else 0.0
        change = math.inf if before is None else float(np.abs(cells - before).max())
        return Look(float(np.searchsorted(below, 0.99)), float(1 - below[249]), blur_px, change)


def _steepest(grey: cv2.typing.MatLike) -> float:
    slopes = cv2.magnitude(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))[::2, ::2].ravel()
    return float(np.partition(slopes, rank := int(0.997 * (len(slopes) - 1)))[rank])
