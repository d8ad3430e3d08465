"""What stereo sees of the table, as things to pick up, things to avoid, and bare surface."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from robostage.control.reach import Reach
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.stereo.boxes import Box
from robostage.stereo.examples import ON_SURFACE

CELL_M, WORKSPACE_M = 0.02, 0.9
_LEAST_POINTS, _FLAT_M, _LOW_M = 8, 0.015, 0.02
_FINGER_M, _LOWEST_M = 0.035, 0.008


class Outlook(NamedTuple):
    """What stereo sees, in the arm's frame, which is what each box has for its camera's."""

    points_m: Floats
    kinds: Pixels
    boxes: Sequence[Box]


def outlook_of(points_m: Floats, kinds: Pixels, boxes: Sequence[Box], world_from_camera: Floats) -> Outlook:
    """From points for each pixel, NaN where there is none, and boxes, in a camera's frame."""
    is_valid = np.isfinite(points_m[..., 2])
    moved = [box._replace(camera_from_box=world_from_camera @ box.camera_from_box) for box in boxes]
    return Outlook(poses.apply(world_from_camera, points_m[is_valid]), kinds[is_valid], moved)


class Thing(NamedTuple):
    at_m: Floats
    top_m: float
    widths_m: Floats
    """The narrow way and the long way, seen from above."""
    yaw_rad: float
    """Of the long way."""

    @classmethod
    def of(cls, box: Box) -> "Thing":
        variances_m2, axes = np.linalg.eigh(box.covariance_m2[:2, :2])
        centre_m = box.camera_from_box[:3, 3]
        top_m = centre_m[2] + math.sqrt(box.covariance_m2[2, 2])
        return cls(centre_m[:2], top_m, 2 * np.sqrt(variances_m2), math.atan2(axes[1, 1], axes[0, 1]))

    @property
    def radius_m(self) -> float:
        return float(np.hypot(*self.widths_m) / 2)

    @property
    def grip_m(self) -> float:
        return max(self.top_m - _FINGER_M, min(self.top_m / 2, 2 * _LOWEST_M), _LOWEST_M)

    @property
    def points_m(self) -> Floats:
        sides = (np.linspace(-each / 2, each / 2, 2 + int(each / CELL_M)) for each in self.widths_m[::-1])
        own_m = list(itertools.product(*sides, np.linspace(0, self.top_m, 2 + int(self.top_m / CELL_M))))
        return poses.apply(poses.pose((*self.at_m, 0), poses.rotation_from_rpy(0, 0, self.yaw_rad)), own_m)

    def __str__(self) -> str:
        return f"the object at {self.at_m[0]:.2f}, {self.at_m[1]:.2f}"


class Table:
    """An outlook, less the arm."""

    def __init__(self, outlook: Outlook, reach: Reach, joints: Floats) -> None:
        is_near = np.linalg.norm(outlook.points_m, axis=1) < WORKSPACE_M
        points_m, kinds = outlook.points_m[is_near], outlook.kinds[is_near]
        surface_m = points_m[kinds == ON_SURFACE]
        if len(surface_m) < _LEAST_POINTS:
            raise RefusedError("no surface is seen within the arm's reach")
        if abs(height_m := np.median(surface_m[:, 2])) > _FLAT_M:
            raise RefusedError(f"the surface is seen {1000 * height_m:+.0f} mm from the rig's table. Calibrate again")
        self._surface = KDTree(surface_m[abs(surface_m[:, 2]) < _FLAT_M, :2])
        centres_m = np.array([box.camera_from_box[:3, 3] for box in outlook.boxes]).reshape(-1, 3)
        is_arm = reach.within(joints, centres_m, CELL_M)
        things = [Thing.of(box) for box, own in zip(outlook.boxes, is_arm, strict=True) if not own]
        self.things = [each for each in things if each.top_m > 0 and np.linalg.norm(each.at_m) < WORKSPACE_M]
        # What stands up and has no box must not be hit either. Stray points are too few to fill a cell.
        cells, counts = np.unique(np.floor(points_m[points_m[:, 2] > _LOW_M] / CELL_M), axis=0, return_counts=True)
        raised_m = (cells[counts >= _LEAST_POINTS] + 0.5) * CELL_M
        raised_m = raised_m[~reach.within(joints, raised_m, 3 * CELL_M)]
        for each in self.things:
            is_beside = np.linalg.norm(raised_m[:, :2] - each.at_m, axis=1) > each.radius_m + CELL_M
            raised_m = raised_m[is_beside | (raised_m[:, 2] > each.top_m + 2 * CELL_M)]
        self.unknown_m = raised_m

    def scan_m(self, without: Thing | None = None) -> Floats:
        others = (each for each in self.things if without is None or each.at_m is not without.at_m)
        return np.concatenate([self.unknown_m, *(each.points_m for each in others)])

    def is_surface(self, places_m: Floats) -> np.typing.NDArray[np.bool_]:
        return np.asarray(self._surface.query(places_m, distance_upper_bound=CELL_M / 2)[0] < np.inf)
