"""An object from Gaussian splats: without their floaters, and with the underside that no camera saw."""

from pathlib import Path

import numpy as np
import trimesh
from scipy import ndimage
from scipy.spatial import KDTree

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.grasps.meshes import Unit, decomposed, metres_per_unit, read_mesh
from robostage.grasps.things import Thing, discs, surface_of
from robostage.splats.tracking import islands

_FAINTEST_LOGIT, _NEIGHBOURS, _LEAST, _MOST_GAUSSIANS = -1.5, 8, 30, 300_000
_APART_SPACINGS, _LEAST_ISLAND, _DOWNWARD, _CELLS = 2.5, 0.1, -0.3, 64
_COLUMNS = "x", "y", "z", *(f"rot_{n}" for n in range(4)), *(f"scale_{n}" for n in range(3)), "opacity"


def is_splat(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".ply" and b" rot_3" in file.read(1 << 14).partition(b"end_header")[0]


def _read(path: Path) -> tuple[Floats, Floats]:
    """Features, and 48 harmonics."""
    try:
        with path.open("rb") as file:
            rows = trimesh.exchange.ply.load_ply(file)["metadata"]["_ply_raw"]["vertex"]["data"]
        names = rows.dtype.names if hasattr(rows, "dtype") else list(rows)
        values, sheens = (
            np.column_stack([rows[name] for name in _COLUMNS]).astype(float),
            sum("f_rest" in n for n in names) // 3,
        )
        colours = np.zeros((len(values), 48))
        for colour in range(3):
            colours[:, colour] = np.ravel(rows[f"f_dc_{colour}"])
            for n in range(sheens):
                colours[:, 3 + 15 * colour + n] = np.ravel(rows[f"f_rest_{colour * sheens + n}"])
    except Exception as error:  # its errors share no class
        raise RefusedError(f"it can't be read as splats: {error}") from error
    lengths = np.linalg.norm(values[:, 3:7], axis=1, keepdims=True)
    is_sound = np.isfinite(values).all(axis=1) & (lengths[:, 0] > 0)
    values[:, 3:7], values[:, 7:10] = values[:, 3:7] / lengths.clip(1e-12), np.exp(values[:, 7:10].clip(max=10))
    return np.pad(values, [(0, 0), (0, 1)])[is_sound], colours[is_sound]


def _spacings(points: Floats) -> Floats:
    return np.asarray(KDTree(points).query(points, _NEIGHBOURS + 1)[0][:, -1])


def without_floaters(features: Floats) -> np.ndarray:
    """The rows that are solid, have neighbours, and are part of something large."""
    rows = np.flatnonzero(features[:, 10] > _FAINTEST_LOGIT)
    if not _LEAST <= len(rows) <= _MOST_GAUSSIANS:
        raise RefusedError(f"it has {len(rows)} solid Gaussians, and an object has {_LEAST} to {_MOST_GAUSSIANS:,}")
    spacings = _spacings(features[rows, :3])
    rows = rows[spacings <= (apart := _APART_SPACINGS * max(np.median(spacings), 1e-9))]
    sizes = np.bincount(numbers := islands(features[rows, :3] / apart))
    return np.asarray(rows[sizes[numbers] >= _LEAST_ISLAND * sizes.max()])


def _wrapped(points_m: Floats) -> trimesh.Trimesh:
    """What the points shut in against the table that they stand on."""
    extras.require("grasps")
    from skimage.measure import marching_cubes

    cell_m = np.ptp(points_m, axis=0).max() / _CELLS
    gap = int(min(np.ceil(np.percentile(_spacings(points_m), 90) / cell_m), 8)) + 1
    low_m = points_m.min(axis=0) - np.array([gap + 2, gap + 2, 0]) * cell_m
    cells = np.rint((points_m - low_m) / cell_m).astype(int)
    is_empty = np.ones(cells.max(axis=0) + gap + 3, bool)
    is_empty[tuple(cells.T)] = False
    pieces = ndimage.label(ndimage.distance_transform_edt(is_empty) > gap)[0]
    inward = ndimage.gaussian_filter(ndimage.distance_transform_edt(pieces != pieces[0, 0, -1]) - gap + 0.5, 0.7)
    if inward.max() <= 0:
        raise RefusedError("its Gaussians enclose nothing")
    corners, faces, _, _ = marching_cubes(np.pad(inward, 1, constant_values=-1e3), 0.0)
    mesh = trimesh.Trimesh(low_m + (corners - 1) * cell_m, faces)
    if mesh.volume < 0:
        mesh.invert()
    return mesh


def thing_of_splat(name: str, path: Path, unit: Unit) -> Thing:
    """It has z up. A mesh.ply beside a splats.ply, as `splats cut` writes them, is its surface."""
    features, colours = _read(path)
    count, kept = len(features), without_floaters(features)
    features, colours = features[kept], colours[kept]
    scale, notes = metres_per_unit(float(np.ptp(features[:, :3], axis=0).max()), unit)
    features[:, [0, 1, 2, 7, 8, 9]] *= scale
    is_cut_out = path.name == "splats.ply" and path.with_name("mesh.ply").exists()
    mesh = read_mesh(path.with_name("mesh.ply"), unit)[0] if is_cut_out else _wrapped(features[:, :3])
    points_m, normals, _ = surface_of(mesh, len(features))
    spacing_m = float(np.median(_spacings(features[:, :3])))
    is_unseen = (normals[:, 2] < _DOWNWARD) & (KDTree(features[:, :3]).query(points_m)[0] > spacing_m)
    added = discs(points_m[is_unseen], normals[is_unseen], spacing_m / 3, True)
    colours = np.vstack(
        [colours, np.pad(np.tile(np.median(colours[:, :3], axis=0), (len(added), 1)), [(0, 0), (0, 45)])]
    )
    notes += (
        f"{count - len(kept)} of its {count} Gaussians were floaters or faint, and {len(added)} were added underneath",
    )
    shape_class, parts_m = decomposed(mesh)
    return Thing(name, shape_class, mesh, np.vstack([features, added]), parts_m, colours, np.eye(4), notes)
