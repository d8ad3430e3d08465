"""A towel, a rope or a cable, to be put wholly inside a basket."""

import abc
import math
from typing import ClassVar

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.twin.hand import ATTEMPTS, Script, ScriptedHand
from robostage.twin.tasks.basket import BASKET, Basket
from robostage.twin.tasks.task import LIFTED_M, Task, is_let_go, on_table, yaw_of
from robostage.twin.truth import Truth

_BASKET = Basket(0.11, 0.07, (0.9, 0.8, 0.2, 1))
_PINCH_M = 0.005  # which puts the fingertips 2 mm above the table
_HOVER_M, _CARRY_M, _DROP_M = 0.1, 0.25, 0.1
_CLEAR_M = 0.03


class _Soft(Task):
    radius_m: ClassVar[float]

    @abc.abstractmethod
    def _laid_out(self, random: np.random.Generator) -> Floats:
        """Its vertices, lying about the origin."""

    @abc.abstractmethod
    def _yaw_rad(self, vertices_m: Floats) -> float: ...

    def _add_flex(
        self, spec: mujoco.MjSpec, count: tuple[int, int], spacing_m: float, mass_kg: float
    ) -> mujoco.MjsFlex:
        shape = {"dim": 1 if count[1] == 1 else 2, "count": (*count, 1), "spacing": (spacing_m,) * 3}
        flex = spec.worldbody.make_flex("soft", "grid", radius=self.radius_m, mass=mass_kg, equality=1, **shape)
        if count[1] > 1:  # a cloth that touches itself could not be kept in real time beside the cameras
            flex.selfcollide = mujoco.mjtFlexSelf.mjFLEXSELF_NONE
        flex.priority, flex.friction = 1, (0.3, 0.005, 0.0001)
        _BASKET.add_to(spec)
        return flex

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        while True:
            side = random.choice([-1, 1])
            middle = on_table(
                random.uniform(0.32, 0.47), side * random.uniform(0.06, 0.2), self.radius_m, random.uniform(-1, 1)
            )
            basket = on_table(
                random.uniform(0.32, 0.46), -side * random.uniform(0.2, 0.28), 0, random.uniform(-np.pi, np.pi)
            )
            vertices_m = poses.apply(middle, self._laid_out(random))
            if np.abs(poses.apply(poses.inverse(basket), vertices_m)).max(axis=1).min() > _BASKET.half_m + _CLEAR_M:
                truth.place_vertices(vertices_m)
                truth.place(BASKET, basket)
                return np.vstack([vertices_m[:, :2], _BASKET.corners_m(basket)])

    def object_m(self, truth: Truth) -> Floats:
        return np.asarray(truth.vertices_m.mean(axis=0))

    def is_lifted(self, truth: Truth) -> bool:
        return bool(truth.vertices_m[:, 2].min() > self.radius_m + LIFTED_M)

    def succeeded(self, truth: Truth) -> bool:
        return _BASKET.holds(truth, truth.vertices_m, _BASKET.height_m) and is_let_go(truth, truth.vertices_m)

    def script(self, hand: ScriptedHand) -> Script:
        for _ in range(ATTEMPTS):
            vertices_m = hand.truth.vertices_m
            (x, y, _), yaw = vertices_m[len(vertices_m) // 2], self._yaw_rad(vertices_m)
            yield from hand.move_roughly(hand.pointing_down((x, y, _HOVER_M), yaw))
            yield from hand.move(hand.pointing_down((x, y, _PINCH_M), yaw), within_m=0.004)
            yield from hand.squeeze(1.0)
            yield from hand.move(hand.pointing_down((x, y, _CARRY_M), yaw), within_m=0.02)
            if is_held := self.is_lifted(hand.truth):
                x, y, _ = hand.truth.world_from(BASKET)[:3, 3]
                yield from hand.move_roughly(hand.pointing_down((x, y, _CARRY_M)))
                yield from hand.move(hand.pointing_down((x, y, _DROP_M)), within_m=0.01)
            yield from hand.squeeze(0.0)
            if is_held:
                break


class Towel(_Soft):
    text, radius_m = "Put the towel into the basket", 0.004
    _SIDE, _SPACING_M = 9, 0.022

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        self._add_flex(spec, (self._SIDE, self._SIDE), self._SPACING_M, 0.03).rgba = (0.1, 0.7, 0.6, 1)

    def _laid_out(self, random: np.random.Generator) -> Floats:
        """Not quite flat, as no towel is, and as it must not be if it is to fold between the fingers."""
        grid = np.stack(np.meshgrid(*[np.arange(self._SIDE) - self._SIDE // 2] * 2, indexing="ij"), -1).reshape(-1, 2)
        return np.column_stack([grid * self._SPACING_M, random.uniform(0, 0.002, len(grid))])

    def _yaw_rad(self, vertices_m: Floats) -> float:
        return 0.0


class _Line(_Soft):
    _COUNT, _SPACING_M = 15, 0.02
    bend_rad: ClassVar[float]

    def _laid_out(self, random: np.random.Generator) -> Floats:
        along = np.linspace(-1, 1, self._COUNT - 1)
        headings = self.bend_rad * (random.uniform(-1, 1) * along + random.uniform(-1, 1) * along**2)
        steps_m = self._SPACING_M * np.column_stack([np.cos(headings), np.sin(headings), 0 * along])
        vertices_m = np.vstack([np.zeros(3), steps_m.cumsum(axis=0)])
        return np.asarray(vertices_m - vertices_m[self._COUNT // 2])

    def _yaw_rad(self, vertices_m: Floats) -> float:
        return yaw_of(vertices_m[self._COUNT // 2 + 1] - vertices_m[self._COUNT // 2 - 1], math.pi)

    def _adorn(self, spec: mujoco.MjSpec, vertex: int, radius_m: float, grey: float) -> None:
        looks = {"size": (radius_m,) * 3, "rgba": (grey, grey, grey, 1), "contype": 0, "conaffinity": 0, "density": 0}
        spec.body(f"soft_{vertex}").add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, **looks)


class Rope(_Line):
    text, radius_m, bend_rad = "Put the red and white rope into the basket", 0.006, 1.2

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        self._add_flex(spec, (self._COUNT, 1), self._SPACING_M, 0.03).rgba = (0.85, 0.08, 0.08, 1)
        for vertex in range(0, self._COUNT, 2):
            self._adorn(spec, vertex, 1.05 * self.radius_m, 0.95)


class Cable(_Line):
    """Thinner than the rope, and springy."""

    text, radius_m, bend_rad = "Put the blue cable into the basket", 0.004, 0.6
    _STIFFNESS_N_M = 3.0

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        self._add_flex(spec, (self._COUNT, 1), self._SPACING_M, 0.025).rgba = (0.1, 0.25, 0.95, 1)
        for vertex in range(self._COUNT):
            spec.body(f"soft_{vertex}").add_site(name=f"soft_{vertex}", group=5)
        for vertex in range(self._COUNT - 2):  # a line of flex has no resistance to bending of its own
            spring = spec.add_tendon(group=5)
            spring.stiffness[0] = self._STIFFNESS_N_M
            spring.wrap_site(f"soft_{vertex}")
            spring.wrap_site(f"soft_{vertex + 2}")
        for vertex in 0, self._COUNT - 1:
            self._adorn(spec, vertex, 1.7 * self.radius_m, 0.75)
