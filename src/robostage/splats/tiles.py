"""Blends ellipses from front to back, a tile to a thread and four by four pixels to an instruction."""

import math
from typing import Any

import numpy as np
from numba import prange

from robostage.control.compiled import compiled_for_threads, compiled_inner, compiled_parallel
from robostage.splats import lanes
from robostage.splats.lanes import any_above, exp2, filled, if_above, load, magnitude, smaller, store, total
from robostage.splats.projection import LEAST_ALPHA, SUMS_SIZE

MOST_ALPHA = 0.999
_BLOCK, _BLOCKS, _TILE = 4, 8, 32
_LEAST_LIGHT, _LEAST_POWER, _LOG2_E = 1e-4, math.log2(LEAST_ALPHA), math.log2(math.e)
_PLACES = np.array(np.divmod(np.arange(lanes.COUNT), _BLOCK)[::-1], np.float32).ravel()
_PARTS = 5
_PAINT, _PASS, _BLAME = range(3)


@compiled_inner
def _span(centre: float, half: float, first: int, count: int, side: int) -> tuple[int, int]:
    """Of `count` squares from the pixel `first` on, those that hold a pixel within `half` of `centre`."""
    low, high = max(math.ceil(centre - half) - first, 0), min(math.floor(centre + half) - first, count * side - 1)
    return low // side, high // side + 1 if high >= low else 0


