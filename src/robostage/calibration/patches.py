"""Finds where patches of one image lie in another, to a few hundredths of a pixel, whatever the two exposures."""

import math
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import ArrayLike

from robostage.control.compiled import compiled_for_threads, compiled_inner
from robostage.geometry.arrays import Floats, Pixels

_ITERATIONS = 14
_SETTLED = 0.01
_SHAPE_DAMPING = 0.02
_LEAST_NOISE = 0.3  # grey levels, of rounding


class Found(NamedTuple):
    pixels: Floats
    likeness: Floats
    """Normalised correlation, and 0 where a patch left either image or never settled."""
    deviation_px: Floats
    """Along the direction that the patch fixes worst, such as along an edge."""


def softened(grey: Pixels, sigma_px: float = 0.7) -> Pixels:
    """Sampling between pixels is only true of an image that has no detail as fine as they are."""
    return cast(Pixels, cv2.GaussianBlur(grey, (0, 0), sigma_px))


def align(
    source: Pixels,
    source_px: Floats,
    target: Pixels,
    guess_px: Floats,
    source_axes: ArrayLike = ((1, 0), (0, 1)),
    target_axes: ArrayLike = ((1, 0), (0, 1)),
    radius: ArrayLike = 6,
    reshape: bool = False,
) -> Found:
    """Each patch has 2 `radius` + 1 samples a side. The columns of its axes are its steps in that image.

    With `reshape`, the target's axes are only a guess too.
    """
    count = len(source_px)
    axes = [np.array(np.broadcast_to(each, (count, 2, 2)), float, order="C") for each in (source_axes, target_axes)]
    found = Found(np.array(guess_px, float, order="C"), np.zeros(count), np.full(count, np.inf))
    radii = np.array(np.broadcast_to(radius, count), np.int64)
    images = np.ascontiguousarray(source), np.ascontiguousarray(target)
    _align(*images, np.array(source_px, float, order="C"), axes[0], axes[1], radii, 9 if reshape else 5, *found)
    return found


@compiled_inner
def _sample(image: Pixels, centre: Floats, axes: Floats, radius: int, values: Floats) -> bool:
    reach_x = radius * (abs(axes[0, 0]) + abs(axes[0, 1]))
    reach_y = radius * (abs(axes[1, 0]) + abs(axes[1, 1]))
    if not (reach_x <= centre[0] < image.shape[1] - 1.01 - reach_x):
        return False
    if not (reach_y <= centre[1] < image.shape[0] - 1.01 - reach_y):
        return False
    index = 0
    for v in range(-radius, radius + 1):
        for u in range(-radius, radius + 1):
            x, y = centre[0] + axes[0, 0] * u + axes[0, 1] * v, centre[1] + axes[1, 0] * u + axes[1, 1] * v
            column, row, one = np.uint32(x), np.uint32(y), np.uint32(1)
            right, down = x - column, y - row
            upper = image[row, column] * (1 - right) + image[row, column + one] * right
            lower = image[row + one, column] * (1 - right) + image[row + one, column + one] * right
            values[index] = upper + (lower - upper) * down
            index += 1
    return True


@compiled_inner
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@compiled_inner
def _centre(values: Floats, count: int) -> float:
    """Take the mean out, and return the length of what is left."""
    mean = 0.0
    for i in range(count):
        mean += values[i]
    for i in range(count):
        values[i] -= mean / count
    return math.sqrt(_dot(values, values, count))


@compiled_inner
def invert(matrix: Floats, size: int) -> None:
    """The top left of a positive definite matrix, in place."""
    for pivot in range(size):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for j in range(size):
            matrix[pivot, j] *= scale
        for i in range(size):
            if i != pivot:
                factor, matrix[i, pivot] = matrix[i, pivot], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[pivot, j]


@compiled_for_threads
def _align(
    source: Pixels,
    target: Pixels,
    source_px: Floats,
    source_axes: Floats,
    target_axes: Floats,
    radii: np.typing.NDArray[np.int64],
    unknowns: int,
    target_px: Floats,
    likeness: Floats,
    deviation_px: Floats,
) -> None:
    """Inverse compositional Lucas-Kanade, with gain and offset projected out of the slopes.

    The unknowns are a shift, a difference in blur, which would otherwise pull a lopsided patch aside, and a shape.
    """
    most = (2 * radii.max() + 3) ** 2 if len(radii) else 0
    wide, wanted, seen, slopes = np.empty(most), np.empty(most), np.empty(most), np.empty((9, most))
    inverse, pull, step = np.empty((9, 9)), np.zeros(9), np.zeros(9)
    for n in range(len(radii)):
        radius, centre, axes = radii[n], target_px[n], target_axes[n]
        side, count = 2 * radius + 3, 0
        if not _sample(source, source_px[n], source_axes[n], radius + 1, wide):
            continue
        for v in range(-radius, radius + 1):
            for u in range(-radius, radius + 1):
                at = (v + radius + 1) * side + u + radius + 1
                gx, gy = (wide[at + 1] - wide[at - 1]) / 2, (wide[at + side] - wide[at - side]) / 2
                wanted[count], slopes[0, count], slopes[1, count] = wide[at], gx, gy
                slopes[2, count] = wide[at + 1] + wide[at - 1] - 2 * wide[at]
                slopes[3, count] = wide[at + side] + wide[at - side] - 2 * wide[at]
                slopes[4, count] = wide[at + side + 1] + wide[at - side - 1] - wide[at + side - 1] - wide[at - side + 1]
                slopes[5, count], slopes[6, count] = gx * u, gx * v
                slopes[7, count], slopes[8, count] = gy * u, gy * v
                count += 1
        length = _centre(wanted, count)
        if length < 1.0:
            continue
        for i in range(unknowns):
            _centre(slopes[i], count)
            along = _dot(slopes[i], wanted, count) / length**2
            for k in range(count):
                slopes[i, k] -= along * wanted[k]
            for j in range(i + 1):
                inverse[i, j] = inverse[j, i] = _dot(slopes[i], slopes[j], count)
            inverse[i, i] = inverse[i, i] * (1 + _SHAPE_DAMPING * (i > 4)) + 1e-3
        invert(inverse, unknowns)
        for iteration in range(_ITERATIONS):
            if not _sample(target, centre, axes, radius, seen):
                break
            gain = length / max(_centre(seen, count), 1e-3)
            for i in range(unknowns):
                pull[i] = gain * _dot(slopes[i], seen, count)
            for i in range(unknowns):
                step[i] = _dot(inverse[i], pull, unknowns)
            for row in range(2):
                a, b = axes[row, 0], axes[row, 1]
                centre[row] -= a * step[0] + b * step[1]
                axes[row, 0], axes[row, 1] = a - a * step[5] - b * step[7], b - a * step[6] - b * step[8]
            alike = gain * _dot(wanted, seen, count) / length**2
            if iteration > 2 and alike < 0.3:
                break
            if math.hypot(step[0], step[1]) < _SETTLED * (1 if iteration < _ITERATIONS - 1 else 5):
                noise = length * math.sqrt(max(1 - alike**2, 0.0) / count) + _LEAST_NOISE
                half = (inverse[0, 0] + inverse[1, 1]) / 2
                worst = half + math.hypot(inverse[0, 0] - half, inverse[0, 1])
                area = abs(axes[0, 0] * axes[1, 1] - axes[0, 1] * axes[1, 0])
                likeness[n], deviation_px[n] = alike, noise * math.sqrt(worst * area)
                break
