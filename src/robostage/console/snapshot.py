"""One instant of the stage, live or recorded, as the 3D view draws it."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import DepthMm, Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.messages.markers import Key, Mark
from robostage.rig.marks import wished_arm
from robostage.rig.urdf import Robot

CLOUD_CAMERAS = 4
_CLOUD_SAMPLES = 24_000  # of each camera
_CLOUD_REACH_M, _CLOUD_FLOOR_M, _ON_ARM_M = 0.9, -0.01, 0.008


class View(NamedTuple):
    link: str
    link_from_camera: Floats
    lens: Lens


class Cloud(NamedTuple):
    points_m: Floats
    rgb: Pixels


@dataclass(frozen=True)
class Snapshot:
    robot: Robot | None = None
    positions: Floats | None = None
    marks: Mapping[Key, Mark] = field(default_factory=dict)
    views: Mapping[str, View] = field(default_factory=dict)


@functools.lru_cache(maxsize=4 * CLOUD_CAMERAS)
def _rays_at_unit_depth(lens: Lens, size_px: tuple[int, int], step: int) -> Floats:
    pixels = np.stack(np.meshgrid(*(np.arange(0, side, step) for side in size_px)), axis=-1)
    rays = lens.resized(size_px).rays(pixels)
    return np.asarray(rays / rays[..., 2:])


def cloud_of(images: Iterable[tuple[Floats, Lens, DepthMm, Pixels]], snapshot: Snapshot) -> Cloud:
    """What lies about the arm. Each image has its world_from_camera, its lens, depth, and colour aligned to that."""
    points_m, colours = [np.zeros((0, 3))], [np.zeros((0, 3), np.uint8)]
    for world_from_camera, lens, depth_mm, rgb in images:
        size_px, step = (depth_mm.shape[1], depth_mm.shape[0]), math.ceil(math.sqrt(depth_mm.size / _CLOUD_SAMPLES))
        depth_m = depth_mm[::step, ::step] / 1000
        world_m = poses.apply(world_from_camera, _rays_at_unit_depth(lens, size_px, step) * depth_m[..., None])
        kept = (depth_m > 0) & (np.abs(world_m).max(axis=-1) < _CLOUD_REACH_M) & (world_m[..., 2] > _CLOUD_FLOOR_M)
        points_m.append(world_m[kept])
        colours.append(np.asarray(cv2.resize(rgb, size_px)[::step, ::step][kept], np.uint8))
    cloud = Cloud(np.concatenate(points_m), np.concatenate(colours))
    if snapshot.robot is None or snapshot.positions is None or not np.isfinite(snapshot.positions).all():
        return cloud
    # The cloud comes later and less often than the joints, so its points on the arm would trail the model.
    raised, kept = np.flatnonzero(cloud.points_m[:, 2] > _ON_ARM_M), np.ones(len(cloud.rgb), bool)
    raised_m = cloud.points_m[raised]
    for mark in wished_arm(snapshot.robot, snapshot.positions).values():
        in_mark_m = np.abs(poses.apply(poses.inverse(mark.world_from_mark), raised_m))
        kept[raised[(in_mark_m < np.divide(mark.size_m, 2) + _ON_ARM_M).all(axis=1)]] = False
    return Cloud(cloud.points_m[kept], cloud.rgb[kept])
