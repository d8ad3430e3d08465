"""Each Gaussian as an ellipse in a picture, and the way back for gradients. The conventions are gsplat's."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from robostage.control.compiled import compiled_inner, compiled_parallel
from robostage.geometry.arrays import Floats
from robostage.splats.cloud import FLAT_HARMONIC
from robostage.splats.harmonics import harmonics
from robostage.splats.view import View, Window

LEAST_ALPHA, BLUR_PX2 = 1 / 255, 0.3
ELLIPSE_SIZE = 12
"""Its centre, the three of its inverse covariance, log opacity, RGB, half width and half height, and one spare."""
SUMS_SIZE = 11
"""Over its pixels, the gradient of log alpha times 1, x, y, xx, xy and yy. Then RGB's, and its centre's unsigned."""
_MARGIN = 0.15
_Vector = tuple[float, float, float]


class Eye(NamedTuple):
    """A view as compiled code takes it. Pixels count from the window's corner."""

    axes: tuple[_Vector, _Vector, _Vector]
    place_m: _Vector
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    size_px: tuple[float, float]
    tangents: tuple[float, float, float, float]
    """The least and most of x/z and then y/z at which perspective is linearised."""
    near_m: float


def eye_values(view: View, window: Window) -> Floats:
    """Flat, since a parallel loop can't be handed tuples within tuples."""
    (fx, _, cx), (_, fy, cy), _ = view.lens.matrix.tolist()
    pairs, (left, top, right, bottom) = zip(view.lens.size_px, (cx, cy), (fx, fy), strict=True), window
    tangents = [(end * side - centre - 0.5) / f for side, centre, f in pairs for end in (-_MARGIN, 1 + _MARGIN)]
    rest = fx, fy, cx - left, cy - top, right - left, bottom - top, *tangents, view.near_m
    return np.concatenate([view.world_from_camera[:3].T.ravel(), rest])


@compiled_inner
def _eye(v: Any) -> Eye:
    axes, place_m = ((v[0], v[1], v[2]), (v[3], v[4], v[5]), (v[6], v[7], v[8])), (v[9], v[10], v[11])
    return Eye(axes, place_m, (v[12], v[13]), (v[14], v[15]), (v[16], v[17]), (v[18], v[19], v[20], v[21]), v[22])


@compiled_inner
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled_inner
def _mixed(a: Any, p: float, b: Any, q: float) -> _Vector:
    return a[0] * p + b[0] * q, a[1] * p + b[1] * q, a[2] * p + b[2] * q


@compiled_inner
def _cross(a: Any, b: Any) -> _Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled_inner
def _from_eye(means: Any, i: int, eye: Eye) -> Any:
    """The way to it, and its x/z, y/z and z."""
    away = means[i, 0] - eye.place_m[0], means[i, 1] - eye.place_m[1], means[i, 2] - eye.place_m[2]
    z = _dot(away, eye.axes[2])
    return away, _dot(away, eye.axes[0]) / z, _dot(away, eye.axes[1]) / z, z


@compiled_inner
def _jacobian(x: float, y: float, z: float, eye: Eye) -> tuple[_Vector, _Vector]:
    """Pixels across and down for each metre along the world's axes."""
    x, y = min(max(x, eye.tangents[0]), eye.tangents[1]), min(max(y, eye.tangents[2]), eye.tangents[3])
    fx, fy = eye.focal_px[0] / z, eye.focal_px[1] / z
    return _mixed(eye.axes[0], fx, eye.axes[2], -fx * x), _mixed(eye.axes[1], fy, eye.axes[2], -fy * y)


