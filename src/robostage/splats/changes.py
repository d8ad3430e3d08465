"""Where pictures have changed or are drawn wrong, and which places in space that points to."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from robostage.geometry.arrays import Floats, Pixels
from robostage.splats import likeness
from robostage.splats.cloud import Cloud
from robostage.splats.raster import picture_of
from robostage.splats.view import View, Window, cropped

_CHANGED_LEVELS, _WRONG_LEVELS, _MARGIN_RAD = 12, 20, 0.01
_RAYS, _DEPTHS, _ALIKE_LEVELS, _LEAST_SHARE = 160, 200, 45, 0.35


class Marked(NamedTuple):
    view: View
    rgb: Pixels
    mask: Any


def pixels_of(view: View, points_m: Any) -> tuple[Any, Any]:
    """The numbers of the points that are in its picture, and of the pixels that they fall on."""
    matrix, (width, height) = view.pixel_from_world.astype(np.float32), view.lens.size_px
    x, y, z = matrix[:, :3] @ np.asarray(points_m, np.float32).T + matrix[:, 3:]
    x, y = (each / np.maximum(z, view.near_m) + 0.5 for each in (x, y))
    inside = np.flatnonzero((z > view.near_m) & (x >= 0) & (x < width) & (y >= 0) & (y < height))
    return inside, y[inside].astype(np.intp) * width + x[inside].astype(np.intp)


def unlikeness(picture: Pixels, pixels: Any, rgb: Any) -> Any:
    """In levels, of the channel that differs most."""
    red, green, blue = np.abs(picture.reshape(-1, 3).take(pixels, 0) - rgb).T
    return np.maximum(np.maximum(red, green), blue)


def _widened(mask: Any, by_px: float) -> Any:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * round(by_px) + 1,) * 2, np.uint8)) > 0


def window_around(mask: Any) -> Window | None:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return (left, top, left + width, top + height) if width else None


def window_of(view: View, points_m: Any) -> Window | None:
    """With a margin."""
    if not len(pixels := pixels_of(view, points_m)[1]):
        return None
    places, margin_px = np.divmod(pixels, view.lens.size_px[0])[::-1], math.ceil(2 * _MARGIN_RAD * view.lens.focal_px)
    left, top = (np.min(places, axis=1) - margin_px).clip(0).tolist()
    right, bottom = np.minimum(np.max(places, axis=1) + margin_px + 1, view.lens.size_px).tolist()
    return left, top, right, bottom


def changed(view: View, rgb: Pixels, earlier: Sequence[Pixels]) -> Marked:
    apart = np.max([likeness.difference(rgb, each) for each in earlier], axis=0)
    return Marked(view, rgb, _widened(apart > _CHANGED_LEVELS, _MARGIN_RAD * view.lens.focal_px))


def drawn_wrong(cloud: Cloud, among: Marked) -> Marked:
    (view, rgb, mask), wrong = among, np.zeros_like(among.mask)
    if window := window_around(mask):
        apart = likeness.difference(picture_of(cloud, view, window), cropped(rgb, window))
        cropped(wrong, window)[:] = apart > _WRONG_LEVELS
    return Marked(view, rgb, _widened(wrong & mask, 1))


def shares_marked(points_m: Any, marked: Sequence[Marked], rgb: Any = None) -> Any:
    """Of the views that have a point in them, the share in whose mask it is, and which show `rgb` there if given."""
    votes, voters = np.zeros(len(points_m)), np.zeros(len(points_m))
    for view, picture, mask in marked:
        inside, pixels = pixels_of(view, points_m)
        voters[inside] += 1
        inside, pixels = inside[is_marked := mask.ravel()[pixels]], pixels[is_marked]
        votes[inside] += 1 if rgb is None else unlikeness(picture, pixels, rgb[inside]) < _ALIKE_LEVELS
    return votes / np.maximum(voters, max(len(marked) / 2, 3))


def appearances(wrong: Sequence[Marked], size_m: float, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Places at which many views are wrong, and show one colour, with that colour from 0 to 1."""
    counts = np.array([np.count_nonzero(each.mask) for each in wrong])
    points_m, colours = [], []
    for (view, picture, mask), count in zip(wrong, np.ceil(counts * min(_RAYS / max(counts.sum(), 1), 1)), strict=True):
        rows, columns = np.divmod(random.choice(np.flatnonzero(mask), int(count), replace=False), mask.shape[1])
        rays = np.column_stack([columns, rows, np.ones(len(rows))]) @ np.linalg.inv(view.pixel_from_world[:, :3]).T
        depths_m = size_m * np.geomspace(0.3, 2.0, _DEPTHS)
        points_m.append(view.world_from_camera[:3, 3] + rays[:, None] * depths_m[:, None])
        colours.append(picture[rows, columns].astype(np.float32))
    along_m, rgb = np.concatenate(points_m), np.concatenate(colours)
    shares = shares_marked(along_m.reshape(-1, 3), wrong, rgb.repeat(_DEPTHS, 0)).reshape(-1, _DEPTHS)
    is_found = shares.max(axis=1) > _LEAST_SHARE
    return along_m[is_found, shares.argmax(axis=1)[is_found]], rgb[is_found] / 255
