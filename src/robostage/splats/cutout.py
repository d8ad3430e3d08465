"""One object out of a reconstruction, as Gaussians, points and a closed mesh."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from scipy.spatial import KDTree

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.media.ply import write_coloured_points
from robostage.media.reframing import centred
from robostage.splats.changes import pixels_of
from robostage.splats.cloud import FIRST_LINK, STAGE, Cloud
from robostage.splats.ply import write_ply
from robostage.splats.raster import depth_of
from robostage.splats.sequence import About
from robostage.splats.tracking import islands
from robostage.splats.view import View

_SOLID, _LEAST_GAUSSIANS, _LEAST_NEIGHBOURS = 0.2, 20, 7
_APART_SIZES, _APART_PX, _APART_COLOUR, _REACH_SIZES = 0.008, 4, 0.15, 0.7
_CELLS, _SIDE_PX, _MOST_VIEWS, _BAND_CELLS, _LEAST_PIECE_SHARE = 64, 160, 48, 2.5, 0.05


def things_of(cloud: Cloud, about: About) -> list[Cloud]:
    """What is near the centre, is neither the arm nor its stage, and touches nothing else. The largest is first."""
    is_near = np.linalg.norm(cloud.means_m - about.centre_m, axis=1) < _REACH_SIZES * about.size_m
    apart_m, stage = (
        max(_APART_SIZES, _APART_PX / about.focal_px) * about.size_m,
        cloud.only(is_near & (cloud.carriers == STAGE)),
    )
    cloud = cloud.only(is_near & (cloud.carriers != STAGE) & (cloud.carriers < FIRST_LINK) & (cloud.opacities > _SOLID))
    if stage.size:  # beside an object, some that paint the table hover over it
        is_alike = np.linalg.norm(cloud.rgb - np.median(stage.rgb, axis=0), axis=1) < _APART_COLOUR
        is_low = KDTree(stage.means_m).query(cloud.means_m)[0] < apart_m
        plan_m = np.cross(cloud.means_m, about.up) / np.linalg.norm(about.up)
        is_under = KDTree(plan_m[is_alike & ~is_low]).query(plan_m)[0] < apart_m
        cloud = cloud.only(~(is_alike & is_low) | is_under)
    # Strays on the table would join it all up.
    cloud = cloud.only(KDTree(cloud.means_m).query(cloud.means_m, _LEAST_NEIGHBOURS)[0][:, -1] < apart_m)
    counts = np.bincount(numbers := islands(cloud.means_m / apart_m))
    return [cloud.only(numbers == n) for n in np.argsort(-counts, kind="stable") if counts[n] >= _LEAST_GAUSSIANS]


def within(cloud: Cloud, low_m: Any, high_m: Any) -> Cloud:
    inside = cloud.only(((cloud.means_m >= low_m) & (cloud.means_m <= high_m)).all(axis=1))
    if (count := np.count_nonzero(inside.opacities > _SOLID)) < _LEAST_GAUSSIANS:
        raise RefusedError(f"that box holds {count} solid Gaussians, and an object needs {_LEAST_GAUSSIANS}")
    return inside


def mesh_of(thing: Cloud, about: About) -> trimesh.Trimesh:
    """Its depth as each camera would see it alone, fused. What none sees is solid, down to its lowest Gaussians."""
    extras.require("splats")
    from skimage.measure import marching_cubes

    solid = thing.only(thing.opacities > _SOLID)
    low_m, high_m = solid.means_m.min(axis=0).astype(float), solid.means_m.max(axis=0).astype(float)
    middle_m, span_m = (low_m + high_m) / 2, float(np.linalg.norm(high_m - low_m))
    cell_m = span_m / _CELLS
    axes_m = [np.arange(low - 3 * cell_m, high + 3 * cell_m, cell_m) for low, high in zip(low_m, high_m, strict=True)]
    grid_m = np.stack(np.meshgrid(*axes_m, indexing="ij"), -1)
    points_m, band_m = grid_m.reshape(-1, 3), _BAND_CELLS * cell_m
    sums, counts = np.full(len(points_m), -0.5), np.full(len(points_m), 0.5)
    for place_m in about.cameras_m[:: len(about.cameras_m) // _MOST_VIEWS + 1]:
        away_m = np.subtract(place_m, middle_m)
        lens = centred((_SIDE_PX, _SIDE_PX), 0.75 * _SIDE_PX * float(np.linalg.norm(away_m)) / span_m)
        view = View(lens, poses.look_at(place_m, middle_m, np.eye(3)[np.abs(away_m).argmin()]), near_m=cell_m)
        (depth_m, cover), (inside, pixels) = depth_of(thing, view), pixels_of(view, points_m)
        before_m = np.where(cover > 0.5, depth_m, np.inf).ravel()[pixels] - view.depths_m(points_m[inside])
        sums[inside] += np.minimum(before_m / band_m, 1) * (before_m > -band_m)
        counts[inside] += before_m > -band_m
    up = np.array(about.up) / np.linalg.norm(about.up)
    field = np.maximum(sums / counts, (((solid.means_m @ up).min() - points_m @ up) / band_m).clip(-1, 1))
    if field.min() >= 0:
        raise RefusedError("it is too faint to have a surface")
    corners, faces, _, _ = marching_cubes(np.pad(field.reshape(grid_m.shape[:3]), 1, constant_values=1), 1e-4)
    mesh = trimesh.Trimesh(grid_m[0, 0, 0] + (corners - 1) * cell_m, faces, process=False)
    pieces = trimesh.graph.connected_component_labels(mesh.face_adjacency, len(faces))
    mesh.update_faces(
        np.bincount(pieces)[pieces] > _LEAST_PIECE_SHARE * np.bincount(pieces).max()
    )  # crumbs and bubbles
    mesh.remove_unreferenced_vertices()
    mesh.visual = trimesh.visual.ColorVisuals(
        mesh, vertex_colors=_bytes(solid)[KDTree(solid.means_m).query(mesh.vertices)[1]]
    )
    return mesh


def _bytes(cloud: Cloud) -> Any:
    return (255 * cloud.rgb).round().astype(np.uint8)


def write_cutout(thing: Cloud, about: About, folder: Path) -> trimesh.Trimesh:
    mesh = mesh_of(thing, about)
    folder.mkdir(parents=True, exist_ok=True)
    write_ply(folder / "splats.ply", thing)
    solid = thing.only(thing.opacities > _SOLID)
    write_coloured_points(folder / "points.ply", solid.means_m, _bytes(solid))
    mesh.export(folder / "mesh.ply")
    return mesh
