"""Detections, and how much two of them overlap."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from robostage.geometry import poses
from robostage.geometry.arrays import Floats

_SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
EDGES = np.array([(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1])
"""Pairs of a box's corners."""


class Box(NamedTuple):
    label: str
    bounds_px: Floats
    """Left, top, right and bottom of what can be seen of it, where a pixel's centre is whole."""
    camera_from_box: Floats
    size_m: Floats
    score: float = 1.0
    finish: str = ""
    is_faint: bool = False
    """Too little of it shows for it to count, either for a detector or against one."""

    @property
    def corners_m(self) -> Floats:
        return poses.apply(self.camera_from_box, _SIGNS * self.size_m / 2)

    @property
    def covariance_m2(self) -> Floats:
        """Of its vertices. Unlike a rotation, it has one value for a box however that is labelled."""
        return np.cov(self.corners_m.T, bias=True)


def from_covariance(centre_m: Floats, covariance_m2: Floats) -> tuple[Floats, Floats]:
    """The pose and the size of the box whose vertices have it."""
    variances_m2, axes = np.linalg.eigh(covariance_m2)
    return poses.pose(centre_m, axes * (1, 1, np.linalg.det(axes))), 2 * np.sqrt(variances_m2.clip(0))


def iou_2d(a: Box, b: Box) -> float:
    shared = np.minimum(a.bounds_px[2:], b.bounds_px[2:]) - np.maximum(a.bounds_px[:2], b.bounds_px[:2])
    both, areas = shared.clip(0).prod(), sum((each.bounds_px[2:] - each.bounds_px[:2]).prod() for each in (a, b))
    return float(both / max(areas - both, 1e-12))


def _inside_m(a: Box, b: Box) -> Floats:
    """The ends of those parts of a's edges that are in b."""
    b_from_camera, ends_m = poses.inverse(b.camera_from_box), a.corners_m[EDGES]
    start_m, end_m = poses.apply(b_from_camera, ends_m[:, 0]), poses.apply(b_from_camera, ends_m[:, 1])
    step_m = np.where(abs(end_m - start_m) < 1e-15, 1e-15, end_m - start_m)
    crossings = (np.array([-1, 1])[:, None, None] * (b.size_m / 2 + 1e-9) - start_m) / step_m
    shares = np.stack([crossings.min(axis=0).max(axis=1).clip(0), crossings.max(axis=0).min(axis=1).clip(None, 1)], 1)
    points_m = ends_m[:, :1] + shares[..., None] * (ends_m[:, 1:] - ends_m[:, :1])
    return np.asarray(points_m[shares[:, 0] <= shares[:, 1]].reshape(-1, 3))


def iou_3d(a: Box, b: Box) -> float:
    """Exact, for any orientations."""
    apart_m = np.linalg.norm((a.camera_from_box - b.camera_from_box)[:3, 3])
    if 2 * apart_m > np.linalg.norm(a.size_m) + np.linalg.norm(b.size_m):
        return 0.0
    try:
        both = ConvexHull(np.concatenate([_inside_m(a, b), _inside_m(b, a)])).volume
    except (QhullError, ValueError):  # they only touch, if that
        return 0.0
    return float(both / (a.size_m.prod() + b.size_m.prod() - both))
