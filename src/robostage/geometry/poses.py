"""Rigid poses as 4x4 matrices. `a_from_b` maps a point in frame b to frame a."""

import numpy as np
from numpy.typing import ArrayLike
from transforms3d import euler, quaternions

from robostage.geometry.arrays import Floats


def pose(position_m: ArrayLike = (0, 0, 0), rotation: ArrayLike | None = None) -> Floats:
    a_from_b = np.eye(4)
    a_from_b[:3, 3] = position_m
    if rotation is not None:
        a_from_b[:3, :3] = rotation
    return a_from_b


def rotation_from_rpy(roll_rad: float, pitch_rad: float, yaw_rad: float) -> Floats:
    """About the fixed x, y and z axes in turn, as in a URDF."""
    return np.asarray(euler.euler2mat(roll_rad, pitch_rad, yaw_rad, "sxyz"))


def rotation_from_wxyz(quaternion: ArrayLike) -> Floats:
    return np.asarray(quaternions.quat2mat(quaternion))


def wxyz_from_pose(a_from_b: Floats) -> Floats:
    return np.asarray(quaternions.mat2quat(a_from_b[:3, :3]))


def look_at(position_m: ArrayLike, target_m: ArrayLike, up: ArrayLike) -> Floats:
    """The pose of a camera with OpenCV axes: z toward the target, and y away from `up`."""
    forward = np.subtract(target_m, position_m, dtype=np.float64)
    right = np.cross(forward, np.asarray(up, dtype=np.float64))
    if np.linalg.norm(right) <= 1e-6 * np.linalg.norm(forward):
        raise ValueError("the view has no direction, or runs along `up`")
    axes = np.column_stack([right, np.cross(forward, right), forward])
    return pose(position_m, axes / np.linalg.norm(axes, axis=0))


def inverse(a_from_b: Floats) -> Floats:
    return np.asarray(np.linalg.inv(a_from_b), float)
