"""Cameras as a calibration-aware policy is told of them. A map of rays serves any lens, and any warp of its picture."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robostage.geometry import poses
from robostage.geometry.lens import grid_px
from robostage.rig.calibration import Calibrated

CELL_PX = 4


class Optics(NamedTuple):
    """Each is by view, and in a batch by sample first."""

    rays: Any
    """By row and column of cells: the direction through its middle, in the camera's frame."""
    link_from_camera: Any
    links: Any
    """What each camera is fixed to, as a number in the policy's `links`."""

    def of(self, views: list[int]) -> "Optics":
        return Optics(*(part[views] for part in self))


def optics_of(cameras: Sequence[Calibrated], size_px: int, links: Sequence[str]) -> Optics:
    side = size_px // CELL_PX
    rays = [each.lens.resized((side, side)).rays(grid_px((side, side), side)) for each in cameras]
    return Optics(
        np.array(rays, np.float32).reshape(-1, side, side, 3),
        np.array([each.mount for each in cameras], np.float32),
        np.array([links.index(each.link) for each in cameras], np.int64),
    )


def misplaced(link_from_camera: Any, error_m: Any, error_rad: Any, random: np.random.Generator) -> Any:
    """Poses that are each out by just that much, in random directions."""
    shift, axis = (
        each / np.linalg.norm(each, axis=-1, keepdims=True)
        for each in random.normal(size=(2, *link_from_camera.shape[:-2], 3))
    )
    turn, angle_rad = np.cross(np.eye(3), axis[..., None, :]), np.asarray(error_rad)[..., None, None]
    error = np.tile(poses.pose(), (*shift.shape[:-1], 1, 1))
    error[..., :3, :3] += np.sin(angle_rad) * turn + (1 - np.cos(angle_rad)) * turn @ turn
    error[..., :3, 3] = np.asarray(error_m)[..., None] * shift
    return (link_from_camera @ error).astype(link_from_camera.dtype)
