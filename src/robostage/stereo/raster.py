"""Which triangle each sample of a pinhole camera sees, and what colour that makes each pixel."""

from typing import Any, NamedTuple

import numpy as np

from robostage.control.compiled import compiled_for_threads, compiled_inner
from robostage.control.distances import Point, along, dot, point, transformed
from robostage.geometry.arrays import Floats, Ints, Pixels
from robostage.stereo.textures import LEVELS, SIDE_PX

_NEAR_M = 1e-3


class Paints(NamedTuple):
    """A row for each solid."""

    texels_from_left: Floats
    pattern: Ints
    colour_from_texel: Floats
    """3x4: a pattern's three channels about their middle, and 1."""
    gloss: Floats
    opacity: Floats


class Lamp(NamedTuple):
    """In the left camera's frame."""

    lamp_from_left: Floats
    focal_px: float
    nearness: Any
    """One over the depth of what it lights."""
    direct: Floats
    ambient: Floats
    up: Floats


@compiled_inner
def _scaled(a: Point, share: float) -> Point:
    return a[0] * share, a[1] * share, a[2] * share


@compiled_inner
def _unit(a: Point) -> Point:
    return _scaled(a, 1 / np.sqrt(dot(a, a) + 1e-30))


@compiled_inner
def _turned(matrix: Floats, a: Point) -> Point:
    return dot(point(matrix[0]), a), dot(point(matrix[1]), a), dot(point(matrix[2]), a)


def edges_of(corners_m: Floats) -> Floats:
    """Each row, times a ray with a z of 1, is that corner's weight over the depth. So nothing needs clipping."""
    edges = np.cross(corners_m[:, [1, 2, 0]], corners_m[:, [2, 0, 1]])
    volumes = np.einsum("ni,ni->n", edges[:, 0], corners_m[:, 0])[:, None, None]
    return np.asarray(np.divide(edges, volumes, out=np.zeros_like(edges), where=volumes != 0))


@compiled_for_threads
def rasterise(corners_m: Floats, edges: Floats, chosen: Ints, focal_px: float, nearness: Any, seen: Any) -> None:
    """Draws over `nearness`, which is one over the depth, and `seen`, which is a triangle's number."""
    height, width = seen.shape
    middle_x, middle_y = (width - 1) / 2, (height - 1) / 2
    for number in chosen:
        corners, edge = corners_m[number], edges[number]
        top, bottom = 0.0, height - 1.0
        if min(corners[0, 2], corners[1, 2], corners[2, 2]) > _NEAR_M:
            ys = corners[0, 1] / corners[0, 2], corners[1, 1] / corners[1, 2], corners[2, 1] / corners[2, 2]
            top, bottom = max(top, min(ys) * focal_px + middle_y), min(bottom, max(ys) * focal_px + middle_y)
        slope = (edge[0, 0] + edge[1, 0] + edge[2, 0]) / focal_px
        for row in range(int(np.ceil(top)), int(np.floor(bottom)) + 1):
            first, last, at_middle = -middle_x, middle_x, 0.0
            for side in range(3):
                weight = edge[side, 1] * (row - middle_y) / focal_px + edge[side, 2]
                at_middle += weight
                if edge[side, 0] > 0:
                    first = max(first, -weight * focal_px / edge[side, 0])
                elif edge[side, 0] < 0:
                    last = min(last, -weight * focal_px / edge[side, 0])
                elif weight <= 0:
                    last = -np.inf
            if first <= last:
                for column in range(int(np.ceil(first + middle_x)), int(last + middle_x) + 1):
                    here = at_middle + slope * (column - middle_x)
                    if here > nearness[row, column]:
                        nearness[row, column], seen[row, column] = here, number


@compiled_inner
def _texel(levels: Pixels, u: float, v: float, span: float) -> Point:
    """From the level whose texels are about `span` wide."""
    level = 0
    while level < LEVELS - 1 and span > 1.5 * (1 << level):
        level += 1
    u, v, last = u / (1 << level), v / (1 << level), (SIDE_PX >> level) - 1
    left, top, total = np.floor(u), np.floor(v), (-0.5, -0.5, -0.5)
    for down in range(2):
        for across in range(2):
            texel = levels[level, (int(top) + down) & last, (int(left) + across) & last]
            share = (1 - abs(u - left - across)) * (1 - abs(v - top - down)) / 255
            total = along(total, (float(texel[0]), float(texel[1]), float(texel[2])), share)
    return total


@compiled_inner
def _lit(lamp: Lamp, at_m: Point) -> float:
    x, y, z = transformed(lamp.lamp_from_left, at_m)
    side = len(lamp.nearness)
    u, v = x / z * lamp.focal_px + (side - 1) / 2, y / z * lamp.focal_px + (side - 1) / 2
    if not (z > 0 and 0 <= u < side - 1 and 0 <= v < side - 1):
        return 1.0
    total = 0.0
    for row in range(int(v), int(v) + 2):
        for column in range(int(u), int(u) + 2):
            if lamp.nearness[row, column] * z < 1 + 3 / lamp.focal_px:
                total += (1 - abs(u - column)) * (1 - abs(v - row))
    return total


