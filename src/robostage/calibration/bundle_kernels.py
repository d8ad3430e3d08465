"""The inner loops of bundle adjustment.

A camera has 16 unknowns: a shift and a turn in its own frame, its lens as `LENS` orders it, and its delay. A body has a
shift and a turn in the world, and a point only the shift.
"""

import math

import numpy as np

from robostage.calibration.patches import invert
from robostage.control.compiled import compiled_for_threads, compiled_inner
from robostage.geometry.arrays import Floats, Ints

WIDTH = 16
FOCAL, ASPECT, CX, CY, DISTORTION, DELAY = 0, 1, 2, 3, slice(4, 9), 9
"""Columns of a camera's inner values."""
LOST_PX = 1e4
"""The residual of a point behind its camera."""


@compiled_inner
def _turn(pose: Floats, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@compiled_inner
def _pinhole(x: float, y: float, z: float, d: Floats, out: Floats) -> bool:
    """Fills each row of `out` with a distorted coordinate, then its slopes by x, y and z, and by each coefficient."""
    if z < 0.05 * math.hypot(x, y) or z <= 0:
        return False
    a, b = x / z, y / z
    r2 = a * a + b * b
    radial, slope = 1 + r2 * (d[4] + r2 * (d[5] + r2 * d[8])), 2 * d[4] + r2 * (4 * d[5] + 6 * r2 * d[8])
    out[0, 6], out[0, 7], out[1, 6], out[1, 7] = 2 * a * b, r2 + 2 * a * a, r2 + 2 * b * b, 2 * a * b
    cross = a * b * slope + 2 * (d[6] * a + d[7] * b)
    out[0, 1], out[0, 2] = (radial + a * a * slope + 2 * d[6] * b + 6 * d[7] * a) / z, cross / z
    out[1, 1], out[1, 2] = cross / z, (radial + b * b * slope + 6 * d[6] * b + 2 * d[7] * a) / z
    for row in range(2):
        own = b if row else a
        out[row, 0] = own * radial + d[6] * out[row, 6] + d[7] * out[row, 7]
        out[row, 3] = -(out[row, 1] * a + out[row, 2] * b)
        out[row, 4], out[row, 5], out[row, 8] = own * r2, own * r2 * r2, own * r2 * r2 * r2
    return True


@compiled_inner
def _fisheye(x: float, y: float, z: float, d: Floats, out: Floats) -> bool:
    across = max(math.hypot(x, y), 1e-9)
    angle, length2 = math.atan2(across, z), across * across + z * z
    t2 = angle * angle
    bent = angle * (1 + t2 * (d[4] + t2 * (d[5] + t2 * (d[6] + t2 * d[7]))))
    slope = 1 + t2 * (3 * d[4] + t2 * (5 * d[5] + t2 * (7 * d[6] + 9 * t2 * d[7])))
    outward = slope * z / length2 - bent / across
    for row in range(2):
        own = (y if row else x) / across
        out[row, 0], out[row, 3], out[row, 8] = own * bent, -own * slope * across / length2, 0.0
        out[row, 1], out[row, 2] = own * outward * x / across, own * outward * y / across
        out[row, 1 + row] += bent / across
        power = angle
        for k in range(4):
            power *= t2
            out[row, 4 + k] = own * power
    return angle < 2.2


@compiled_for_threads
def linearise(
    inner: Floats,
    fisheye: Ints,
    camera_from_link: Floats,
    link_from_world: Floats,
    world_from_body: Floats,
    indices: Ints,
    values: Floats,
    residuals: Floats,
    by_camera: Floats,
    by_body: Floats,
) -> None:
    """A row of `indices` is a camera, a link's pose and a body. One of `values` is a point, a pixel and its velocity.

    The slopes are filled in unless their arrays are empty.
    """
    out = np.zeros((2, 9))
    for n in range(len(indices)):
        own, mount = inner[indices[n, 0]], camera_from_link[indices[n, 0]]
        link, body = link_from_world[indices[n, 1]], world_from_body[indices[n, 2]]
        bx, by, bz = _turn(body, values[n, 0], values[n, 1], values[n, 2])
        x, y, z = _turn(link, bx + body[0, 3], by + body[1, 3], bz + body[2, 3])
        x, y, z = _turn(mount, x + link[0, 3], y + link[1, 3], z + link[2, 3])
        x, y, z = x + mount[0, 3], y + mount[1, 3], z + mount[2, 3]
        seen = _fisheye(x, y, z, own, out) if fisheye[indices[n, 0]] else _pinhole(x, y, z, own, out)
        for row in range(2):
            aspect = own[ASPECT] if row else 1.0
            focal, velocity = own[FOCAL] * aspect, values[n, 5 + row]
            residual = focal * out[row, 0] + own[CX + row] - values[n, 3 + row] - velocity * own[DELAY]
            residuals[n, row] = residual if seen else LOST_PX
            if not (seen and len(by_camera)):
                continue
            gx, gy, gz = focal * out[row, 1], focal * out[row, 2], focal * out[row, 3]
            slopes = by_camera[n, row]
            slopes[0], slopes[1], slopes[2] = gx, gy, gz
            slopes[3], slopes[4], slopes[5] = y * gz - z * gy, z * gx - x * gz, x * gy - y * gx
            slopes[6 + FOCAL], slopes[6 + ASPECT] = aspect * out[row, 0], row * own[FOCAL] * out[row, 0]
            slopes[6 + CX + row], slopes[6 + DELAY] = 1.0, -velocity
            for k in range(4, 9):
                slopes[6 + k] = focal * out[row, k]
            gx, gy, gz = _turn(mount.T, gx, gy, gz)
            gx, gy, gz = _turn(link.T, gx, gy, gz)
            slopes = by_body[n, row]
            slopes[0], slopes[1], slopes[2] = gx, gy, gz
            slopes[3], slopes[4], slopes[5] = by * gz - bz * gy, bz * gx - bx * gz, bx * gy - by * gx


@compiled_for_threads
def eliminate(
    cameras: Ints,
    starts: Ints,
    freedoms: Ints,
    weights: Floats,
    residuals: Floats,
    by_camera: Floats,
    by_body: Floats,
    damping: float,
    blocks: Floats,
    gradient: Floats,
    body_inverses: Floats,
    body_gradients: Floats,
) -> None:
    """Adds these bodies' part of the cameras' normal equations, with the bodies solved out: the Schur complement.

    Observations are sorted by body and then by camera. Only the lower `blocks` are filled, and none if it is empty.
    """
    own = np.empty((len(gradient), 6, WIDTH))
    solved, seers = np.empty((6, WIDTH)), np.empty(len(gradient), np.int64)
    for body in range(len(freedoms)):
        free, inverse, pull, count = freedoms[body], body_inverses[body], body_gradients[body], 0
        for n in range(starts[body], starts[body + 1]):
            camera = cameras[n]
            if not count or seers[count - 1] != camera:
                seers[count], own[count] = camera, 0.0
                count += 1
            for row in range(2):
                slopes = by_camera[n, row]
                for i in range(free):
                    weighted = weights[n] * by_body[n, row, i]
                    pull[i] += weighted * residuals[n, row]
                    for j in range(free):
                        inverse[i, j] += weighted * by_body[n, row, j]
                    for j in range(WIDTH):
                        own[count - 1, i, j] += weighted * slopes[j]
                for i in range(WIDTH if len(blocks) else 0):
                    weighted = weights[n] * slopes[i]
                    gradient[camera, i] += weighted * residuals[n, row]
                    for j in range(WIDTH):
                        blocks[camera, camera, i, j] += weighted * slopes[j]
        for i in range(free):
            inverse[i, i] = inverse[i, i] * (1 + damping) + 1e-6
        invert(inverse, free)
        for a in range(count if len(blocks) else 0):
            solved[:] = 0.0
            for k in range(free):
                for m in range(free):
                    for j in range(WIDTH):
                        solved[k, j] += inverse[k, m] * own[a, m, j]
                for j in range(WIDTH):
                    gradient[seers[a], j] -= solved[k, j] * pull[k]
            for b in range(a + 1):
                for k in range(0, free, 3):
                    _subtract(blocks[seers[a], seers[b]], solved, own[b], k)


@compiled_inner
def _subtract(block: Floats, left: Floats, right: Floats, k: int) -> None:
    for i in range(WIDTH):
        first, second, third = left[k, i], left[k + 1, i], left[k + 2, i]
        for j in range(WIDTH):
            block[i, j] -= first * right[k, j] + second * right[k + 1, j] + third * right[k + 2, j]
