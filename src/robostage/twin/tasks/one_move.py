"""AR2-D2's three kinds of task: press, push and pick up. A bare hand and the arm follow the same scripts."""

import math

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.twin.hand import Script, ScriptedHand
from robostage.twin.tasks.pick_place import BLOCK, BLOCK_HALF_M, add_block, lift_block
from robostage.twin.tasks.task import LIFTED_M, Task, on_table, yaw_of
from robostage.twin.truth import Truth

_BOX, _CYLINDER = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER
_HOVER_M = 0.1
_CAP_TOP_M, _CAP_TRAVEL_M = 0.045, 0.016
_DRAWER_HALF_M, _DRAWER_OUT_M = (0.05, 0.045, 0.019), 0.07


def _somewhere(random: np.random.Generator) -> tuple[float, float]:
    return random.uniform(0.3, 0.48), random.uniform(-0.18, 0.18)


def _add_slider(parent: mujoco.MjsBody, name: str, axis: tuple[int, int, int], travel_m: float) -> mujoco.MjsBody:
    """Friction keeps it wherever it is pushed to, and it weighs nothing."""
    body = parent.add_body(name=name, gravcomp=1)
    kind = mujoco.mjtJoint.mjJNT_SLIDE
    body.add_joint(name=name, type=kind, axis=axis, range=(0, travel_m), frictionloss=1.0, damping=10)
    return body


def _slid_m(truth: Truth, base: str, slider: str) -> float:
    return math.dist(truth.world_from(base)[:3, 3], truth.world_from(slider)[:3, 3])


class Press(Task):
    text = "Press the yellow buzzer"

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        base = spec.worldbody.add_body(name="buzzer")
        base.add_freejoint(name="buzzer")
        base.add_geom(type=_CYLINDER, size=(0.038, 0.012, 0), pos=(0, 0, 0.012), mass=0.5, rgba=(0.85, 0.7, 0.05, 1))
        cap = _add_slider(base, "cap", (0, 0, -1), _CAP_TRAVEL_M)
        top = (0, 0, _CAP_TOP_M - 0.012)
        cap.add_geom(type=_CYLINDER, size=(0.024, 0.012, 0), pos=top, mass=0.05, rgba=(1, 0.9, 0.1, 1))

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        truth.place("buzzer", on_table(*(place_m := _somewhere(random)), 0, 0))
        truth.slide("cap", 0.0)
        return np.array([place_m])

    def object_m(self, truth: Truth) -> Floats:
        return truth.world_from("buzzer")[:3, 3]

    def is_lifted(self, truth: Truth) -> bool:
        return _slid_m(truth, "buzzer", "cap") > 0.002

    def succeeded(self, truth: Truth) -> bool:
        return _slid_m(truth, "buzzer", "cap") > _CAP_TRAVEL_M / 2

    def script(self, hand: ScriptedHand) -> Script:
        x, y, _ = self.object_m(hand.truth)
        yield from hand.move_roughly(hand.pointing_down((x, y, _CAP_TOP_M + _HOVER_M)))
        yield from hand.squeeze(1.0)
        yield from hand.move(hand.pointing_down((x, y, _CAP_TOP_M - _CAP_TRAVEL_M + 0.002)), within_m=0.005)
        yield from hand.wait(0.2)
        yield from hand.move_roughly(hand.pointing_down((x, y, _CAP_TOP_M + _HOVER_M)))


class Push(Task):
    text = "Push the green drawer shut"

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        chest, (deep_m, wide_m, high_m) = spec.worldbody.add_body(name="chest"), _DRAWER_HALF_M
        chest.add_freejoint(name="chest")
        size_m = deep_m - 0.002, wide_m + 0.008, high_m + 0.005
        chest.add_geom(type=_BOX, size=size_m, pos=(0, 0, size_m[2]), mass=2.0, rgba=(0.05, 0.4, 0.15, 1))
        drawer = _add_slider(chest, "drawer", (-1, 0, 0), _DRAWER_OUT_M)
        drawer.add_geom(type=_BOX, size=_DRAWER_HALF_M, pos=(0, 0, size_m[2]), mass=0.1, rgba=(0.2, 0.75, 0.3, 1))

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        """It opens roughly toward the arm."""
        x_m, y_m = _somewhere(random)
        truth.place("chest", chest := on_table(0.3 + x_m * 0.6, y_m, 0, random.uniform(-0.6, 0.6)))
        truth.slide("drawer", _DRAWER_OUT_M)
        return poses.apply(chest, [(0, 0, 0), (-0.08, 0, 0), (-0.15, 0, 0)])[:, :2]

    def object_m(self, truth: Truth) -> Floats:
        return truth.world_from("drawer")[:3, 3]

    def is_lifted(self, truth: Truth) -> bool:
        return _slid_m(truth, "chest", "drawer") < _DRAWER_OUT_M - 0.005

    def succeeded(self, truth: Truth) -> bool:
        return _slid_m(truth, "chest", "drawer") < 0.015

    def script(self, hand: ScriptedHand) -> Script:
        chest = hand.truth.world_from("chest")
        yaw, shut_m = yaw_of(chest[:3, 0], math.pi), -_DRAWER_HALF_M[0] - 0.008

        def at(out_m: float, z_m: float) -> Floats:
            return hand.pointing_down(poses.apply(chest, (shut_m - out_m, 0, z_m)), yaw)

        yield from hand.move_roughly(at(_DRAWER_OUT_M + 0.045, _HOVER_M + 0.02))
        yield from hand.squeeze(1.0)
        yield from hand.move(at(_DRAWER_OUT_M + 0.045, 0.02), within_m=0.005)
        yield from hand.move(at(0.0, 0.02), within_m=0.015)
        yield from hand.move_roughly(at(0.03, _HOVER_M + 0.02))


class PickUp(Task):
    text = "Pick up the red block"

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        add_block(spec)

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        truth.place(BLOCK, on_table(*(place_m := _somewhere(random)), BLOCK_HALF_M, random.uniform(-np.pi, np.pi)))
        return np.array([place_m])

    def object_m(self, truth: Truth) -> Floats:
        return truth.world_from(BLOCK)[:3, 3]

    def is_lifted(self, truth: Truth) -> bool:
        return bool(self.object_m(truth)[2] > BLOCK_HALF_M + LIFTED_M)

    def succeeded(self, truth: Truth) -> bool:
        return bool(self.object_m(truth)[2] > BLOCK_HALF_M + 0.06)

    def script(self, hand: ScriptedHand) -> Script:
        yield from lift_block(hand)


class Empty(Task):
    """For a virtual arm, which must meet nothing."""

    text = ""

    def add_objects(self, spec: mujoco.MjSpec) -> None:
        pass

    def scatter(self, truth: Truth, random: np.random.Generator) -> Floats:
        return np.zeros((0, 2))

    def object_m(self, truth: Truth) -> Floats:
        return np.zeros(3)

    def is_lifted(self, truth: Truth) -> bool:
        return False

    def succeeded(self, truth: Truth) -> bool:
        return False

    def script(self, hand: ScriptedHand) -> Script:
        yield
