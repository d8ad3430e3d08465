"""How an image of any size becomes a network's square: each pixel is the mean of four evenly spread samples.

Its cost is the same for any image. The cache of frames does it here, and a policy's file by the same formula.
"""

from typing import Any, cast

import cv2
import numpy as np

from robostage.geometry.arrays import Pixels

SAMPLES = 2
"""Along each side of a pixel."""


def sampled(counting: Any, side_px: Any, size_px: int) -> Any:
    """The rows or columns that are read. `counting` runs from 0 to below SAMPLES * size_px, in numpy or torch."""
    return (2 * counting + 1) * side_px // (2 * SAMPLES * size_px)


def shrink(rgb: Pixels, size_px: int) -> Pixels:
    rows, columns = (sampled(np.arange(SAMPLES * size_px), side_px, size_px) for side_px in rgb.shape[:2])
    return cast(
        Pixels, cv2.resize(rgb.take(rows, 0).take(columns, 1), (size_px, size_px), interpolation=cv2.INTER_AREA)
    )
