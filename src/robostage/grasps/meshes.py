"""An object from a mesh file, in whatever unit, and with whatever holes."""

from pathlib import Path
from typing import Literal

import numpy as np
import trimesh
from scipy.sparse import coo_array, csgraph

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.grasps.things import ShapeClass, Thing, gaussians_on

Unit = Literal["auto", "m", "cm", "mm", "in"]
SUFFIXES = ".obj", ".stl", ".ply", ".glb", ".off"
SMALLEST_M, LARGEST_M, MOST_BYTES = 0.005, 0.6, 512 << 20
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_SURELY_MM, _CONVEX_SHARE, _MOST_PARTS, _MOST_HOLES_SHARE = 30, 0.95, 16, 0.5


def metres_per_unit(longest: float, unit: Unit) -> tuple[float, tuple[str, ...]]:
    """And what to say of it. Without a unit, only a size that has one likely reading is taken."""
    read = unit if unit != "auto" else "m" if longest <= LARGEST_M else "mm" if longest >= _SURELY_MM else None
    if read is None:
        raise RefusedError(f"it is {longest:.3g} long, which may be centimetres, millimetres or inches. Give --unit")
    if not SMALLEST_M <= longest * _METRES[read] <= LARGEST_M:
        raise RefusedError(f"it is {longest:.4g} {read} long, and not {SMALLEST_M} to {LARGEST_M} m. Give its --unit")
    return _METRES[read], (f"it is {longest:.4g} long, which was read as millimetres",) * (
        unit == "auto" and read == "mm"
    )


def _closed(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    """Each hole gets a fan of faces from its middle. They come after the mesh's own."""
    rims = mesh.edges[trimesh.grouping.group_rows(mesh.edges_sorted, require_count=1)].reshape(-1, 2)
    if not len(rims):
        return mesh
    links = coo_array((np.ones(len(rims)), tuple(rims.T)), (len(mesh.vertices),) * 2)
    holes = np.unique(csgraph.connected_components(links, False)[1][rims[:, 0]], return_inverse=True)[1]
    middles_m = (
        np.transpose([np.bincount(holes, each) for each in mesh.vertices[rims[:, 0]].T]) / np.bincount(holes)[:, None]
    )
    fans = np.column_stack([rims[:, ::-1], len(mesh.vertices) + holes])
    return trimesh.Trimesh(np.vstack([mesh.vertices, middles_m]), np.vstack([mesh.faces, fans]), process=False)


def read_mesh(path: Path, unit: Unit) -> tuple[trimesh.Trimesh, int, tuple[str, ...]]:
    """Closed, facing outward and in metres. Also how many of its faces are its own, and what was done to it."""
    try:
        loaded = trimesh.load_mesh(path, path.suffix[1:].lower(), skip_materials=True)
        mesh = trimesh.Trimesh(loaded.vertices, loaded.faces, validate=True)  # joined again where textures split it
    except Exception as error:  # its errors share no class
        raise RefusedError(f"it can't be read as a mesh: {error}") from error
    if len(mesh.faces) < 4:
        raise RefusedError("it has no surface")
    scale, notes = metres_per_unit(float(mesh.extents.max()), unit)
    mesh.apply_scale(scale)
    trimesh.repair.fix_winding(mesh)
    closed = _closed(mesh)
    if closed.volume < 0:
        closed.invert()
    if (made_up := 1 - mesh.area / closed.area) > _MOST_HOLES_SHARE or not closed.volume > 1e-4 * closed.area:
        raise RefusedError("it encloses nothing: it is a sheet, or is mostly holes")
    return (
        closed,
        len(mesh.faces),
        (*notes, *(f"its holes were closed, which made up {made_up:.0%} of it",) * (closed is not mesh)),
    )


def decomposed(mesh: trimesh.Trimesh) -> tuple[ShapeClass, list[Floats]]:
    if mesh.volume > _CONVEX_SHARE * mesh.convex_hull.volume:
        return "convex", [np.asarray(mesh.convex_hull.vertices)]
    extras.require("grasps")
    import coacd

    coacd.set_log_level("off")
    parts = coacd.run_coacd(
        coacd.Mesh(mesh.vertices, mesh.faces), 0.04, _MOST_PARTS, mcts_iterations=60, mcts_max_depth=2
    )
    return "concave", [np.asarray(corners_m) for corners_m, _ in parts]


def thing_of_mesh(name: str, path: Path, unit: Unit) -> Thing:
    mesh, own_faces, notes = read_mesh(path, unit)
    shape_class, parts_m = decomposed(mesh)
    return Thing(name, shape_class, mesh, gaussians_on(mesh, own_faces), parts_m, notes=notes)
