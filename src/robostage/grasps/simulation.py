"""Grasps in MuJoCo, by the twin's own gripper on a lift of its own."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco import rollout

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps.gripper import Gripper
from robostage.grasps.outcomes import FRAME_S, LIFT_M, LIFT_S, H, Trajectories
from robostage.grasps.things import Thing
from robostage.rig.solid import Solid
from robostage.rig.urdf import GRIPPER
from robostage.twin import scene
from robostage.twin.tasks.lift import THING, add_solid

_FRAMES, _STEPS_A_FRAME = 2 * H + 1, round(FRAME_S / scene.TIMESTEP_S)
_LIFT_STIFFNESS, _LIFT_DAMPING = 1e5, 600.0
_SETTLING_S, _RESTS_DEG, _DROPS = 1.5, 0.5, 4


def _table_with(solid: Solid) -> mujoco.MjSpec:
    spec = scene.empty_spec()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(1, 1, 1))
    add_solid(spec, solid)
    spec.body(THING).pos = 0, 0, solid.height_m
    return spec


def _compiled(spec: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise RefusedError(f"MuJoCo can't use its shape: {error}") from error


def at_rest(thing: Thing) -> Thing:
    """About its centre of mass, and tipped over if it doesn't stand as it is."""
    thing, tipped = thing.moved(poses.pose(-thing.mesh.center_mass)), np.eye(4)
    for _ in range(_DROPS):
        data = mujoco.MjData(model := _compiled(_table_with(thing.solid(1000.0))))
        mujoco.mj_step(model, data, round(_SETTLING_S / scene.TIMESTEP_S))
        turn = poses.pose(rotation=poses.rotation_from_wxyz(data.qpos[3:7]))
        if poses.angle_deg(turn, np.eye(4)) < _RESTS_DEG:
            break
        thing, tipped = thing.moved(turn), turn @ tipped
    tipped_deg = float(poses.angle_deg(tipped, np.eye(4)))
    return thing._replace(
        notes=(
            *thing.notes,
            *(f"it doesn't stand as it is, and tipped by {tipped_deg:.0f} degrees",) * (tipped_deg > 3),
        )
    )


class Bench:
    def __init__(self, gripper: Gripper, solid: Solid) -> None:
        spec, robot = _table_with(solid), gripper.robot
        lift = spec.worldbody.add_body(name="lift", mass=1.0, inertia=(1e-3,) * 3, explicitinertial=True, gravcomp=1)
        lift.add_joint(name="lift", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=(0, 0, 1))
        servo = spec.add_actuator(name="lift", target="lift", trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=_LIFT_STIFFNESS, kv=_LIFT_DAMPING)
        # Off the origin, or the compiler would fold its pose away.
        mount = lift.add_body(name=gripper.mount, pos=(0, 0, 1), quat=(0, 1, 0, 0))
        scene.add_links(spec, robot, mount, gripper.joints)
        self._gripper, self._model, self._height_m = gripper, _compiled(spec), solid.height_m
        self._data = mujoco.MjData(self._model)
        for joint in (each for each in gripper.joints if each.driver == GRIPPER != each.name):
            self._data.joint(joint.name).qpos = joint.multiplier * gripper.open_m
        self._start = np.zeros(mujoco.mj_stateSize(self._model, whole := mujoco.mjtState.mjSTATE_FULLPHYSICS))
        mujoco.mj_getState(self._model, self._data, self._start, whole)
        times_s = np.arange((_FRAMES - 1) * _STEPS_A_FRAME) * scene.TIMESTEP_S
        lifted = (1 - np.cos(np.pi * ((times_s - H * FRAME_S) / LIFT_S).clip(0, 1))) / 2
        self._controls = np.column_stack(
            [LIFT_M * lifted, (gripper.open_m - robot.gripper.max_speed * times_s).clip(0)]
        )

    def run(self, object_from_tools: Sequence[Floats]) -> Trajectories:
        mount, rows = self._model.body(self._gripper.mount), []
        for tool in object_from_tools:
            base = poses.pose((0, 0, self._height_m)) @ tool @ self._gripper.tool_from_mount
            mount.pos, mount.quat = base[:3, 3], poses.wxyz_from_pose(base)
            states = rollout.rollout(self._model, self._data, self._start, self._controls)[0][0]
            qpos = np.vstack([self._start, states[_STEPS_A_FRAME - 1 :: _STEPS_A_FRAME]])[:, 1:9]
            rows.append(
                (qpos[:, :3], qpos[:, 3:7], mount.pos + qpos[:, 7:] * (0, 0, 1), np.tile(mount.quat, (_FRAMES, 1)))
            )
        # All that is derived from them must follow from what is stored.
        return Trajectories(*(np.array(each, np.float32).astype(float) for each in zip(*rows, strict=True)))
