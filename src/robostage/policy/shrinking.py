"""How an image of any size becomes a network's square: each pixel is the mean of four evenly spread samples.

Its cost is the same for any image. Rows are averaged in pairs and then columns, in bytes, with halves rounded to even.
The cache of frames does that here, and a policy's file in `learning.resizing`.
"""

from typing import cast

import cv2
import numpy as np

from robostage.geometry.arrays import Ints, Pixels


def sample_places(size_px: int) -> Ints:
    """Of each pixel's first sample along a side, and of its second, in quarters of a pixel."""
    return np.arange(1, 4 * size_px, 2).reshape(size_px, 2).T


def shrink(rgb: Pixels, size_px: int) -> Pixels:
    for _ in "rows", "columns":
        first, second = rgb.take(sample_places(size_px) * len(rgb) // (4 * size_px), 0)
        rgb = cast(Pixels, cv2.transpose(cv2.addWeighted(first, 0.5, second, 0.5, 0)))
    return rgb
