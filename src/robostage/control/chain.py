"""Forward kinematics of the arm's moving joints, compiled for the control loop."""

import math
from typing import NamedTuple

import numpy as np

from robostage.control.compiled import compiled
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.rig.frames import world_from_link
from robostage.rig.loader import Lab, joint_limits
from robostage.rig.urdf import TOOL


class Chain(NamedTuple):
    """Frame 0 is the world. Joint i moves frame i + 1 about or along its z axis. The last frame is the tool."""

    previous_from_next: Floats
    slides: Ints
    lower: Floats
    upper: Floats


def chain_of(lab: Lab) -> Chain:
    robot, at_zero = lab.robot, [np.eye(4)]
    lower, upper = np.array(joint_limits(lab.rig, robot)).T.copy()
    for joint in robot.arm_joints:
        z_along_axis = poses.look_at((0, 0, 0), joint.axis, up=np.eye(3)[np.argmin(np.abs(joint.axis))])
        at_zero.append(world_from_link(robot, joint.child, {}) @ z_along_axis)
    at_zero.append(world_from_link(robot, TOOL, {}))
    return Chain(
        previous_from_next=np.linalg.inv(at_zero[:-1]) @ np.array(at_zero[1:]),
        slides=np.array([joint.kind == "prismatic" for joint in robot.arm_joints], np.int64),
        lower=lower,
        upper=upper,
    )


@compiled
def forward(chain: Chain, q: Floats) -> Floats:
    """world_from_frame for every frame. Values of `q` past the last joint, such as the gripper's, are ignored."""
    joints, fixed = len(chain.slides), chain.previous_from_next
    frames = np.zeros((joints + 2, 4, 4))
    for row in range(4):
        frames[0, row, row] = 1.0
    for i in range(joints + 1):
        turn = q[i] if i < joints and not chain.slides[i] else 0.0
        slide = q[i] if i < joints and chain.slides[i] else 0.0
        cos, sin = math.cos(turn), math.sin(turn)
        frames[i + 1, 3, 3] = 1.0
        for row in range(3):
            a, b, c = frames[i, row, 0], frames[i, row, 1], frames[i, row, 2]
            x = a * fixed[i, 0, 0] + b * fixed[i, 1, 0] + c * fixed[i, 2, 0]
            y = a * fixed[i, 0, 1] + b * fixed[i, 1, 1] + c * fixed[i, 2, 1]
            z = a * fixed[i, 0, 2] + b * fixed[i, 1, 2] + c * fixed[i, 2, 2]
            origin = a * fixed[i, 0, 3] + b * fixed[i, 1, 3] + c * fixed[i, 2, 3] + frames[i, row, 3]
            frames[i + 1, row, 0], frames[i + 1, row, 1] = cos * x + sin * y, cos * y - sin * x
            frames[i + 1, row, 2], frames[i + 1, row, 3] = z, origin + slide * z
    return frames


@compiled
def tool_jacobian(chain: Chain, frames: Floats) -> Floats:
    """The tool's linear and then angular velocity in the world, per unit speed of each joint."""
    result, tool = np.zeros((6, len(chain.slides))), frames[-1]
    for i in range(len(chain.slides)):
        joint = frames[i + 1]
        for row in range(3):
            if chain.slides[i]:
                result[row, i] = joint[row, 2]
            else:
                a, b = (row + 1) % 3, (row + 2) % 3
                result[row, i] = joint[a, 2] * (tool[b, 3] - joint[b, 3]) - joint[b, 2] * (tool[a, 3] - joint[a, 3])
                result[row + 3, i] = joint[row, 2]
    return result
