"""The shipped layouts, and how to find a user's. A layout is a function that fills in a `Scene`."""

import functools
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.stereo import shapes
from robostage.stereo.scene import SURFACE, Finish, Scene

type Layout = Callable[[Scene], None]
_PAINTWORK: list[Finish] = ["matte", "dark", "shiny"]


def tabletop(scene: Scene, assembled: float = 0.0) -> None:
    """A table in a room, with nothing on it one time in ten, and often a robot's arm, which is no object."""
    random = scene.random
    table_m, height_m = random.uniform(0.55, 1.7, 2), random.uniform(0.4, 1.0)
    is_round, thick_m = random.random() < 0.15, random.uniform(0.015, 0.06)
    scene.add(
        shapes.cylinder(28) if is_round else shapes.box(), (*table_m, thick_m), (0, 0, -thick_m / 2), label=SURFACE
    )
    inner_m = table_m / 2 * (0.7 if is_round else 0.95)
    for x, y in (1, 1), (1, -1), (-1, 1), (-1, -1):
        scene.add(shapes.box(), (0.05, 0.05, height_m), (*(0.9 * inner_m * (x, y)), -height_m / 2 - thick_m))
    _room(scene, height_m, float(np.hypot(*table_m)) / 2)
    distance_m, fov_deg = scene.between(0.45, 1.15), random.uniform(45, 75)
    target_m, taken = random.uniform(-0.5, 0.5, 2) * inner_m, list[tuple[Floats, float]]()
    if random.random() < 0.7:
        taken.append((base_m := np.clip(target_m + 0.4 * _way(random.uniform(0, 7), 0)[:2], -inner_m, inner_m), 0.09))
        _arm(scene, base_m)
    for _ in range(0 if random.random() < 0.1 else random.integers(3, 24)):
        size_m = scene.between(0.04, 0.12) * np.exp(random.normal(0, 0.35, 3).clip(-0.7, 0.7))
        mesh = shapes.assembly(random) if assembled and random.random() < assembled else None
        if mesh:
            size_m = np.ptp(mesh.vertices, axis=0) / np.ptp(mesh.vertices, axis=0).max() * scene.between(0.05, 0.18)
        place_m, radius_m = target_m + random.normal(0, 0.26 * distance_m, 2), float(np.hypot(*size_m[:2])) / 2
        if (abs(place_m) < inner_m - radius_m / 2).all() and all(
            np.linalg.norm(place_m - other_m) > 0.9 * (radius_m + other_radius_m) for other_m, other_radius_m in taken
        ):
            taken.append((place_m, radius_m))
            lies = random.random() < 0.3
            own_m, rpy = size_m[[0, 2, 1]] if lies else size_m, (lies * np.pi / 2, 0, random.uniform(0, 7))
            scene.add(mesh or shapes.anything(random), own_m, (*place_m, size_m[2] / 2), rpy, "object")
    from_m = (*target_m, 0) + distance_m * _way(random.uniform(0, 7), random.uniform(0.35, 1.4))
    baseline_m = distance_m * np.tan(np.radians(fov_deg) / 2) * scene.between(0.09, 0.24)
    scene.look(from_m, (*target_m, random.uniform(0, 0.1)), baseline_m, fov_deg, random.normal(0, 0.06))


def workbench(scene: Scene) -> None:
    """A tabletop whose objects are mostly of several parts."""
    tabletop(scene, assembled=0.7)


def _way(azimuth_rad: float, elevation_rad: float) -> Floats:
    return poses.rotation_from_rpy(0, -elevation_rad, azimuth_rad)[:, 0]


def _room(scene: Scene, depth_m: float, free_m: float) -> None:
    random = scene.random
    scene.add(shapes.box(), (*random.uniform(5, 9, 2), 4), (0, 0, 2 - depth_m), (0, 0, random.uniform(0, 7)))
    for _ in range(random.integers(0, 14)):
        size_m = random.uniform(0.2, 0.8, 3) * (1, 1, 1.6) if random.random() < 0.6 else np.array([0.04, 0.04, 1.8])
        x_m, y_m, _ = (free_m + size_m[0] / 2 + random.uniform(0, 1.5)) * _way(random.uniform(0, 7), 0)
        scene.add(shapes.anything(random), size_m, (x_m, y_m, size_m[2] / 2 - depth_m), (0, 0, random.uniform(0, 7)))


