"""The pick_place task: a block on the table, and a basket to drop it in."""

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats

TASK_TEXT = "Pick up the red block and drop it in the basket"
BLOCK, BASKET = "block", "basket"
BLOCK_HALF_M = 0.02
BASKET_HALF_M, BASKET_HEIGHT_M = 0.08, 0.06
_WALL_HALF_M = 0.003


def add_objects(spec: mujoco.MjSpec) -> None:
    box = mujoco.mjtGeom.mjGEOM_BOX
    block = spec.worldbody.add_body(name=BLOCK)
    block.add_freejoint(name=BLOCK)
    block.add_geom(type=box, size=[BLOCK_HALF_M] * 3, mass=0.05, rgba=(0.9, 0.1, 0.08, 1))
    basket = spec.worldbody.add_body(name=BASKET)
    basket.add_freejoint(name=BASKET)
    parts = [((0.0, 0.0, _WALL_HALF_M), (BASKET_HALF_M, BASKET_HALF_M, _WALL_HALF_M))]
    half_height_m = BASKET_HEIGHT_M / 2
    for side_m in (-BASKET_HALF_M, BASKET_HALF_M):
        parts.append(((side_m, 0, half_height_m + 0.002), (_WALL_HALF_M, BASKET_HALF_M, half_height_m)))
        parts.append(((0, side_m, half_height_m + 0.002), (BASKET_HALF_M, _WALL_HALF_M, half_height_m)))
    for position_m, size_m in parts:
        basket.add_geom(type=box, pos=position_m, size=size_m, mass=0.1, rgba=(0.15, 0.4, 0.85, 1))


def starts(seed: int) -> dict[str, Floats]:
    """world_from_object for each object. The block and the basket are on opposite sides of the arm."""
    random = np.random.default_rng(seed)
    side = random.choice([-1, 1])
    block_m = random.uniform(0.28, 0.5), side * random.uniform(0.03, 0.22), BLOCK_HALF_M
    basket_m = random.uniform(0.3, 0.46), -side * random.uniform(0.18, 0.28), 0.0
    return {
        name: poses.pose(position_m, poses.rotation_from_rpy(0, 0, random.uniform(-np.pi, np.pi)))
        for name, position_m in ((BLOCK, block_m), (BASKET, basket_m))
    }


def succeeded(world_from_block: Floats, world_from_basket: Floats) -> bool:
    """Whether the block lies on the basket's floor."""
    x, y, z, _ = np.linalg.solve(world_from_basket, world_from_block[:, 3])
    return bool(max(abs(x), abs(y)) < BASKET_HALF_M and 0 < z < 2 * BLOCK_HALF_M)
