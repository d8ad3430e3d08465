"""An object from a mesh file, in whatever unit, and with whatever holes."""

from pathlib import Path
from typing import Literal

import numpy as np
import trimesh
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps.things import ShapeClass, Thing, gaussians_on, surface_of

Unit = Literal["auto", "m", "cm", "mm", "in"]
SUFFIXES = ".obj", ".stl", ".ply", ".glb", ".off"
SMALLEST_M, LARGEST_M, MOST_BYTES = 0.005, 0.6, 512 << 20
_SCRAP, _MOST_PIECES, _THINNEST_M, _PROBES = 0.002, 200, 1e-4, 10_000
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


def _solid(mesh: trimesh.Trimesh) -> tuple[trimesh.Trimesh, Floats, list[str]]:
    """One closed surface, from pieces that may be open, overlap or be scraps."""
    labels = trimesh.graph.connected_component_labels(mesh.face_adjacency, len(mesh.faces))
    areas = np.bincount(labels, mesh.area_faces)
    pieces = [
        trimesh.Trimesh(mesh.vertices, mesh.faces[labels == n])
        for n in np.argsort(-areas)[:_MOST_PIECES]
        if areas[n] > _SCRAP * areas.max()
    ]
    pairs = [(own, closed) for own in pieces if abs((closed := _closed(own)).volume) > _THINNEST_M * closed.area]
    if (
        not pairs
        or (made_up := 1 - sum(own.area for own, _ in pairs) / sum(each.area for _, each in pairs)) > _MOST_HOLES_SHARE
    ):
        raise RefusedError("it encloses nothing: it is a sheet, or is mostly holes")
    samples = [(*surface_of(closed, _PROBES), len(own.faces)) for own, closed in pairs]
    probes = np.concatenate([np.column_stack([points_m, faces >= own]) for points_m, _, faces, own in samples])
    shells = [closed for _, closed in pairs]
    for each in shells if shells[0].volume < 0 else ():
        each.invert()
    solids, cavities = ([each for each in shells if (each.volume > 0) == is_solid] for is_solid in (True, False))
    if len(solids) > 1 and not all(each.is_volume for each in solids):
        raise RefusedError("it is in several pieces, some of which cross themselves. Make it one closed surface")
    whole = trimesh.boolean.union(solids, engine="manifold") if len(solids) > 1 else solids[0]
    said = {
        f"{len(areas) - len(pairs)} scrap(s) were dropped": len(areas) > len(pairs),
        f"its holes were closed, which made up {made_up:.0%} of it": made_up > 1e-9,
        f"its {len(solids)} pieces are taken as one rigid thing": len(solids) > 1,
    }
    return sum(cavities, whole), probes, [note for note, holds in said.items() if holds]


def read_mesh(path: Path, unit: Unit) -> tuple[trimesh.Trimesh, Floats, tuple[str, ...]]:
    """Closed, facing outward and in metres. Also points on it with whether each is made up, and what was done."""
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
    if path.suffix.lower() == ".glb":  # glTF has y up
        mesh.apply_transform(poses.pose(rotation=poses.rotation_from_rpy(np.pi / 2, 0, 0)))
    whole, probes, more = _solid(mesh)
    return whole, probes, (*notes, *more)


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
    mesh, probes, notes = read_mesh(path, unit)
    (shape_class, parts_m), features = decomposed(mesh), gaussians_on(mesh)
    features[:, -1] = probes[KDTree(probes[:, :3]).query(features[:, :3])[1], 3]
    return Thing(name, shape_class, mesh, features, parts_m, notes=notes)
