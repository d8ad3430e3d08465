"""Rigid poses as 4x4 matrices. `a_from_b` maps a point in frame b to frame a."""

import math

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


def rpy_of(a_from_b: Floats) -> Floats:
    return np.array([angle + 0.0 for angle in euler.mat2euler(a_from_b, "sxyz")])  # which turns -0 into 0


def rotation_from_wxyz(quaternion: ArrayLike) -> Floats:
    return np.asarray(quaternions.quat2mat(quaternion))


def wxyz_from_pose(a_from_b: Floats) -> Floats:
    """With w not negative. The libraries' take five times as long, which the graph would pay 700 times a second."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = a_from_b[:3, :3].tolist()
    multiples = (
        (1 + xx + yy + zz, zy - yz, xz - zx, yx - xy),
        (zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx),
        (xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy),
        (yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz),
    )
    longest = multiples[max(range(4), key=lambda n: multiples[n][n])]
    length = math.copysign(math.hypot(*longest), longest[0])
    return np.array([each / length for each in longest])


def axis_and_angle(a_from_b: Floats) -> tuple[Floats, float]:
    """Of its rotation, in radians up to half a turn."""
    axis, angle_rad = quaternions.quat2axangle(wxyz_from_pose(a_from_b))
    return axis, float(angle_rad)


def as_vectors(a_from_b: Floats) -> Floats:
    """Of a stack of poses: each one's position, and its quaternion as x, y, z, w."""
    return np.array([[*each[:3, 3], *np.roll(wxyz_from_pose(each), -1)] for each in a_from_b])


def look_at(position_m: ArrayLike, target_m: ArrayLike, up: ArrayLike) -> Floats:
    """The pose of a camera with OpenCV axes: z toward the target, and y away from `up`."""
    forward = np.subtract(target_m, position_m, dtype=np.float64)
    right = np.cross(forward, np.asarray(up, dtype=np.float64))
    if np.linalg.norm(right) <= 1e-6 * np.linalg.norm(forward):
        raise ValueError("the view has no direction, or runs along `up`")
    axes = np.column_stack([right, np.cross(forward, right), forward])
    return pose(position_m, axes / np.linalg.norm(axes, axis=0))


def inverse(a_from_b: Floats) -> Floats:
    """Of a rigid pose, or of each in a stack."""
    b_from_a = np.array(a_from_b, float)
    b_from_a[..., :3, :3] = np.swapaxes(a_from_b[..., :3, :3], -1, -2)
    b_from_a[..., :3, 3:] = -b_from_a[..., :3, :3] @ a_from_b[..., :3, 3:]
    return b_from_a


def apply(a_from_b: Floats, points_in_b: ArrayLike) -> Floats:
    """One pose to many points, or each pose to its own."""
    points = np.asarray(points_in_b, float)
    if a_from_b.ndim == 2:
        return np.asarray(points @ a_from_b[:3, :3].T + a_from_b[:3, 3])
    return np.asarray(np.einsum("...ij,...j->...i", a_from_b[..., :3, :3], points) + a_from_b[..., :3, 3])


def angle_deg(a: Floats, b: Floats) -> Floats:
    """Between the rotations of two poses, or of two stacks of them."""
    chord = np.linalg.norm(a[..., :3, :3] - b[..., :3, :3], axis=(-2, -1)) / 8**0.5
    return np.asarray(np.degrees(2 * np.arcsin(np.minimum(chord, 1))))


def nearer_half_turn(tool: Floats, to: Floats) -> Floats:
    """A gripper is the same after half a turn about its z."""
    return min(tool, tool * (-1, -1, 1, 1), key=lambda each: float(angle_deg(to, each)))


def nearest_rotation(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left * (1, 1, np.linalg.det(left @ right)) @ right)


def looked_at(world_from_cameras: Floats) -> Floats:
    """The point nearest to all their axes, and a metre ahead if those are parallel."""
    ways, places_m = world_from_cameras[:, :3, 2], world_from_cameras[:, :3, 3]
    across = np.eye(3) * 1.001 - ways[:, :, None] * ways[:, None]
    return np.asarray(np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, places_m + ways)), float)