@compiled_inner
def _half_axes(wxyz: Any, log_scales: Any, i: int) -> tuple[_Vector, _Vector, _Vector]:
    w, x, y, z = wxyz[i, 0], wxyz[i, 1], wxyz[i, 2], wxyz[i, 3]
    n = 2.0 / (w * w + x * x + y * y + z * z)
    a, b, c = math.exp(log_scales[i, 0]), math.exp(log_scales[i, 1]), math.exp(log_scales[i, 2])
    return (
        (a - a * n * (y * y + z * z), a * n * (x * y + w * z), a * n * (x * z - w * y)),
        (b * n * (x * y - w * z), b - b * n * (x * x + z * z), b * n * (y * z + w * x)),
        (c * n * (x * z + w * y), c * n * (y * z - w * x), c - c * n * (x * x + y * y)),
    )


@compiled_inner
def _project_one(cloud: Any, i: Any, values: Any, sheen_count: int, out: Any) -> float:
    """Its depth, or 0 if it doesn't show."""
    eye = _eye(values)
    away, x, y, z = _from_eye(cloud.means_m, i, eye)
    if not z > eye.near_m:
        return 0.0
    u, v = eye.focal_px[0] * x + eye.centre_px[0], eye.focal_px[1] * y + eye.centre_px[1]
    out_x, out_y = max(-u, u - eye.size_px[0] + 1), max(-v, v - eye.size_px[1] + 1)
    outside = max(out_x, out_y) - 2
    if outside > 0:  # most of a still scene ends here, when the window is small
        longest = math.exp(max(cloud.log_scales[i, 0], cloud.log_scales[i, 1], cloud.log_scales[i, 2]))
        if (outside * z) ** 2 > 11.1 * (longest * max(eye.focal_px)) ** 2 * (1 + max(x * x, y * y)):
            return 0.0
    log_opacity = -math.log(1 + math.exp(-cloud.logits[i]))
    (across, down), (a, b, c) = _jacobian(x, y, z, eye), _half_axes(cloud.wxyz, cloud.log_scales, i)
    p, q = (_dot(across, a), _dot(across, b), _dot(across, c)), (_dot(down, a), _dot(down, b), _dot(down, c))
    xx, xy, yy = _dot(p, p) + BLUR_PX2, _dot(p, q), _dot(q, q) + BLUR_PX2
    reach2 = 2 * (log_opacity - math.log(LEAST_ALPHA))
    half_x, half_y, area = math.sqrt(reach2 * xx), math.sqrt(reach2 * yy), xx * yy - xy * xy
    if not (half_x > out_x and half_y > out_y and 0 < area < 1e18):  # NaN too
        return 0.0
    out[i, 0], out[i, 1], out[i, 2], out[i, 3], out[i, 4] = u, v, yy / area, -xy / area, xx / area
    out[i, 5], out[i, 9], out[i, 10] = log_opacity, half_x, half_y
    for channel in range(3):
        out[i, 6 + channel] = 0.5 + FLAT_HARMONIC * cloud.colours[i, channel]
    if sheen_count:
        length = math.sqrt(_dot(away, away))
        bases = harmonics(away[0] / length, away[1] / length, away[2] / length)
        for channel in range(3):
            added = 0.0
            for k in range(sheen_count):
                added += bases[k][0] * cloud.sheens[i, channel, k]
            out[i, 6 + channel] += added
    for channel in range(3):
        out[i, 6 + channel] = max(out[i, 6 + channel], 0)
    return float(z)


@compiled_parallel
def project(cloud: Any, eye: Any, sheen_count: int, ellipses: Any, depths_m: Any) -> None:
    for i in prange(len(depths_m)):
        depths_m[i] = _project_one(cloud, np.intp(i), eye, sheen_count, ellipses)


@compiled_inner
def _colour_back(cloud: Any, i: int, away: Any, sheen_count: int, rgb: _Vector, out: Any) -> _Vector:
    """Returns the gradient of the mean, which sets the direction that it is seen from."""
    for channel in range(3):
        out.colours[i, channel] = FLAT_HARMONIC * rgb[channel]
    if not sheen_count:
        return 0.0, 0.0, 0.0
    length, turn = math.sqrt(_dot(away, away)), (0.0, 0.0, 0.0)
    ahead = away[0] / length, away[1] / length, away[2] / length
    bases = harmonics(*ahead)
    for k in range(sheen_count):
        weight = 0.0
        for channel in range(3):
            out.sheens[i, channel, k] = bases[k][0] * rgb[channel]
            weight += cloud.sheens[i, channel, k] * rgb[channel]
        turn = _mixed(turn, 1.0, bases[k][1:], weight)
    return _mixed(turn, 1 / length, ahead, -_dot(turn, ahead) / length)


