"""The pose of any link, for those who can spare a few microseconds. The control loop has its own compiled chain."""

from collections.abc import Mapping

import numpy as np
from transforms3d.axangles import axangle2mat

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.urdf import WORLD, Joint, Robot


def parent_from_child(joint: Joint, positions: Mapping[str, float]) -> Floats:
    """A joint that `positions` leaves out is at zero."""
    value = joint.multiplier * positions.get(joint.driver, 0.0)
    if joint.kind == "revolute":
        return joint.parent_from_joint @ poses.pose(rotation=axangle2mat(joint.axis, value, is_normalized=True))
    return joint.parent_from_joint @ poses.pose(joint.axis * value)


def world_from_link(robot: Robot, link: str, positions: Mapping[str, float]) -> Floats:
    world_from_here = np.eye(4)
    for joint in robot.joints_above(link):
        world_from_here = world_from_here @ parent_from_child(joint, positions)
    return world_from_here


def world_from_links(robot: Robot, positions: Floats) -> dict[str, Floats]:
    """Each link's pose for each row of joint positions, which are in the order of `robot.joint_names`."""
    world_from = {WORLD: np.tile(np.eye(4), (len(positions), 1, 1))}
    for joint in robot.joints:
        moved = np.tile(np.eye(4), (len(positions), 1, 1))
        if joint.kind != "fixed":
            values = joint.multiplier * positions[:, robot.joint_names.index(joint.driver), None, None]
            if joint.kind == "revolute":
                cross = np.cross(np.eye(3), joint.axis)
                moved[:, :3, :3] += np.sin(values) * cross + (1 - np.cos(values)) * (cross @ cross)
            else:
                moved[:, :3, 3] = values[:, 0] * joint.axis
        world_from[joint.child] = world_from[joint.parent] @ joint.parent_from_joint @ moved
    return world_from
