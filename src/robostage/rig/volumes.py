"""The boxes and spheres of a rig file."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from robostage.geometry import poses
from robostage.rig.fields import Metres, PointM, RosName, Section
from robostage.rig.typed_yaml import KeyedError
from robostage.rig.urdf import Shape


def _check_corners(low_m: PointM, high_m: PointM) -> None:
    for axis, low, high in zip("xyz", low_m, high_m, strict=True):
        if low >= high:
            raise KeyedError(("min",), f"its {axis}, {low:g}, is not below that of max, {high:g}. Swap them")


class Box(Section):
    min: PointM
    max: PointM

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        _check_corners(self.min, self.max)
        return self


class Volume(Section):
    """A box, by `min` and `max`, or a sphere, by `centre_m` and `radius_m`."""

    name: RosName
    min: PointM | None = None
    max: PointM | None = None
    centre_m: PointM | None = None
    radius_m: Metres | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        given = {key for key in ("min", "max", "centre_m", "radius_m") if getattr(self, key) is not None}
        if given not in ({"min", "max"}, {"centre_m", "radius_m"}):
            raise ValueError("give either `min` and `max` for a box, or `centre_m` and `radius_m` for a sphere")
        if self.min and self.max:
            _check_corners(self.min, self.max)
        return self

    @property
    def shape(self) -> Shape:
        if self.centre_m and self.radius_m:
            return Shape("sphere", (self.radius_m,), poses.pose(self.centre_m), "")
        low, high = np.array(self.min), np.array(self.max)
        return Shape("box", tuple(((high - low) / 2).tolist()), poses.pose((low + high) / 2), "")


class Attached(Volume):
    """Something that the arm carries, in the frame of the link that it is fixed to."""

    link: str = "link6"
