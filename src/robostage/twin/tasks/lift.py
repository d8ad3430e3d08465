"""Any rigid object, which the demonstrator lifts by the grasps that a world model has ranked."""

from pathlib import Path

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.solid import Placed, Solid, read_ranking
from robostage.twin.hand import Script, ScriptedHand
from robostage.twin.tasks.task import LIFTED_M, Task, on_table
from robostage.twin.truth import Truth

THING = "thing"
_BACK_M, _LIFT_M = 0.1, 0.1
_MOST_TILT = np.cos(np.radians(40))


def add_solid(spec: mujoco.MjSpec, solid: Solid) -> None:
    body, inertia = spec.worldbody.add_body(name=THING), solid.inertia_kg_m2
    body.add_freejoint(name=THING)
    body.explicitinertial, body.mass, body.ipos = True, float(solid.mass_kg), np.zeros(3)
    body.fullinertia = (*np.diag(inertia), inertia[0, 1], inertia[0, 2], inertia[1, 2])
    for number, corners_m in enumerate(solid.parts_m):
        mesh = spec.add_mesh(name=f"{THING}{number}", uservert=corners_m.ravel(), maxhullvert=48)
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, rgba=(0.9, 0.45, 0.1, 1))


class Lift(Task):
    text = "Lift the object"

    def __init__(self, placed: Placed) -> None:
        self._ranking = read_ranking(Path(placed.ranked))
        self._pose = placed.world_from_object(self._ranking)

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        add_solid(spec, self._ranking.solid)

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        x_m, y_m, yaw_rad = random.uniform((0.34, -0.15, -np.pi), (0.46, 0.15, np.pi))
        pose = on_table(x_m, y_m, self._ranking.solid.height_m, yaw_rad) if self._pose is None else self._pose
        truth.place(THING, pose)
        return poses.apply(pose, self._ranking.solid.corners_m)[:, :2]

    def object_m(self, truth: Truth) -> Floats:
        return truth.world_from(THING)[:3, 3]

    def is_lifted(self, truth: Truth) -> bool:
        return bool(self.object_m(truth)[2] > self._ranking.solid.height_m + LIFTED_M)

    def succeeded(self, truth: Truth) -> bool:
        """All of it is off the table."""
        return bool(poses.apply(truth.world_from(THING), self._ranking.solid.corners_m)[:, 2].min() > LIFTED_M)

    def script(self, hand: ScriptedHand) -> Script:
        """By the best grasp that is from above, since a hand controller can't ask what is in reach."""
        tools = hand.truth.world_from(THING) @ self._ranking.object_from_tools
        tool = poses.nearer_half_turn(tools[(-tools[:, 2, 2] > _MOST_TILT).argmax()], hand.truth.world_from_tool)
        yield from hand.move(tool @ poses.pose((0, 0, -_BACK_M)), within_m=0.005)
        yield from hand.move(tool, within_m=0.002)
        yield from hand.squeeze(1.0)
        yield from hand.wait(0.2)
        yield from hand.move(poses.pose((0, 0, _LIFT_M)) @ tool, within_m=0.02)
