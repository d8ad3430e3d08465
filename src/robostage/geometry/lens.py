"""Camera intrinsics, in OpenCV's convention: the centre of the first pixel is (0, 0)."""

import math

import numpy as np

from robostage.geometry.arrays import Floats


def pinhole_matrix(size_px: tuple[int, int], horizontal_fov_deg: float) -> Floats:
    """K of a centred lens with square pixels."""
    width, height = size_px
    focal_px = width / 2 / math.tan(math.radians(horizontal_fov_deg) / 2)
    return np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])