@compiled_for_threads
def binned(ellipses: Any, order: Any, width: int, height: int) -> tuple[Any, Any]:
    """Where each tile's list starts, and the lists end to end. Each keeps the `order`."""
    across, down = -(-width // _TILE), -(-height // _TILE)
    spans, starts = np.empty((len(order), 4), np.int32), np.zeros(across * down + 1, np.int64)
    for number, i in enumerate(order):
        left, right = _span(ellipses[i, 0], ellipses[i, 9], 0, across, _TILE)
        top, bottom = _span(ellipses[i, 1], ellipses[i, 10], 0, down, _TILE)
        spans[number] = left, right, top, bottom
        for row in range(top, bottom):
            for column in range(left, right):
                starts[row * across + column + 1] += 1
    starts = np.cumsum(starts)
    ends, lists = starts.copy(), np.empty(starts[-1], np.int32)
    for number, i in enumerate(order):
        for row in range(spans[number, 2], spans[number, 3]):
            for tile in range(row * across + spans[number, 0], row * across + spans[number, 1]):
                lists[ends[tile]] = i
                ends[tile] += 1
    return starts, lists


@compiled_inner
def _corner(tile: int, image: Any) -> tuple[int, int, int, int]:
    """And how many of its columns and rows are in the image."""
    row, column = divmod(tile, -(-image.shape[1] // _TILE))
    left, top = column * _TILE, row * _TILE
    return left, top, min(image.shape[1] - left, _TILE), min(image.shape[0] - top, _TILE)


@compiled_inner
def _index(x: int, y: int) -> int:
    """Of a pixel's first part in its tile's state. Its others follow at every sixteenth."""
    return ((y >> 2) * _BLOCKS + (x >> 2)) * _PARTS * lanes.COUNT + (y & 3) * _BLOCK + (x & 3)


@compiled_inner
def _walk(ellipses: Any, i: int, corner: Any, state: Any, job: int) -> Any:
    """Over each block that the ellipse shows in. A block's first part is the light that still gets in.

    The next three are its colour. On the way back they are that colour's gradient, and the last is its product with
    all the colour that is yet to come.
    """
    left, top, columns, rows = corner
    first_x, last_x = _span(ellipses[i, 0], ellipses[i, 9], left, (columns + 3) >> 2, _BLOCK)
    first_y, last_y = _span(ellipses[i, 1], ellipses[i, 10], top, (rows + 3) >> 2, _BLOCK)
    xx, xy = filled(ellipses[i, 2] * -_LOG2_E / 2), filled(ellipses[i, 3] * -_LOG2_E)
    yy, peak = filled(ellipses[i, 4] * -_LOG2_E / 2), filled(ellipses[i, 5] * _LOG2_E)
    rgb, zero = (filled(ellipses[i, 6]), filled(ellipses[i, 7]), filled(ellipses[i, 8])), filled(0)
    start_x = load(_PLACES, 0) + (left + first_x * _BLOCK - ellipses[i, 0])
    y = load(_PLACES, 1) + (top + first_y * _BLOCK - ellipses[i, 1])
    sums = zero, zero, zero, zero, zero, zero, zero, zero, zero, zero, zero
    for row in range(first_y, last_y):
        x, slope, base = start_x, xy * y, yy * y * y + peak
        for column in range(first_x, last_x):
            block, power = (row * _BLOCKS + column) * _PARTS, (xx * x + slope) * x + base
            light = load(state, block)
            if any_above(if_above(power, _LEAST_POWER, light), _LEAST_LIGHT):
                alpha = if_above(power, _LEAST_POWER, smaller(exp2(power), MOST_ALPHA))
                weight, held = alpha * light, (load(state, block + 1), load(state, block + 2), load(state, block + 3))
                store(state, block, light - weight)
                if job == _PAINT:
                    for channel in range(3):
                        store(state, block + 1 + channel, held[channel] + weight * rgb[channel])
                else:
                    own = weight * (held[0] * rgb[0] + held[1] * rgb[1] + held[2] * rgb[2])
                    behind = load(state, block + 4) - own
                    store(state, block + 4, behind)
                    if job == _BLAME:
                        of_log = if_above(MOST_ALPHA, alpha, own - behind * alpha / (1 - alpha))
                        sums = _added(sums, of_log, x, y, (xx, xy, yy), weight, held)
            x += _BLOCK
        y += _BLOCK
    return sums


@compiled_inner
def _added(sums: Any, of_log: Any, x: Any, y: Any, shape: Any, weight: Any, of_rgb: Any) -> Any:
    (xx, xy, yy), by_x, by_y = shape, of_log * x, of_log * y
    return (
        sums[0] + of_log,
        sums[1] + by_x,
        sums[2] + by_y,
        sums[3] + by_x * x,
        sums[4] + by_x * y,
        sums[5] + by_y * y,
        sums[6] + weight * of_rgb[0],
        sums[7] + weight * of_rgb[1],
        sums[8] + weight * of_rgb[2],
        sums[9] + magnitude((xx + xx) * by_x + xy * by_y),
        sums[10] + magnitude((yy + yy) * by_y + xy * by_x),
    )


@compiled_for_threads
def _blend_tile(ellipses: Any, own: Any, tile: int, image: Any) -> None:
    state, corner = np.zeros(_TILE**2 * _PARTS, np.float32), _corner(tile, image)
    for block in range(_BLOCKS**2):
        store(state, block * _PARTS, filled(1))
    for i in own:
        _walk(ellipses, i, corner, state, _PAINT)
    for y in range(corner[3]):
        for x in range(corner[2]):
            for channel in range(3):
                image[corner[1] + y, corner[0] + x, channel] = state[_index(x, y) + (1 + channel) * lanes.COUNT]


@compiled_parallel
def blend(ellipses: Any, starts: Any, lists: Any, image: Any, threads: int) -> None:
    """Over black."""
    for first in prange(threads):
        for tile in range(first, len(starts) - 1, threads):  # neighbours cost alike, so they are dealt out in turn
            _blend_tile(ellipses, lists[starts[tile] : starts[tile + 1]], tile, image)


@compiled_for_threads
def _tile_back(ellipses: Any, own: Any, tile: int, image: Any, of_image: Any, fitted: int, out: Any) -> None:
    """Also from front to back, so nothing has to be kept from the way there but the image."""
    state, corner = np.zeros(_TILE**2 * _PARTS, np.float32), _corner(tile, image)
    for block in range(_BLOCKS**2):
        store(state, block * _PARTS, filled(1))
    for y in range(corner[3]):
        for x in range(corner[2]):
            for channel in range(3):
                state[_index(x, y) + (1 + channel) * lanes.COUNT] = slope = of_image[
                    corner[1] + y, corner[0] + x, channel
                ]
                state[_index(x, y) + 4 * lanes.COUNT] += slope * image[corner[1] + y, corner[0] + x, channel]
    last = len(own)
    while last and own[last - 1] >= fitted:
        last -= 1
    for number in range(last):
        if own[number] >= fitted:
            _walk(ellipses, own[number], corner, state, _PASS)
        else:
            sums = _walk(ellipses, own[number], corner, state, _BLAME)
            for part in range(SUMS_SIZE):
                out[number, part] = total(sums[part])


@compiled_parallel
def blend_back(ellipses: Any, starts: Any, lists: Any, image: Any, of_image: Any, sums: Any, threads: int) -> None:
    """Adds to `sums`, which has a row for each of the first ellipses. The result is the same on any number of cores."""
    parts = np.empty((len(lists), SUMS_SIZE), np.float32)
    for first in prange(threads):
        for tile in range(first, len(starts) - 1, threads):
            low, high = starts[tile], starts[tile + 1]
            _tile_back(ellipses, lists[low:high], tile, image, of_image, len(sums), parts[low:high])
    for number in range(len(lists)):
        if lists[number] < len(sums):
            for part in range(SUMS_SIZE):
                sums[lists[number], part] += parts[number, part] / (_LOG2_E if part > 8 else 1.0)
