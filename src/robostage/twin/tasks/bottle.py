"""A bottle on its side, to be stood upright."""

import math

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.twin.hand import ATTEMPTS, Script, ScriptedHand
from robostage.twin.tasks.task import LIFTED_M, Task, is_let_go, on_table, yaw_of
from robostage.twin.truth import Truth

BOTTLE = "bottle"
_RADIUS_M, _HALF_M = 0.028, 0.055
_GRASP_TILT_RAD = math.radians(35)
_UPRIGHT = math.cos(math.radians(10))
_BACK_M = 0.1


class Bottle(Task):
    text = "Stand the bottle upright"

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        body, cylinder = spec.worldbody.add_body(name=BOTTLE), mujoco.mjtGeom.mjGEOM_CYLINDER
        body.add_freejoint(name=BOTTLE)
        rolling = {"condim": 6, "friction": (1, 0.005, 0.002)}  # a real bottle is ribbed, and stays where it lies
        body.add_geom(type=cylinder, size=(_RADIUS_M, _HALF_M, 0), mass=0.1, rgba=(0.1, 0.7, 0.2, 1), **rolling)
        body.add_geom(type=cylinder, pos=(0, 0, _HALF_M + 0.015), size=(0.013, 0.015, 0), mass=0.005, rgba=(1, 1, 1, 1))

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        """Its neck points roughly away from the arm, since the wrist can stand up no other."""
        x_m, y_m = random.uniform(0.36, 0.5), random.uniform(-0.22, 0.22)
        lying = on_table(x_m, y_m, _RADIUS_M, math.atan2(y_m, x_m) + random.uniform(-0.5, 0.5))
        truth.place(BOTTLE, lying @ poses.pose(rotation=poses.rotation_from_rpy(0, math.pi / 2, 0)))
        return poses.apply(lying, [(x, 0, 0) for x in (-0.16, -0.08, 0, 0.08)])[:, :2]

    def object_m(self, truth: Truth) -> Floats:
        return truth.world_from(BOTTLE)[:3, 3]

    def is_lifted(self, truth: Truth) -> bool:
        return bool(truth.world_from(BOTTLE)[2, 3] > _RADIUS_M + LIFTED_M)

    def succeeded(self, truth: Truth) -> bool:
        bottle = truth.world_from(BOTTLE)
        return bool(bottle[2, 2] > _UPRIGHT and bottle[2, 3] < _HALF_M + 0.003 and is_let_go(truth, bottle[:3, 3]))

    def script(self, hand: ScriptedHand) -> Script:
        for _ in range(ATTEMPTS):
            bottle = hand.truth.world_from(BOTTLE)
            (x, y, z), yaw = bottle[:3, 3], yaw_of(bottle[:3, 2], 2 * math.pi)
            if abs(yaw) > math.pi / 2 or self.succeeded(hand.truth):
                break
            grasp, tilt = hand.pointing_down((x, y, z), yaw, _GRASP_TILT_RAD), _GRASP_TILT_RAD - math.pi / 2
            yield from hand.move_roughly(grasp @ poses.pose((0, 0, -_BACK_M)))
            yield from hand.move(grasp, within_m=0.004)
            yield from hand.squeeze(0.65)
            yield from hand.move(hand.pointing_down((x, y, 0.13), yaw, _GRASP_TILT_RAD), within_m=0.02)
            yield from hand.move(hand.pointing_down((x, y, 0.11), math.atan2(y, x), tilt), within_m=0.02)
            standing = hand.pointing_down((x, y, _HALF_M + 0.003), math.atan2(y, x), tilt)
            yield from hand.move(standing, within_m=0.004)
            yield from hand.squeeze(0.0)
            yield from hand.move(standing @ poses.pose((0, 0, -_BACK_M)), within_m=0.02)
