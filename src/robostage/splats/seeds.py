"""The Gaussians that a fit starts from."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.splats.changes import pixels_of
from robostage.splats.cloud import FLAT_HARMONIC, STILL, Cloud, joined, specks
from robostage.splats.footage import Footage
from robostage.splats.raster import depth_of
from robostage.splats.view import View

_NEIGHBOURS, _OPACITY, _SPREAD = 8, 0.5, 0.7
_FAR_POINTS, _FAR_SIZES = 700, 4.0
_BODY_POINTS, _BODY_SIZES = 30, 0.04
_APART_SIZES, _MOST_SHARE, _DEPTH_PX = 0.008, 0.75, 160


def _usual_colours(cloud: Cloud, views: Sequence[View], pictures: Sequence[Pixels], behind_m: float) -> tuple[Any, Any]:
    """The median of the pixels that each falls on and is not hidden in, from 0 to 1, and their count."""
    seen, counts = np.full((cloud.size, 3, len(views)), 255, np.uint8), np.zeros(cloud.size, int)
    opaque = cloud._replace(logits=np.full(cloud.size, 3, np.float32))
    for number, (view, picture) in enumerate(zip(views, pictures, strict=True)):
        small = view._replace(lens=view.lens.resized((_DEPTH_PX, _DEPTH_PX * picture.shape[0] // picture.shape[1] + 1)))
        depths_m = cv2.dilate(depth_of(opaque, small)[0], np.ones((3, 3), np.uint8))
        inside, pixels = pixels_of(view, cloud.means_m)
        rows, columns = np.divmod(pixels, picture.shape[1])
        front_m = depths_m[rows * len(depths_m) // picture.shape[0], columns * _DEPTH_PX // picture.shape[1]]
        shows = view.depths_m(cloud.means_m[inside]) < 1.05 * front_m + behind_m
        seen[inside[shows], :, number] = picture[rows[shows], columns[shows]]
        counts[inside[shows]] += 1
    return np.sort(seen, kind="stable")[np.arange(len(seen)), :, counts // 2] / 255, counts


def _bodies_m(footage: Footage, row: int) -> Floats:
    """Behind each lens, where the cameras opposite see it."""
    body_m = _BODY_SIZES * footage.size_m * (np.random.default_rng(0).uniform(-1, 1, (_BODY_POINTS, 3)) - (0, 0, 1))
    views = [footage.view(name, row) for name in (*footage.trained, *footage.held_out) if footage.has_rig]
    return np.reshape([poses.apply(view.world_from_camera, body_m) for view in views], (-1, 3))


def _shell(footage: Footage) -> Cloud:
    """For the room."""
    heights, turns_rad = np.linspace(-1, 1, _FAR_POINTS + 2)[1:-1], np.arange(_FAR_POINTS) * np.pi * (3 - 5**0.5)
    ways = np.column_stack([*(np.sqrt(1 - heights**2) * f(turns_rad) for f in (np.cos, np.sin)), heights])
    far_m = _FAR_SIZES * footage.size_m
    return specks(footage.centre_m + far_m * ways, 0.5, 2.5 * far_m / _FAR_POINTS**0.5, 0.9, 0)


def _shaped(points_m: Floats, carriers: Any, least_m: float) -> Cloud:
    """Each like its neighbourhood, so that those on a surface start flat."""
    around_m = points_m[KDTree(points_m).query(points_m, _NEIGHBOURS)[1]]
    around_m = around_m - around_m.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(np.einsum("nki,nkj->nij", around_m, around_m) / _NEIGHBOURS)
    axes[:, :, 0] *= np.linalg.det(axes)[:, None]
    scales_m = _SPREAD * np.sqrt(np.maximum(variances, np.maximum(variances[:, 2:] / 50, least_m**2)))
    wxyz = np.roll(Rotation.from_matrix(axes).as_quat(), 1, 1).astype(np.float32)
    return specks(points_m, 0.5, scales_m, _OPACITY, 0, carriers)._replace(wxyz=wxyz)


def seeds_of(footage: Footage, row: int, pictures: Sequence[Pixels], sheens: int, most: int) -> Cloud:
    views, apart_m = [footage.view(name, row) for name in footage.trained], _APART_SIZES * footage.size_m
    known_m = footage.points_m(row)
    known_m = known_m[np.unique(np.floor(known_m / apart_m), axis=0, return_index=True)[1]]
    drawn_m, carriers = footage.arm.surface(row) if footage.arm else (np.zeros((0, 3)), np.zeros(0))
    known_m = known_m[KDTree(drawn_m).query(known_m, distance_upper_bound=1.5 * apart_m)[1] == len(drawn_m)]
    points_m = np.vstack([drawn_m, known_m, _bodies_m(footage, row)])
    carriers, shell = np.append(carriers, np.full(len(points_m) - len(carriers), STILL)), _shell(footage)
    every = joined([_shaped(points_m, carriers, apart_m / 20), shell])
    rgb, counts = _usual_colours(every, views, pictures, apart_m)
    if len(seen := np.flatnonzero(counts[: len(points_m)])) < _NEIGHBOURS:
        raise RefusedError("its cameras see none of its points, so its poses can't be right")
    kept = np.sort(np.random.default_rng(0).permutation(seen)[: int(_MOST_SHARE * most) - shell.size])
    # Where no camera sees the shell, it looks like the far thing that lies nearest to that direction, and isn't black.
    away_m = every.means_m - footage.centre_m
    ways = away_m / np.maximum(np.linalg.norm(away_m, axis=1, keepdims=True), footage.size_m)
    like = np.flatnonzero(counts)[KDTree(ways[counts > 0]).query(ways[len(points_m) :])[1]]
    seeds = joined([_shaped(points_m[kept], carriers[kept], apart_m / 20), shell])
    colours = ((rgb[np.append(kept, like)] - 0.5) / FLAT_HARMONIC).astype(np.float32)
    return seeds._replace(colours=colours, sheens=np.zeros((seeds.size, 3, sheens), np.float32))
