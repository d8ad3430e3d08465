"""Every gap that must stay open: each joint to its limits, and each part of the arm to the fence."""

import itertools
from typing import NamedTuple

import numpy as np

from robostage.control.chain import Chain, forward, jacobian
from robostage.control.compiled import compiled
from robostage.geometry.arrays import Floats, Ints
from robostage.rig.frames import world_from_link
from robostage.rig.loader import Lab
from robostage.rig.urdf import GRIPPER, Shape


class Body(NamedTuple):
    """Balls that ride on the chain's frames. A shape touches a plane with one of its balls first."""

    frame: Ints
    centre_m: Floats
    radius_m: Floats
    fence_m: Floats
    """Rows: min and max."""


def body_of(lab: Lab, chain: Chain) -> tuple[Body, list[str]]:
    """The body, and what to call each of its gaps."""
    robot = lab.robot
    frame_from_world = np.linalg.inv(forward(chain, np.zeros(len(robot.arm_joints))))
    balls: dict[tuple[int, float, float, float, float], str] = {}
    for link in robot.links.values():
        frame = sum(joint in map(id, robot.arm_joints) for joint in map(id, robot.joints_above(link.name)))
        # The fingers count as both open and closed, so that the gripper is free to move anywhere.
        for opening_m, shape in itertools.product((robot.gripper.lower, robot.gripper.upper), link.collisions):
            if frame > 0:
                link_pose = world_from_link(robot, link.name, {GRIPPER: opening_m})
                for *centre_m, radius_m in _balls(shape):
                    x, y, z, _ = frame_from_world[frame] @ link_pose @ shape.link_from_shape @ (*centre_m, 1)
                    balls[frame, x, y, z, radius_m] = link.name
    table = np.array(list(balls))
    body = Body(
        frame=table[:, 0].astype(np.int64),
        centre_m=table[:, 1:4].copy(),
        radius_m=table[:, 4].copy(),
        fence_m=np.array([lab.rig.fence.min, lab.rig.fence.max]),
    )
    names = [f"{joint.name} at its {side} limit" for joint in robot.arm_joints for side in ("lower", "upper")]
    names += [f"{link} at the fence's {side} {axis}" for link in balls.values() for axis in "xyz" for side in _SIDES]
    return body, names


_SIDES = ("min", "max")


def _balls(shape: Shape) -> list[tuple[float, ...]]:
    if shape.kind == "box":
        return [(*corner, 0.0) for corner in itertools.product(*((-half, half) for half in shape.half_size_m))]
    radius_m, half_length_m = (*shape.half_size_m, 0.0)[:2]
    return [(0.0, 0.0, z, radius_m) for z in (-half_length_m, half_length_m)]


@compiled
def _centre(body: Body, frames: Floats, ball: int, axis: int) -> float:
    row, centre_m = frames[body.frame[ball], axis], body.centre_m[ball]
    return float(row[0] * centre_m[0] + row[1] * centre_m[1] + row[2] * centre_m[2] + row[3])


@compiled
def gaps(chain: Chain, body: Body, q: Floats, frames: Floats) -> Floats:
    """In metres, or radians for a joint's limit. Negative where the boundary is crossed."""
    joints = len(chain.slides)
    result = np.empty(2 * joints + 6 * len(body.frame))
    for i in range(joints):
        result[2 * i], result[2 * i + 1] = q[i] - chain.lower[i], chain.upper[i] - q[i]
    for ball in range(len(body.frame)):
        for axis in range(3):
            centre_m, row = _centre(body, frames, ball, axis), 2 * joints + 6 * ball + 2 * axis
            result[row] = centre_m - body.radius_m[ball] - body.fence_m[0, axis]
            result[row + 1] = body.fence_m[1, axis] - centre_m - body.radius_m[ball]
    return result


@compiled
def gap_gradient(chain: Chain, body: Body, frames: Floats, gap: int) -> Floats:
    joints = len(chain.slides)
    gradient = np.zeros(joints)
    sign = 1.0 - 2.0 * (gap % 2)
    if gap < 2 * joints:
        gradient[gap // 2] = sign
        return gradient
    ball, axis = divmod((gap - 2 * joints) // 2, 3)
    point_m = np.array((_centre(body, frames, ball, 0), _centre(body, frames, ball, 1), _centre(body, frames, ball, 2)))
    velocity = jacobian(chain, frames, body.frame[ball], point_m)
    for i in range(joints):
        gradient[i] = sign * velocity[axis, i]
    return gradient