@compiled_inner
def _shade(
    at_m: Point, way: Point, normal: Point, px_m: float, solid: int, paints: Paints, lamp: Lamp, bank: Pixels
) -> Point:
    facing, texels_from_left = -dot(way, normal), paints.texels_from_left[solid]
    (x, y, z), own = transformed(texels_from_left, at_m), _turned(texels_from_left, normal)
    most = max(abs(own[0]), abs(own[1]), abs(own[2]))
    u, v = (x, y) if abs(own[2]) == most else (x, z) if abs(own[1]) == most else (y, z)
    span = px_m * np.sqrt(dot(own, own) / max(facing, 0.05))
    albedo = transformed(paints.colour_from_texel[solid], _texel(bank[paints.pattern[solid]], u, v, span))
    to_lamp = _scaled(_unit(transformed(lamp.lamp_from_left, at_m)), -1.0)
    matrix = lamp.lamp_from_left
    to_lamp = along(
        along(_scaled(point(matrix[0]), to_lamp[0]), point(matrix[1]), to_lamp[1]), point(matrix[2]), to_lamp[2]
    )
    lit = _lit(lamp, at_m) if dot(to_lamp, normal) > 0 else 0.0
    light = _scaled(point(lamp.ambient), 1 + 0.4 * dot(point(lamp.up), normal))
    light = along(light, point(lamp.direct), lit * dot(to_lamp, normal))
    colour = max(albedo[0], 0.0) * light[0], max(albedo[1], 0.0) * light[1], max(albedo[2], 0.0) * light[2]
    gloss = paints.gloss[solid]
    if gloss > 0:  # what it mirrors lies elsewhere for each camera
        bounced = along(way, normal, 2 * facing)
        room = _texel(bank[1], 90 * bounced[0], 90 * bounced[1] + 40 * bounced[2], 2.0 / gloss)
        colour = along(_scaled(colour, 1 - gloss), (1.0, 1.0, 1.0), gloss * max(0.5 + room[0] + room[1], 0.0))
        colour = along(colour, point(lamp.direct), 3 * gloss * lit * max(dot(bounced, to_lamp), 0.0) ** 32)
    return colour


@compiled_for_threads
def paint(
    picture: Any,
    nearness: Any,
    seen: Any,
    triangles: tuple[Floats, Floats, Ints],
    camera: tuple[float, float],
    paints: Paints,
    lamp: Lamp,
    bank: Pixels,
) -> None:
    """Lays one layer over a picture. It has four samples a pixel, which are shaded as one except at an outline.

    `triangles` has their edges, their corners' normals and their solids. `camera` is a focal length and a place on x.
    """
    (edges, normals, solids), (focal_px, aside_m) = triangles, camera
    (height, width, _), behind = picture.shape, picture.copy()
    for row in range(height):
        for column in range(width):
            first, is_whole, mean = seen[2 * row, 2 * column], True, 0.0
            for sample in range(4):
                number = seen[2 * row + sample // 2, 2 * column + sample % 2]
                is_whole &= number == first or (min(number, first) >= 0 and solids[number] == solids[first])
                mean += nearness[2 * row + sample // 2, 2 * column + sample % 2] / 4
            total, count = (0.0, 0.0, 0.0), 1 if is_whole else 4
            for sample in range(count):
                down, across = sample // 2, sample % 2
                number = seen[2 * row + down, 2 * column + across]
                if number < 0:
                    total = along(total, point(behind[row, column]), 1 / count)
                    continue
                x, y = (column, row) if is_whole else (column + across / 2 - 0.25, row + down / 2 - 0.25)
                ray = (x - (width - 1) / 2) / focal_px, (y - (height - 1) / 2) / focal_px, 1.0
                depth_m = 1 / (mean if is_whole else nearness[2 * row + down, 2 * column + across])
                weights, normal, way = _turned(edges[number], ray), (0.0, 0.0, 0.0), _unit(ray)
                for corner in range(3):
                    normal = along(normal, point(normals[number, corner]), max(weights[corner], 1e-9))
                normal = _unit(_scaled(normal, -1.0 if dot(normal, way) > 0 else 1.0))
                at_m, solid = along((aside_m, 0.0, 0.0), ray, depth_m), solids[number]
                colour = _shade(at_m, way, normal, depth_m / focal_px, solid, paints, lamp, bank)
                opacity = paints.opacity[solid]
                if opacity < 1:  # glass bends what is behind it, and shows most at its rim
                    rim = (1 + dot(normal, way)) ** 3
                    bend_px, opacity = 0.01 * focal_px, opacity + (1 - opacity) * rim
                    through = behind[
                        min(max(int(row + 0.5 - bend_px * normal[1]), 0), height - 1),
                        min(max(int(column + 0.5 - bend_px * normal[0]), 0), width - 1),
                    ]
                    colour = along(_scaled(colour, opacity), point(through), 1 - opacity)
                total = along(total, colour, 1 / count)
            picture[row, column, 0], picture[row, column, 1], picture[row, column, 2] = total
