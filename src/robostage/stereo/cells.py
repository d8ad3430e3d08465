"""Boxes as a network gives them: each cell of 4x4 pixels near an object's centre describes that object.

A cell has the way to the middle of the 2D box (2 numbers) and the logarithm of its sides (2); the matrix logarithm of
the covariance of the 3D box's vertices (6); and the way to that box's middle across (2) and in depth (1).
Lengths are pixels at the object's depth, and ways are shares of its size, so none depends on the scale of the scene.
The covariance is turned to the ray through the object, since that and not the camera's axis decides how it looks.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens
from robostage.stereo.boxes import Box, from_covariance, iou_2d

CELL_PX, CHANNELS, FLAT, DEPTH = 4, 13, 4, 12
DEEPEST, UNKNOWN = 6.0, 255
_USUAL_PX, _MOST_BOXES, _SAME_IOU = 24.0, 100, 0.5
_UPPER = np.triu_indices(3)


class Wanted[ArrayT](NamedTuple):
    masks: ArrayT
    heat: ArrayT
    counts: ArrayT
    """Whether a centre that is wrongly found in this cell counts against the network."""
    boxes: ArrayT
    """With the logarithm of the depth in the place of the way to it, and then the object's size in pixels."""
    shares: ArrayT
    """Of each object's loss."""


def _of_eigenvalues(function: Callable[[Floats], Floats], matrix: Floats) -> Floats:
    values, axes = np.linalg.eigh(matrix, "U")
    return np.asarray(axes * function(values) @ axes.T)


def _camera_from_ray(point_m: Floats) -> Floats:
    x, y, z = point_m / np.linalg.norm(point_m)
    across = np.hypot(x, z)
    return np.array([[z / across, -x * y / across, x], [0, across, y], [-x / across, -z * y / across, z]])


def _middles_px(shape: Sequence[int]) -> Floats:
    return np.asarray(np.indices(shape)[::-1] * CELL_PX + (CELL_PX - 1) / 2)


def encode(boxes: Sequence[Box], lens: Lens, labels: Sequence[str], masks: Any) -> Wanted[Any]:
    """`masks` has half of the image's size."""
    shape = masks.shape[0] * 2 // CELL_PX, masks.shape[1] * 2 // CELL_PX
    heat, described = np.zeros((len(labels), *shape), np.float32), np.zeros((CHANNELS + 1, *shape), np.float32)
    counts, shares, nearest = masks[::2, ::2] != UNKNOWN, np.zeros(shape, np.float32), np.zeros(shape)
    middles_px = _middles_px(shape)
    for box in boxes:
        centre_px, sides_px = (box.bounds_px[:2] + box.bounds_px[2:]) / 2, box.bounds_px[2:] - box.bounds_px[:2]
        ways_px = centre_px[:, None, None] - middles_px
        if box.is_faint or not lens.shows(centre_px):
            counts &= (abs(ways_px) > sides_px[:, None, None] / 2 + 2).any(axis=0)
            continue
        bell = np.exp(-0.5 * ((ways_px / (sides_px / 7 + 1.5)[:, None, None]) ** 2).sum(axis=0))
        bell /= bell.max()
        np.maximum(own_heat := heat[labels.index(box.label)], bell, out=own_heat)
        own, centre_m = bell > np.maximum(nearest, 0.2), box.camera_from_box[:3, 3]
        turn, px_a_m = _camera_from_ray(centre_m), lens.focal_px / centre_m[2]
        logarithm = _of_eigenvalues(np.log, turn.T @ box.covariance_m2 @ turn * (2 * px_a_m / _USUAL_PX) ** 2) / 2
        size_px, seen_px = _USUAL_PX * np.exp(logarithm.trace() / 3), (lens.matrix @ centre_m)[:2] / centre_m[2]
        described[:2, own] = ways_px[:, own] / sides_px[:, None] * 2
        described[2:10, own] = np.append(np.log(sides_px / _USUAL_PX), logarithm[_UPPER])[:, None]
        described[10:12, own] = (seen_px[:, None] - middles_px[:, own]) / size_px * 2
        described[DEPTH:, own] = [[np.log(centre_m[2])], [size_px]]
        shares[own], nearest[own] = bell[own] / bell[own].sum(), bell[own]
    return Wanted(masks.astype(np.int64), heat, counts, described, shares)


def decode(heat: Any, described: Any, lens: Lens, labels: Sequence[str], least_score: float) -> list[Box]:
    """`heat` holds chances, and `described` ends with each cell's own log depth. The best come first."""
    is_peak = (heat >= least_score) & (heat == np.array([cv2.dilate(each, np.ones((3, 3))) for each in heat]))
    middles_px, boxes = _middles_px(heat.shape[1:]), list[Box]()
    for kind, row, column in np.argwhere(is_peak)[np.argsort(-heat[is_peak], kind="stable")[:_MOST_BOXES]]:
        near = np.s_[:, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        weights, cells = heat[near][kind].ravel() ** 2.0, described[near].reshape(CHANNELS + 1, -1).astype(float)
        middle_px, mean = (np.average(each, 1, weights) for each in (middles_px[near].reshape(2, -1), cells))
        logarithm = np.zeros((3, 3))
        logarithm[_UPPER] = mean[4:10]
        sides_px, size_px = _USUAL_PX * np.exp(mean[2:4]), _USUAL_PX * np.exp(logarithm.trace() / 3)
        centre_px = middle_px + mean[:2] * sides_px / 2
        depth_m = np.exp(mean[-1] + mean[DEPTH] * size_px / lens.focal_px)
        centre_m = depth_m * np.linalg.solve(lens.matrix, np.append(middle_px + mean[10:12] * size_px / 2, 1))
        turn, usual_m = _camera_from_ray(centre_m), _USUAL_PX * depth_m / lens.focal_px
        covariance_m2 = turn @ _of_eigenvalues(np.exp, 2 * logarithm) @ turn.T * (usual_m / 2) ** 2
        bounds_px = np.append(centre_px - sides_px / 2, centre_px + sides_px / 2)
        box = Box(labels[kind], bounds_px, *from_covariance(centre_m, covariance_m2), float(heat[kind, row, column]))
        if all(iou_2d(box, better) < _SAME_IOU for better in boxes):
            boxes.append(box)
    return boxes
