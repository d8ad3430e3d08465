"""What a layout fills in: solids, and a stereo camera. Colours, textures and light are drawn at random later."""

import math
import re
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.geometry.lens import Lens, pinhole_matrix
from robostage.stereo import shapes

Finish = Literal["matte", "dark", "shiny", "clear"]
SURFACE = "surface"
MOST_OBJECTS, MOST_SOLIDS, MOST_TRIANGLES = 250, 5000, 2_000_000
_FINISH_SHARES = 0.64, 0.12, 0.14, 0.1


class Solid(NamedTuple):
    vertices_m: Floats
    """About the middle of its box."""
    faces: Ints
    world_from_solid: Floats
    size_m: Floats
    label: str
    finish: Finish


class Scene:
    """The world has z up. Take every choice from `random`, and the same seed gives the same scene."""

    def __init__(self, random: np.random.Generator, size_px: tuple[int, int]) -> None:
        self.random, self.size_px, self.solids = random, size_px, list[Solid]()
        self.world_from_left, self.lens = np.eye(4), Lens(size_px, np.eye(3))
        self.baseline_m = self.distance_m = 0.0
        self._triangles = self._objects = 0

    def between(self, low: float, high: float) -> float:
        """A random size, with each doubling as likely as the next."""
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def add(
        self,
        mesh: shapes.Mesh,
        size_m: ArrayLike,
        at_m: ArrayLike,
        rpy_rad: ArrayLike = (0, 0, 0),
        label: str = "",
        finish: Finish | None = None,
    ) -> None:
        """Stretch a mesh to a size, turn it, and put its middle at a place.

        Args:
            label: A class to detect, or "surface" for what is to be wiped on top. Without it, it is background.
            finish: Without it, one at random. Only objects are ever clear.
        """
        vertices, faces = np.asarray(mesh.vertices, float), np.asarray(mesh.faces, np.int64)
        size, pose = np.full(3, size_m, float), poses.pose(at_m, poses.rotation_from_rpy(*np.asarray(rpy_rad, float)))
        if not (np.isfinite([*size, pose.sum(), vertices.sum()]).all() and size.min() > 0 and faces.shape[1:] == (3,)):
            raise RefusedError("a solid needs a mesh of triangles, a size above 0, and a place that is finite")
        if not re.fullmatch(r"[\w -]{0,40}", label) or finish not in (None, *get_args(Finish)):
            raise RefusedError(f"a label is up to 40 letters, and a finish is one of {', '.join(get_args(Finish))}")
        label = label.strip().lower()
        is_object = label not in ("", SURFACE)
        self._triangles, self._objects = self._triangles + len(faces), self._objects + is_object
        if self._triangles > MOST_TRIANGLES or self._objects > MOST_OBJECTS or len(self.solids) >= MOST_SOLIDS:
            raise RefusedError(
                f"a scene has up to {MOST_OBJECTS} objects, {MOST_SOLIDS:,} solids and {MOST_TRIANGLES:,} triangles"
            )
        drawn: Finish = get_args(Finish)[self.random.choice(4, p=_FINISH_SHARES)]
        finish = finish or (drawn if is_object or drawn != "clear" else "matte")
        self.solids.append(Solid(shapes.in_unit_cube(vertices) * size, faces, pose, size, label, finish))

    def look(
        self, from_m: ArrayLike, at_m: ArrayLike, baseline_m: float, fov_deg: float = 60.0, roll_rad: float = 0.0
    ) -> None:
        """Place the left camera. The right one is `baseline_m` to its right."""
        if not (baseline_m > 0 and 1 <= fov_deg <= 150 and np.isfinite(np.subtract(at_m, from_m)).all()):
            raise RefusedError(
                "a camera needs finite places, a baseline above 0, and a field of view from 1 to 150 degrees"
            )
        up = (0, 0, 1) if np.subtract(at_m, from_m)[:2].any() else (1, 0, 0)
        roll = poses.pose(rotation=poses.rotation_from_rpy(0, 0, roll_rad))
        self.world_from_left = poses.look_at(from_m, at_m, up) @ roll
        self.lens = Lens(self.size_px, pinhole_matrix(self.size_px, fov_deg))
        self.baseline_m, self.distance_m = baseline_m, float(np.linalg.norm(np.subtract(at_m, from_m)))
