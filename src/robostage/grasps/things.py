"""An object to grasp: its surface, its Gaussians and its convex parts, all at its centre of mass with z up."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.solid import Solid

ShapeClass = Literal["convex", "bottle-can", "concave", "handled", "other"]
CLOUD_WIDTHS = {"mu": 3, "rot_quat": 4, "scale": 3, "opacity": 1, "is_completed": 1}
"""The twelve features, in their order."""
_NOWHERE = np.full((4, 4), np.nan)
POINTS = 4096
"""That the world model is shown."""
_GAUSSIANS, _SOLID_LOGIT, _COVERED_M, _PROBES = 16_384, 4.0, 0.0025, 100_000


class Thing(NamedTuple):
    name: str
    shape_class: ShapeClass
    mesh: trimesh.Trimesh
    features: Floats
    parts_m: Sequence[Floats]
    colours: Floats | None = None
    """Of a splat: each Gaussian's 48 harmonics."""
    source_from_object: Floats = _NOWHERE
    """Of a splat: where it was in its own file. Otherwise NaN."""
    notes: tuple[str, ...] = ()

    def moved(self, new_from_old: Floats) -> "Thing":
        features, turn = self.features.copy(), Rotation.from_matrix(new_from_old[:3, :3])
        features[:, :3] = poses.apply(new_from_old, features[:, :3])
        features[:, 3:7] = np.roll((turn * Rotation.from_quat(np.roll(features[:, 3:7], -1, 1))).as_quat(), 1, 1)
        return self._replace(
            mesh=self.mesh.copy().apply_transform(new_from_old),
            features=features,
            parts_m=[poses.apply(new_from_old, each) for each in self.parts_m],
            source_from_object=self.source_from_object @ poses.inverse(new_from_old),
        )

    def solid(self, density_kg_m3: float) -> Solid:
        owners = np.repeat(np.arange(len(self.parts_m)), [len(each) for each in self.parts_m])
        return Solid(
            np.concatenate(self.parts_m),
            owners,
            density_kg_m3 * self.mesh.volume,
            density_kg_m3 * self.mesh.moment_inertia,
        )


def surface_of(mesh: trimesh.Trimesh, count: int, seed: int = 0) -> tuple[Floats, Floats, Any]:
    """Points, their outward normals, and their faces."""
    points_m, faces = trimesh.sample.sample_surface(mesh, count, seed=seed)[:2]
    return np.asarray(points_m), np.asarray(mesh.face_normals[faces]), faces


def discs(points_m: Floats, normals: Floats, radius_m: float, is_completed: Any) -> Floats:
    """The features of flat Gaussians."""
    x, y, z = (normals * np.where(normals[:, 2:] < 0, -1, 1)).T
    wxyz = np.column_stack([1 + z, -y, x, 0 * z]) / np.sqrt(2 + 2 * z)[:, None]
    rest = np.broadcast_to((radius_m, radius_m, radius_m / 10, _SOLID_LOGIT), (len(z), 4))
    return np.column_stack([points_m, wxyz, rest, np.broadcast_to(is_completed, len(z))])


def gaussians_on(mesh: trimesh.Trimesh) -> Floats:
    return discs(*surface_of(mesh, _GAUSSIANS)[:2], (mesh.area / _GAUSSIANS) ** 0.5 / 2, False)


def some_points(features: Floats, random: np.random.Generator) -> Floats:
    return features[random.choice(len(features), POINTS, replace=len(features) < POINTS)]


def fidelity(thing: Thing) -> dict[str, float]:
    """How well the Gaussians' centres lie on the mesh. Each is measured to the plane of the nearest of many samples."""
    centres_m, (probes_m, normals, _) = thing.features[:, :3], surface_of(thing.mesh, _PROBES, seed=1)
    uncovered_m = KDTree(centres_m).query(probes_m[: _PROBES // 5])[0]
    apart_m, nearest = KDTree(probes_m).query(centres_m)
    off_plane_m = abs(((centres_m - probes_m[nearest]) * normals[nearest]).sum(axis=1))
    astray_m = np.maximum(off_plane_m, apart_m - 2 * (thing.mesh.area / _PROBES) ** 0.5)
    figures = {
        "chamfer_mm": 500 * (uncovered_m.mean() + astray_m.mean()),
        "coverage_2p5mm": (uncovered_m < _COVERED_M).mean(),
        "coverage_med_mm": 1000 * np.median(uncovered_m),
        "accuracy_med_mm": 1000 * np.median(astray_m),
    }
    return {name: round(float(value), 4) for name, value in figures.items()}
