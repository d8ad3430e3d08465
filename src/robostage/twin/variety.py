"""What changes from start to start, and has nothing to do with the task: the light, and other things on the table.

It is a vector at the end of the twin's state, so that whoever draws or scores that state elsewhere has it too.
"""

import colorsys

import mujoco
import numpy as np

from robostage.geometry.arrays import Floats

_DISTRACTORS = [("BOX", (0.025, 0.018, 0.015)), ("CYLINDER", (0.02, 0.02, 0.02)), ("BOX", (0.04, 0.012, 0.008))]
_LIGHT = 7
SIZE = _LIGHT + 6 * len(_DISTRACTORS)
_LOW_M, _HIGH_M, _CLEAR_M = (0.15, -0.5), (0.62, 0.5), 0.11
_OTHER_COLOUR = 0.45


def add_distractors(spec: mujoco.MjSpec) -> None:
    for number, (kind, size_m) in enumerate(_DISTRACTORS):
        body = spec.worldbody.add_body(name=f"distractor{number}", mocap=True)
        body.add_geom(
            name=body.name, type=getattr(mujoco.mjtGeom, f"mjGEOM_{kind}"), size=size_m, pos=(0, 0, size_m[2])
        )


def draw(model: mujoco.MjModel, random: np.random.Generator, taken_m: Floats) -> Floats:
    """Distractors keep clear of the points in `taken_m`, and of the colours of the task's objects."""
    is_loose = model.jnt_type[model.body_jntadr[model.geom_bodyid]] == mujoco.mjtJoint.mjJNT_FREE
    colours = np.vstack([model.geom_rgba[is_loose & (model.body_jntnum[model.geom_bodyid] > 0)], model.flex_rgba])[
        :, :3
    ]
    light = [
        *random.uniform(-0.8, 0.8, 2),
        -1,
        *(random.uniform(0.25, 0.55) * random.uniform(0.85, 1.15, 3)),
        random.uniform(0.25, 0.45),
    ]
    distractors: list[list[float]] = []
    while len(distractors) < len(_DISTRACTORS):
        place_m, rgb = random.uniform(_LOW_M, _HIGH_M), colorsys.hsv_to_rgb(*random.uniform((0, 0.2, 0.2), 1))
        if (
            np.linalg.norm(taken_m - place_m, axis=1).min() > _CLEAR_M
            and np.linalg.norm(colours - rgb, axis=1).min() > _OTHER_COLOUR
        ):
            distractors.append([*place_m, random.uniform(-np.pi, np.pi), *rgb])
            taken_m = np.vstack([taken_m, place_m])
    return np.append(light, distractors)


def set_state(model: mujoco.MjModel, data: mujoco.MjData, state: Floats) -> None:
    data.qpos, variety = state[: model.nq], state[model.nq :]
    if len(variety):
        key = model.light("key")
        key.dir, key.diffuse, key.ambient = variety[:3] / np.linalg.norm(variety[:3]), variety[3:6], variety[6]
        for number, (x_m, y_m, yaw_rad, *rgb) in enumerate(variety[_LIGHT:].reshape(-1, 6).tolist()):
            data.mocap_pos[number], data.mocap_quat[number] = (
                (x_m, y_m, 0),
                (np.cos(yaw_rad / 2), 0, 0, np.sin(yaw_rad / 2)),
            )
            model.geom(f"distractor{number}").rgba[:3] = rgb
    mujoco.mj_kinematics(model, data)