def _arm(scene: Scene, base_m: Floats) -> None:
    """Links that rise from the table, reach out and hang down."""
    random, joint_m, thick_m = scene.random, np.append(base_m, 0.0), scene.random.uniform(0.07, 0.13)
    azimuth_rad = random.uniform(0, 7)
    for pitch_rad, spread_rad, length_m in (0, 0, 0.25), (0, 0.4, 0.28), (1.7, 0.3, 0.3), (3, 0.2, 0.17):
        rpy, length_m = (0, random.normal(pitch_rad, spread_rad), azimuth_rad), length_m * random.uniform(0.7, 1.2)
        step_m = length_m * poses.rotation_from_rpy(*rpy)[:, 2]
        if joint_m[2] + step_m[2] < 0.1:
            break
        link = shapes.cylinder() if random.random() < 0.75 else shapes.lump(random)
        scene.add(link, (thick_m, thick_m, length_m), joint_m + step_m / 2, rpy)
        joint_m, thick_m = joint_m + step_m, thick_m * 0.9
        scene.add(shapes.anything(random), thick_m * random.uniform(0.8, 1.3, 3), joint_m, (np.pi / 2, 0, azimuth_rad))


def road(scene: Scene) -> None:
    """Cars in lanes and at the kerb, between shapes the size of buildings, as a car's cameras see them."""
    random = scene.random
    scene.add(shapes.box(), (400, 400, 150), (0, 0, 75), finish="matte")
    for lane_m in np.arange(-2, 3) * random.uniform(3, 3.8):
        ahead_m = random.uniform(6, 22)
        while ahead_m < 50:
            size_m = np.array([4.2, 1.75, 1.5]) * random.uniform(0.85, 1.2, 3)
            yaw_rad = random.normal(0, 0.08) + np.pi * random.choice([0, 0.5, 1], p=[0.55, 0.05, 0.4])
            at_m = ahead_m, lane_m + random.normal(0, 0.3), size_m[2] / 2
            scene.add(shapes.car(random), size_m, at_m, (0, 0, yaw_rad), "car", _PAINTWORK[random.integers(3)])
            ahead_m += 6 + random.exponential(25)
    for _ in range(random.integers(10, 30)):
        size_m = random.uniform(2, 12, 3) if random.random() < 0.7 else np.array([0.25, 0.25, random.uniform(2, 8)])
        aside_m = random.choice([-1, 1]) * (9 + size_m[1] / 2 + random.exponential(4))
        scene.add(shapes.anything(random), size_m, (random.uniform(5, 90), aside_m, size_m[2] / 2))
    eye_m = 0, random.normal(0, 1), random.uniform(1.3, 2)
    scene.look(
        eye_m, (10, random.normal(0, 1), random.uniform(0.7, 1.5)), random.uniform(0.35, 0.7), random.uniform(40, 75)
    )


def clutter(scene: Scene) -> None:
    """Solids and thin bars in mid air over a floor, which teach matching and nothing else."""
    random = scene.random
    depth_m, height_m = scene.between(1.6, 6), random.uniform(0.25, 1.2)
    turn = random.normal(0, 0.05), random.normal(0, 0.05), random.normal(0, 0.4)
    scene.add(shapes.box(), (2 * depth_m, 2 * depth_m, 4), (0, 0, 2 - height_m), turn)
    for _ in range(random.integers(12, 60)):
        ahead_m, is_thin = scene.between(0.8, depth_m), random.random() < 0.2
        at_m = ahead_m * np.array([1, random.uniform(-0.65, 0.65), random.uniform(-0.5, 0.5)])
        size_m = ahead_m * scene.between(0.05, 0.3) * np.exp(random.normal(0, 0.5, 3).clip(-1, 0.7))
        if is_thin:
            mesh = shapes.lattice(random)
            size_m = np.ptp(mesh.vertices, axis=0) * ahead_m * random.uniform(0.2, 0.6)
        rpy = random.uniform(0, 7, 3) if random.random() < 0.6 else random.integers(0, 2, 3) * np.pi / 2
        scene.add(mesh if is_thin else shapes.anything(random), size_m, at_m, rpy)
    scene.look((0, 0, 0), (1.5, 0, random.uniform(-0.4, 0.1)), scene.between(0.07, 0.17), random.uniform(45, 70))


SHIPPED: dict[str, Layout] = {"tabletop": tabletop, "workbench": workbench, "road": road, "clutter": clutter}


def file_of(name: str) -> Path | None:
    """None for a shipped layout."""
    return None if name.lower() in SHIPPED else Path(name.rpartition(":")[0] or name).expanduser().absolute()


@functools.cache
def find(name: str) -> Layout:
    """A shipped one, or FILE.py:FUNCTION. That file is run."""
    if (path := file_of(name)) is None:
        return SHIPPED[name.lower()]
    if ":" not in name or not path.is_file():
        raise RefusedError(f"there is no layout {name!r}. Give FILE.py:FUNCTION, or one of: {', '.join(SHIPPED)}")
    sys.path.append(str(path.parent))  # as for a script
    try:
        found = runpy.run_path(str(path)).get(function := name.rpartition(":")[2])
    except Exception as error:
        raise RefusedError(f"{path} fails: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise RefusedError(f"{path} has no function {function!r}")
    layout: Layout = found
    return layout
