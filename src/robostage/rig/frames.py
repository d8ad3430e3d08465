"""The pose of any link, for those who can spare a few microseconds. The control loop has its own compiled chain."""

from collections.abc import Mapping

import numpy as np
from transforms3d.axangles import axangle2mat

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.urdf import Joint, Robot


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
