"""A basket, loose on the table."""

from dataclasses import dataclass

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.twin.truth import Truth

BASKET = "basket"
_WALL_HALF_M = 0.003


@dataclass(frozen=True)
class Basket:
    half_m: float
    height_m: float
    rgba: tuple[float, float, float, float]

    def add_to(self, spec: mujoco.MjSpec) -> None:
        body = spec.worldbody.add_body(name=BASKET)
        body.add_freejoint(name=BASKET)
        parts = [((0.0, 0.0, _WALL_HALF_M), (self.half_m, self.half_m, _WALL_HALF_M))]
        half_height_m = self.height_m / 2
        for side_m in (-self.half_m, self.half_m):
            parts.append(((side_m, 0, half_height_m + 0.002), (_WALL_HALF_M, self.half_m, half_height_m)))
            parts.append(((0, side_m, half_height_m + 0.002), (self.half_m, _WALL_HALF_M, half_height_m)))
        for position_m, size_m in parts:
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=position_m, size=size_m, mass=0.1, rgba=self.rgba)

    def corners_m(self, world_from_basket: Floats) -> Floats:
        corners_m = self.half_m * np.array([[0, 0, 0], [1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
        return poses.apply(world_from_basket, corners_m)[:, :2]

    def holds(self, truth: Truth, points_m: Floats, below_m: float) -> bool:
        """Whether all these points are between its walls, and under this height in it."""
        inside_m = poses.apply(poses.inverse(truth.world_from(BASKET)), np.atleast_2d(points_m))
        return bool(
            np.abs(inside_m[:, :2]).max() < self.half_m and inside_m[:, 2].min() > 0 and inside_m[:, 2].max() < below_m
        )
