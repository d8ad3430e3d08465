"""A block on the table, and a basket to drop it in."""

import math

import mujoco
import numpy as np

from robostage.geometry.arrays import Floats
from robostage.twin.hand import ATTEMPTS, Script, ScriptedHand
from robostage.twin.tasks.basket import BASKET, Basket
from robostage.twin.tasks.task import LIFTED_M, Task, is_let_go, on_table, yaw_of
from robostage.twin.truth import Truth

BLOCK, BLOCK_HALF_M = "block", 0.02
_BASKET = Basket(0.08, 0.06, (0.15, 0.4, 0.85, 1))
_HOVER_M, _CARRY_M = 0.1, 0.15


def add_block(spec: mujoco.MjSpec) -> None:
    block = spec.worldbody.add_body(name=BLOCK)
    block.add_freejoint(name=BLOCK)
    block.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[BLOCK_HALF_M] * 3, mass=0.05, rgba=(0.9, 0.1, 0.08, 1))


def lift_block(hand: ScriptedHand) -> Script:
    block = hand.truth.world_from(BLOCK)
    (x, y, z), yaw = block[:3, 3], yaw_of(block[:3, 0 if abs(block[2, 0]) < 0.7 else 1], math.pi / 2)
    yield from hand.move_roughly(hand.pointing_down((x, y, z + _HOVER_M), yaw))
    yield from hand.move(hand.pointing_down((x, y, z - 0.005), yaw), within_m=0.004)
    yield from hand.squeeze(0.75)
    yield from hand.move_roughly(hand.pointing_down((x, y, _CARRY_M), yaw))


class PickPlace(Task):
    text = "Pick up the red block and drop it in the basket"
    release_m, falls_s = _BASKET.height_m + 0.05, 0.0

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        add_block(spec)
        _BASKET.add_to(spec)

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        """The block and the basket are on opposite sides of the arm."""
        side = random.choice([-1, 1])
        block_m = random.uniform(0.28, 0.5), side * random.uniform(0.03, 0.22), BLOCK_HALF_M
        basket_m = random.uniform(0.3, 0.46), -side * random.uniform(0.18, 0.28), 0.0
        truth.place(BLOCK, on_table(*block_m, random.uniform(-np.pi, np.pi)))
        truth.place(BASKET, basket := on_table(*basket_m, random.uniform(-np.pi, np.pi)))
        return np.vstack([block_m[:2], _BASKET.corners_m(basket)])

    def object_m(self, truth: Truth) -> Floats:
        return truth.world_from(BLOCK)[:3, 3]

    def is_lifted(self, truth: Truth) -> bool:
        return bool(truth.world_from(BLOCK)[2, 3] > BLOCK_HALF_M + LIFTED_M)

    def succeeded(self, truth: Truth) -> bool:
        """The block lies on the basket's floor."""
        block_m = truth.world_from(BLOCK)[:3, 3]
        return _BASKET.holds(truth, block_m, 2 * BLOCK_HALF_M) and is_let_go(truth, block_m)

    def script(self, hand: ScriptedHand) -> Script:
        for _ in range(ATTEMPTS):
            yield from lift_block(hand)
            if self.is_lifted(hand.truth):
                x, y, _ = hand.truth.world_from(BASKET)[:3, 3]
                yield from hand.move(hand.pointing_down((x, y, self.release_m)), within_m=0.01)
            yield from hand.squeeze(0.0)
            yield from hand.wait(self.falls_s) if self.falls_s else ()
            if self.succeeded(hand.truth):
                break


class Drop(PickPlace):
    """The block falls at up to 2.5 m/s, which is two of its sides in a frame."""

    text = "Pick up the red block and let it fall into the basket from high up"
    release_m, falls_s = 0.35, 0.6
