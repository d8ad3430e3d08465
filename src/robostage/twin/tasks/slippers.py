"""Two slippers, to be put side by side on a mat."""

import math

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.twin.hand import ATTEMPTS, Script, ScriptedHand
from robostage.twin.tasks.task import LIFTED_M, Task, is_let_go, on_table, yaw_of
from robostage.twin.truth import Truth

MAT, SIDES = "mat", {"left_slipper": 1, "right_slipper": -1}
WITHIN_M = 0.05
_SOLE_M, _MAT_M = (0.075, 0.026, 0.009), (0.1, 0.11, 0.001)  # half sizes
_APART_M, _HOVER_M = 0.055, 0.1


class Slippers(Task):
    text, longest_s = "Put the slippers side by side on the mat", 35.0

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        box = mujoco.mjtGeom.mjGEOM_BOX
        for name in SIDES:
            body = spec.worldbody.add_body(name=name)
            body.add_freejoint(name=name)
            body.add_geom(type=box, size=_SOLE_M, mass=0.06, rgba=(0.9, 0.25, 0.6, 1))
            body.add_geom(
                type=box, pos=(0.04, 0, 0.018), size=(0.022, 0.026, 0.01), mass=0.01, rgba=(0.95, 0.6, 0.8, 1)
            )
        mat = spec.worldbody.add_body(name=MAT)
        mat.add_freejoint(name=MAT)
        mat.add_geom(type=box, size=_MAT_M, mass=0.3, rgba=(0.1, 0.35, 0.2, 1))

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        placed = {MAT: on_table(random.uniform(0.34, 0.46), random.uniform(-0.04, 0.04), _MAT_M[2], 0)}
        for name, side in SIDES.items():
            y_m = placed[MAT][1, 3] + side * random.uniform(0.2, 0.27)
            placed[name] = on_table(random.uniform(0.3, 0.48), y_m, _SOLE_M[2], random.uniform(-0.7, 0.7))
        for name, pose in placed.items():
            truth.place(name, pose)
        return np.vstack(
            [poses.apply(pose, [(-0.08, 0, 0), (0, 0, 0), (0.08, 0, 0)])[:, :2] for pose in placed.values()]
        )

    def _place_m(self, truth: Truth, name: str) -> Floats:
        return poses.apply(truth.world_from(MAT), (0, SIDES[name] * _APART_M, _MAT_M[2] + _SOLE_M[2]))

    def _is_placed(self, truth: Truth, name: str) -> bool:
        slipper = truth.world_from(name)
        is_there = math.dist(slipper[:3, 3], self._place_m(truth, name)) < WITHIN_M
        return bool(is_there and slipper[2, 2] > 0.9 and is_let_go(truth, slipper[:3, 3]))

    def object_m(self, truth: Truth) -> Floats:
        return truth.world_from(next(iter(SIDES)))[:3, 3]

    def is_lifted(self, truth: Truth) -> bool:
        return any(truth.world_from(name)[2, 3] > _SOLE_M[2] + LIFTED_M for name in SIDES)

    def succeeded(self, truth: Truth) -> bool:
        return all(self._is_placed(truth, name) for name in SIDES)

    def script(self, hand: ScriptedHand) -> Script:
        for name in [*SIDES] * ATTEMPTS:
            if not self._is_placed(hand.truth, name):
                slipper = hand.truth.world_from(name)
                steps = (slipper[:3, 3], yaw_of(slipper[:3, 0], math.pi), 0.65), (self._place_m(hand.truth, name), 0, 0)
                for (x, y, z), yaw, trigger in steps:
                    yield from hand.move_roughly(hand.pointing_down((x, y, _HOVER_M), yaw))
                    yield from hand.move(
                        hand.pointing_down((x, y, z + 0.001 + 0.005 * (not trigger)), yaw), within_m=0.005
                    )
                    yield from hand.squeeze(trigger)
                    yield from hand.move(hand.pointing_down((x, y, _HOVER_M), yaw), within_m=0.02)