@compiled_inner
def _back_one(cloud: Any, i: int, values: Any, sheen_count: int, ellipses: Any, sums: Any, out: Any) -> None:
    eye = _eye(values)
    away, x, y, z = _from_eye(cloud.means_m, i, eye)
    (across, down), halves = _jacobian(x, y, z, eye), _half_axes(cloud.wxyz, cloud.log_scales, i)
    a, b, c = float(ellipses[i, 2]), float(ellipses[i, 3]), float(ellipses[i, 4])
    sx, sy, sxx, sxy, syy = sums[i, 1], sums[i, 2], sums[i, 3], sums[i, 4], sums[i, 5]
    out.logits[i] = sums[i, 0] * (1 - math.exp(ellipses[i, 5]))
    # Twice the gradient of the covariance: the second moments, between two of its inverse.
    xx, yy = a * a * sxx + 2 * a * b * sxy + b * b * syy, b * b * sxx + 2 * b * c * sxy + c * c * syy
    xy = a * b * sxx + (a * c + b * b) * sxy + b * c * syy
    of_across = of_down = torque = 0.0, 0.0, 0.0
    for k in range(3):
        p, q = _dot(across, halves[k]), _dot(down, halves[k])
        of_p, of_q = xx * p + xy * q, xy * p + yy * q
        out.log_scales[i, k] = of_p * p + of_q * q
        torque = _mixed(torque, 1.0, _cross(halves[k], _mixed(across, of_p, down, of_q)), 1.0)
        of_across, of_down = _mixed(of_across, 1.0, halves[k], of_p), _mixed(of_down, 1.0, halves[k], of_q)
    w, vector = cloud.wxyz[i, 0], (cloud.wxyz[i, 1], cloud.wxyz[i, 2], cloud.wxyz[i, 3])
    twice = 2.0 / (w * w + _dot(vector, vector))
    out.wxyz[i, 0] = -twice * _dot(torque, vector)
    out.wxyz[i, 1], out.wxyz[i, 2], out.wxyz[i, 3] = _mixed(torque, twice * w, _cross(torque, vector), twice)

    is_free_x, is_free_y = eye.tangents[0] < x < eye.tangents[1], eye.tangents[2] < y < eye.tangents[3]
    of_x = eye.focal_px[0] * (a * sx + b * sy - is_free_x * _dot(of_across, eye.axes[2]) / z) / z
    of_y = eye.focal_px[1] * (b * sx + c * sy - is_free_y * _dot(of_down, eye.axes[2]) / z) / z
    of_z = -(_dot(of_across, across) + _dot(of_down, down)) / z - of_x * x - of_y * y
    rgb = (
        float(sums[i, 6] * (ellipses[i, 6] > 0)),
        float(sums[i, 7] * (ellipses[i, 7] > 0)),
        float(sums[i, 8] * (ellipses[i, 8] > 0)),
    )
    of_mean = _mixed(_colour_back(cloud, i, away, sheen_count, rgb, out), 1.0, eye.axes[2], of_z)
    of_mean = _mixed(of_mean, 1.0, _mixed(eye.axes[0], of_x, eye.axes[1], of_y), 1.0)
    out.means_m[i, 0], out.means_m[i, 1], out.means_m[i, 2] = of_mean


@compiled_parallel
def project_back(cloud: Any, eye: Any, sheen_count: int, ellipses: Any, sums: Any, shown: Any, out: Any) -> None:
    """Fills the rows of `out` that are `shown`."""
    for number in prange(len(shown)):
        _back_one(cloud, shown[number], eye, sheen_count, ellipses, sums, out)
