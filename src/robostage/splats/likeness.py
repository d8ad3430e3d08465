"""How alike two pictures are, and where they differ."""

import math
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from robostage.geometry.arrays import Pixels

WINDOW = cv2.getGaussianKernel(11, 1.5).astype(np.float32)
MOST_PSNR_DB = 100.0
_C1, _C2 = np.float32(0.01**2), np.float32(0.03**2)
_SSIM_SHARE = np.float32(0.2)
_MOVED_LEVELS, _MOVED_REACH = 12, np.ones((5, 5), np.uint8)


def blurred(picture: Any) -> Any:
    """With nothing outside it, so that it is its own adjoint."""
    return cv2.sepFilter2D(picture, -1, WINDOW, WINDOW, borderType=cv2.BORDER_CONSTANT)


def moments(made: Any, true: Any) -> tuple[Any, Any, Any, Any]:
    """This and the next two take numbers, arrays or tensors."""
    return made, true, made * made + true * true, made * true


def similarity(made: Any, true: Any, squares: Any, product: Any) -> tuple[Any, Any, Any, Any]:
    """SSIM from blurred moments, and its slopes by the first, the third and the fourth."""
    both, each, spread = made * true, made * made + true * true, product - made * true
    light, shape = both + both + _C1, spread + spread + _C2
    all_light, all_shape = each + _C1, squares - each + _C2
    below = all_light * all_shape
    value = light * shape / below
    half_by_mean = (true * (shape - light) - made * value * (all_shape - all_light)) / below
    return value, half_by_mean + half_by_mean, -value / all_shape, (light + light) / below


def loss_slope(made: Any, true: Any, by_mean: Any, by_squares: Any, by_product: Any) -> Any:
    """Of four fifths L1 and a fifth of 1 - SSIM, given the blurred slopes of `similarity`."""
    sign = (made - true) / (abs(made - true) + _C1)
    return sign - _SSIM_SHARE * (sign + by_mean + (made + made) * by_squares + true * by_product)


def ssim(made: Pixels, true: Pixels) -> float:
    """Wang's, over the pixels whose whole window is in the picture, as a mean of the channels."""
    values = similarity(*map(blurred, moments(made / 255, true / 255)))[0]
    return float(values[5:-5, 5:-5].mean())


def psnr_db(made: Pixels, true: Pixels, where: NDArray[np.bool_] | None = None) -> float:
    count = made.size if where is None else 3 * int(where.sum())
    squares = cv2.norm(made, true, cv2.NORM_L2SQR, mask=None if where is None else where.view(np.uint8))
    return min(10 * math.log10(255**2 * count / squares), MOST_PSNR_DB) if squares else MOST_PSNR_DB


def difference(a: Pixels, b: Pixels) -> Pixels:
    """In the channel that differs most, as a mean of three by three pixels, which a sensor's noise doesn't survive."""
    red, green, blue = cv2.split(cv2.blur(cv2.absdiff(a, b), (3, 3)))
    return cast(Pixels, cv2.max(cv2.max(red, green), blue))


def moved(a: Pixels, b: Pixels) -> NDArray[np.bool_]:
    """The pixels that differ, and two more around them."""
    return np.asarray(cv2.dilate((difference(a, b) > _MOVED_LEVELS).view(np.uint8), _MOVED_REACH) > 0)
