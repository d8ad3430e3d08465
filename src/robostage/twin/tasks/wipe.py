"""A sponge, and a table with things on it that are in the way. Some are black, some shine, and some are see-through."""

import colorsys
import itertools
import math
from typing import NamedTuple

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.twin.hand import Script, ScriptedHand
from robostage.twin.tasks.task import LIFTED_M, Task, on_table
from robostage.twin.truth import Truth

SPONGE, SPONGE_M, SPONGE_AT_M = "sponge", (0.08, 0.05, 0.04), (0.36, 0.27)
AREA_M = np.array([(0.3, -0.14), (0.5, 0.14)])
_KINDS = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER, mujoco.mjtGeom.mjGEOM_CAPSULE
_BOX, _CYLINDER, _CAPSULE = range(3)
_GAP_M = 0.05  # room for a finger
type _Part = tuple[int, tuple[float, ...], Floats]


def _block(x: float, y: float, z: float, *half: float) -> _Part:
    return _BOX, half, poses.pose((x, y, z))


def _rod(kind: int, radius: float, start: tuple[float, ...], end: tuple[float, ...]) -> _Part:
    middle = np.add(start, end) / 2
    return kind, (radius, math.dist(start, end) / 2, 0), poses.look_at(middle, end, (0.3, 0.5, 0.7))


def _hoop(radius: float, count: int, z: float) -> list[tuple[float, float, float]]:
    return [(radius * math.cos(a), radius * math.sin(a), z) for a in np.linspace(0, 2 * np.pi, count + 1)]


SHAPES: dict[str, list[_Part]] = {
    "mug": [
        _rod(_CYLINDER, 0.45, (0, 0, 0), (0, 0, 1.2)),
        *(_rod(_CAPSULE, 0.07, (0.4, 0, z), (0.8, 0, z)) for z in (0.3, 0.95)),
        _rod(_CAPSULE, 0.07, (0.8, 0, 0.3), (0.8, 0, 0.95)),
    ],
    "ring": [_rod(_CAPSULE, 0.14, a, b) for a, b in itertools.pairwise(_hoop(0.36, 10, 0.14))],
    "dumbbell": [
        _rod(_CYLINDER, 0.16, (-0.6, 0, 0.35), (0.6, 0, 0.35)),
        *(_block(x, 0, 0.35, 0.18, 0.35, 0.35) for x in (-0.7, 0.7)),
    ],
    "arch": [_block(0, 0, 0.85, 0.8, 0.35, 0.15), *(_block(x, 0, 0.35, 0.18, 0.35, 0.35) for x in (-0.62, 0.62))],
    "stairs": [_block(0.2 * n, 0, 0.125 + 0.25 * n, 0.8 - 0.2 * n, 0.4, 0.125) for n in range(4)],
    "pawn": [
        _rod(_CYLINDER, 0.45, (0, 0, 0), (0, 0, 0.25)),
        _rod(_CYLINDER, 0.24, (0, 0, 0.25), (0, 0, 1)),
        _rod(_CYLINDER, 0.38, (0, 0, 0.95), (0, 0, 1.05)),
        _rod(_CAPSULE, 0.3, (0, 0, 1.25), (0, 0, 1.3)),
    ],
    "duck": [
        _block(0, 0, 0.08, 0.4, 0.3, 0.08),
        _rod(_CAPSULE, 0.4, (-0.25, 0, 0.42), (0.25, 0, 0.42)),
        _rod(_CAPSULE, 0.25, (0.4, 0, 0.9), (0.4, 0, 1)),
        _block(0.72, 0, 0.95, 0.12, 0.1, 0.04),
    ],
    "stool": [
        _rod(_CYLINDER, 0.48, (0, 0, 0.8), (0, 0, 1)),
        *(_rod(_CYLINDER, 0.1, (x, y, 0), (x, y, 0.8)) for x, y, _ in _hoop(0.34, 4, 0)[:4]),
    ],
}
"""In widths. The stereo generator has none of them."""


