"""Signed distances between primitive shapes. Points are tuples, which cost numba no allocation."""

import math

from robostage.control.compiled import compiled_inner
from robostage.geometry.arrays import Floats

Point = tuple[float, float, float]
Contact = tuple[float, Point, Point]
"""A distance, the point of the first shape where it is measured, and the unit direction in which it grows."""
_BISECTIONS = 22


@compiled_inner
def point(row: Floats) -> Point:
    return row[0], row[1], row[2]


@compiled_inner
def minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compiled_inner
def dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled_inner
def along(start: Point, direction: Point, share: float) -> Point:
    return start[0] + share * direction[0], start[1] + share * direction[1], start[2] + share * direction[2]


@compiled_inner
def transformed(a_from_b: Floats, p: Point) -> Point:
    m = a_from_b
    return (
        m[0, 0] * p[0] + m[0, 1] * p[1] + m[0, 2] * p[2] + m[0, 3],
        m[1, 0] * p[0] + m[1, 1] * p[1] + m[1, 2] * p[2] + m[1, 3],
        m[2, 0] * p[0] + m[2, 1] * p[1] + m[2, 2] * p[2] + m[2, 3],
    )


@compiled_inner
def _share(numerator: float, denominator: float) -> float:
    return min(max(numerator / denominator, 0.0), 1.0) if denominator > 1e-14 else 0.0


@compiled_inner
def segment_to_segment(a: Point, b: Point, c: Point, d: Point) -> Contact:
    """From cd to ab. Either may have no length."""
    u, v, w = minus(b, a), minus(d, c), minus(a, c)
    uu, uv, vv, uw, vw = dot(u, u), dot(u, v), dot(v, v), dot(u, w), dot(v, w)
    s = _share(uv * vw - vv * uw, uu * vv - uv * uv)
    t = _share(uv * s + vw, vv)
    on_ab = along(a, u, _share(uv * t - uw, uu))
    apart = minus(on_ab, along(c, v, t))
    distance = math.sqrt(dot(apart, apart))
    return distance, on_ab, along((0.0, 0.0, 0.0), apart, 1 / distance) if distance > 1e-12 else (0.0, 0.0, 1.0)


@compiled_inner
def _point_to_box(p: Point, half: Point) -> tuple[float, Point]:
    """In the frame of the box. Negative inside it."""
    x, y, z = abs(p[0]) - half[0], abs(p[1]) - half[1], abs(p[2]) - half[2]
    distance = max(x, max(y, z))
    if distance > 0:
        beyond = max(x, 0.0), max(y, 0.0), max(z, 0.0)
        distance = math.sqrt(dot(beyond, beyond))
        n = along((0.0, 0.0, 0.0), beyond, 1 / distance)
    else:
        n = (1.0, 0.0, 0.0) if x == distance else (0.0, 1.0, 0.0) if y == distance else (0.0, 0.0, 1.0)
    return distance, (math.copysign(n[0], p[0]), math.copysign(n[1], p[1]), math.copysign(n[2], p[2]))


@compiled_inner
def segment_to_box(a: Point, b: Point, box_from_world: Floats, half: Point) -> Contact:
    """Distance to a box is convex along a line, inside it too, so its slope leads to the nearest point."""
    start = transformed(box_from_world, a)
    direction = minus(transformed(box_from_world, b), start)
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS if dot(direction, direction) > 0 else 0):
        middle = (low + high) / 2
        if dot(_point_to_box(along(start, direction, middle), half)[1], direction) > 0:
            high = middle
        else:
            low = middle
    distance, n = _point_to_box(along(start, direction, low), half)
    m = box_from_world
    outward = along(along(along((0.0, 0.0, 0.0), point(m[0]), n[0]), point(m[1]), n[1]), point(m[2]), n[2])
    return distance, along(a, minus(b, a), low), outward
