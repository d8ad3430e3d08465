"""Made-up objects of the five shape classes. Each is a union of convex parts, so it needs no decomposing."""

import itertools
from collections.abc import Callable
from typing import get_args

import numpy as np
import trimesh

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps.things import ShapeClass, Thing, gaussians_on

_Parts = list[Floats]
_LYING = poses.rotation_from_rpy(0, np.pi / 2, 0)
_SIDES, _WALLS = 20, 10


def _box(size_m: Floats | tuple[float, ...], at_m: tuple[float, ...] = (0, 0, 0)) -> Floats:
    """It stands on `at_m`."""
    return np.asarray(np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))) * size_m + at_m)


def _turned(rings: list[tuple[float, float]], sides: int = _SIDES, angles: Floats | None = None) -> Floats:
    """Each ring is a radius and a height."""
    angles = np.arange(sides) * 2 * np.pi / sides if angles is None else angles
    return np.array([(radius * np.cos(angle), radius * np.sin(angle), z) for radius, z in rings for angle in angles])


def _vessel(foot_m: float, rim_m: float, height_m: float, wall_m: float) -> _Parts:
    rings = [(foot_m, wall_m / 2), (foot_m - wall_m, wall_m / 2), (rim_m, height_m), (rim_m - wall_m, height_m)]
    edges = np.arange(_WALLS + 1) * 2 * np.pi / _WALLS
    walls = [_turned(rings, angles=np.array([a - 0.02, b + 0.02])) for a, b in itertools.pairwise(edges)]
    return [_turned([(foot_m, 0), (foot_m, wall_m)], _WALLS), *walls]


def _convex(random: np.random.Generator) -> _Parts:
    size_m = random.uniform((0.06, 0.025, 0.025), (0.22, 0.07, 0.1))
    if (kind := random.integers(4)) == 0:
        return [_box(size_m)]
    if kind == 1:  # it narrows along its length, or upward
        corners_m, axis = _box(size_m), random.choice([0, 2])
        corners_m[corners_m[:, axis] > 0, 1] *= random.uniform(0.35, 0.9)
        return [corners_m]
    if kind == 2:
        return [_turned([(0.5, 0), (0.5, 1)], int(random.integers(5, 9))) * size_m]
    return [_turned([(0.25, 0), (0.48, 0.25), (0.5, 0.55), (0.36, 0.85), (0.15, 1)], 9) * size_m]


def _bottle(random: np.random.Generator) -> _Parts:
    radius_m, height_m, neck = random.uniform((0.018, 0.06, 0.3), (0.037, 0.18, 0.55))
    parts = [_turned([(radius_m, 0), (radius_m, height_m)])]
    if random.random() < 0.6:
        shoulder = [(radius_m, height_m - 0.002), (neck * radius_m, height_m + radius_m)]
        parts += [_turned(shoulder), _turned([(neck * radius_m, height_m), (neck * radius_m, height_m + 2 * radius_m)])]
    return parts if random.random() < 0.5 else [each @ _LYING.T for each in parts]


def _concave(random: np.random.Generator) -> _Parts:
    if (kind := random.integers(3)) == 0:
        rim_m = random.uniform(0.045, 0.09)
        return _vessel(
            rim_m * random.uniform(0.5, 0.8), rim_m, random.uniform(0.035, 0.07), random.uniform(0.005, 0.009)
        )
    length_m, arm_m, wide_m, high_m = random.uniform((0.11, 0.06, 0.02, 0.025), (0.2, 0.13, 0.045, 0.06))
    ends_m = [(length_m - wide_m) / 2 * side for side in (1, -1)[:kind]]
    return [_box((length_m, wide_m, high_m)), *(_box((wide_m, arm_m, high_m), (x_m, arm_m / 2, 0)) for x_m in ends_m)]


def _handled(random: np.random.Generator) -> _Parts:
    if random.random() < 0.5:
        radius_m, high_m, length_m = random.uniform((0.05, 0.03, 0.08), (0.08, 0.055, 0.14))
        handle = _box((length_m, 0.022, 0.014), (radius_m * 0.93 + length_m / 2, 0, high_m - 0.016))
        return [*_vessel(0.9 * radius_m, radius_m, high_m, 0.008), handle]
    radius_m, high_m, out_m = random.uniform((0.03, 0.07, 0.025), (0.048, 0.12, 0.04))
    bars = [_box((out_m, 0.012, 0.01), (radius_m - 0.004 + out_m / 2, 0, share * high_m)) for share in (0.2, 0.75)]
    grip = _box((0.01, 0.012, 0.55 * high_m + 0.01), (radius_m - 0.006 + out_m, 0, 0.2 * high_m))
    return [*_vessel(radius_m, radius_m, high_m, 0.006), *bars, grip]


def _other(random: np.random.Generator) -> _Parts:
    """A hammer, a dumbbell or a lopsided one."""
    length_m, thick_m = random.uniform((0.12, 0.018), (0.22, 0.032))
    heads_m = random.uniform((0.03, 0.04, 0.035), (0.07, 0.11, 0.06), (random.integers(1, 3), 3))
    shaft = _turned([(thick_m / 2, -length_m / 2), (thick_m / 2, length_m / 2)], 10) @ _LYING.T
    return [
        shaft,
        *(_box(each, (side * length_m / 2, 0, -each[2] / 2)) for each, side in zip(heads_m, (1, -1), strict=False)),
    ]


_MAKERS: list[Callable[[np.random.Generator], _Parts]] = [_convex, _bottle, _concave, _handled, _other]


def generated(seed: int, number: int) -> Thing:
    """The classes take turns."""
    shape_class, parts_m = (
        get_args(ShapeClass)[kind := number % len(_MAKERS)],
        _MAKERS[kind](np.random.default_rng([seed, number])),
    )
    hulls = [trimesh.convex.convex_hull(each) for each in parts_m]
    mesh = trimesh.boolean.union(hulls, engine="manifold") if len(hulls) > 1 else hulls[0]
    return Thing(name_of(seed, number), shape_class, mesh, gaussians_on(mesh), parts_m)


def name_of(seed: int, number: int) -> str:
    return f"{get_args(ShapeClass)[number % len(_MAKERS)]}_{seed}_{number:05}"