class Thing(NamedTuple):
    name: str
    parts: list[_Part]
    scale_m: float
    rgba: tuple[float, ...]
    finish: str

    @property
    def bounds_m(self) -> Floats:
        """The low and the high corner of its box."""
        ends = []
        for kind, size, pose in self.parts:
            along = abs(pose[:3, 2])
            across = size[0] * (1 if kind == _CAPSULE else np.sqrt((1 - along**2).clip(0)))
            half = abs(pose[:3, :3]) @ size if kind == _BOX else along * size[1] + across
            ends += [pose[:3, 3] - half, pose[:3, 3] + half]
        return np.percentile(np.multiply(ends, self.scale_m), [0, 100], axis=0)

    @property
    def radius_m(self) -> float:
        return float(np.hypot(*abs(self.bounds_m[:, :2]).max(axis=0)))


class Wipe(Task):
    text = "Move the objects aside, and wipe the table"
    longest_s = 240.0

    def __init__(self, seed: int = 0, count: int = 3, widths_m: tuple[float, float] = (0.045, 0.06)) -> None:
        random, self.things = np.random.default_rng([seed, 2]), list[Thing]()
        for number, name in enumerate(np.resize(random.permutation(list(SHAPES)), count)):
            finish = str(random.choice(["matte", "dark", "shiny", "clear"], p=[0.55, 0.15, 0.15, 0.15]))
            rgb = colorsys.hsv_to_rgb(*random.uniform((0, 0, 0.3), 1))
            rgba = {"dark": (0.04, 0.04, 0.05, 1), "shiny": (0.6, 0.6, 0.62, 1), "clear": (0.75, 0.9, 0.95, 0.35)}
            own = SHAPES[name], random.uniform(*widths_m), rgba.get(finish, (*rgb, 1)), finish
            self.things.append(Thing(f"{name}{number}", *own))
        self.sponge = Thing(
            SPONGE, [_block(0, 0, SPONGE_M[2] / 2, *np.divide(SPONGE_M, 2))], 1, (0.95, 0.85, 0.2, 1), "matte"
        )

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        for thing in *self.things, self.sponge:
            body = spec.worldbody.add_body(name=thing.name)
            body.add_freejoint(name=thing.name)
            spec.add_material(
                name=thing.name, rgba=thing.rgba, specular=thing.finish in ("shiny", "clear"), shininess=0.15
            )
            for kind, size, pose in thing.parts:
                placed = {"pos": pose[:3, 3] * thing.scale_m, "quat": poses.wxyz_from_pose(pose)}
                body.add_geom(type=_KINDS[kind], size=np.multiply(size, thing.scale_m), material=thing.name, **placed)
        spec.light("key").specular = [0.8] * 3

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        """They start in the area, and spill out of it as it fills."""
        truth.place(SPONGE, on_table(*SPONGE_AT_M, 0, 0))
        places_m, radii_m, spill_m = [np.array(SPONGE_AT_M)], [self.sponge.radius_m], 0.0
        for thing in self.things:
            while True:
                place_m = random.uniform(AREA_M[0] - spill_m, AREA_M[1] + spill_m).clip((0.2, -0.6), 0.58)
                if (np.linalg.norm(places_m - place_m, axis=1) > np.add(radii_m, thing.radius_m + _GAP_M)).all():
                    break
                spill_m += 0.0005
            places_m, radii_m = [*places_m, place_m], [*radii_m, thing.radius_m]
            truth.place(thing.name, on_table(place_m[0], place_m[1], 0, random.uniform(-np.pi, np.pi)))
        return np.array(places_m)

    def object_m(self, truth: Truth) -> Floats:
        return truth.world_from(SPONGE)[:3, 3]

    def is_lifted(self, truth: Truth) -> bool:
        return bool(self.object_m(truth)[2] > LIFTED_M)

    def succeeded(self, truth: Truth) -> bool:
        """Each thing is still on the table, and out of the area. How much was wiped takes a history to tell."""
        shares = np.indices((4, 4, 4)).reshape(3, -1).T / 3
        own_m = [each.bounds_m[0] + shares * np.ptp(each.bounds_m, axis=0) for each in self.things]
        world_from = np.array([truth.world_from(each.name) for each in self.things])
        points_m = poses.apply(world_from[:, None], own_m)
        is_inside = ((AREA_M[0] < points_m[..., :2]) & (points_m[..., :2] < AREA_M[1])).all(axis=-1)
        return bool((abs(points_m[..., 2].min(axis=1)) < 0.03).all() and not is_inside.any())

    def script(self, hand: ScriptedHand) -> Script:
        yield
