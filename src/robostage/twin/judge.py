"""Judges an arm's path against a rig's limits with MuJoCo's own kinematics and collisions, and none of the filter's."""

import itertools
from collections import Counter

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab, joint_limits
from robostage.rig.urdf import GRIPPER, TOOL, WORLD
from robostage.twin.scene import COLLISION_GROUP, GEOM_TYPES, build_spec, placed_at

_ROUNDING = 1e-6
_TOOL_SPEED_TOLERANCE = 1.01  # the filter bounds the speed at the end of a step, and this is the mean over it


def judging_model(lab: Lab) -> mujoco.MjModel:
    """The lab with its fence and keep-outs made solid. Every two parts collide, unless one joint or none joins them."""
    spec, robot = build_spec(lab), lab.robot
    fixed = [volume.shape for volume in lab.rig.keep_out]
    fixed += [camera.housing.shape for camera in lab.rig.all_cameras if camera.housing and camera.link == WORLD]
    for shape in fixed:
        size = (*shape.half_size_m, 0, 0)[:3]
        placed = placed_at(shape.link_from_shape)
        spec.worldbody.add_geom(type=GEOM_TYPES[shape.kind], size=size, group=COLLISION_GROUP, **placed)
    for (corner, sign), axis in itertools.product([(lab.rig.fence.min, 1), (lab.rig.fence.max, -1)], range(3)):
        inward = poses.look_at(corner, np.add(corner, sign * np.eye(3)[axis]), up=np.eye(3)[axis - 1])
        plane = mujoco.mjtGeom.mjGEOM_PLANE
        spec.worldbody.add_geom(type=plane, size=(0, 0, 1), group=COLLISION_GROUP, **placed_at(inward))
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = int(geom.group == COLLISION_GROUP)
    for a, b in itertools.combinations(robot.links, 2):
        (near, near_name), (far, _) = sorted([(robot.moves(a), a), (robot.moves(b), b)])
        if far and far - near <= 1 and (near or near_name == WORLD):
            spec.add_exclude(bodyname1=a, bodyname2=b)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_FILTERPARENT
    return spec.compile()


class Judge:
    def __init__(self, lab: Lab) -> None:
        self._arm, self.model = lab.rig.arm, judging_model(lab)
        self.data = mujoco.MjData(self.model)
        self._joints = [self.model.joint(joint.name).qposadr[0] for joint in lab.robot.arm_joints]
        fingers = [joint for joint in lab.robot.joints if joint.driver == GRIPPER != joint.name]
        self._fingers = [self.model.joint(finger.name).qposadr[0] for finger in fingers]
        self._finger_shares = np.array([finger.multiplier for finger in fingers])
        self._lower, self._upper = np.array(joint_limits(lab.rig, lab.robot)).T
        self._speed = np.minimum([joint.max_speed for joint in lab.robot.arm_joints], self._arm.max_joint_speed_rad_s)
        self._tool_m = self.data.body(TOOL).xpos

    def depth_m(self, joints: Floats) -> float:
        """How far the arm is into anything that it must not touch. `joints` ends with the gripper's opening."""
        self.data.qpos[self._joints], self.data.qpos[self._fingers] = joints[:-1], self._finger_shares * joints[-1]
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_collision(self.model, self.data)
        return max(-float(self.data.contact.dist.min()), 0.0) if self.data.ncon else 0.0

    def breaches(self, times_s: Floats, path: Floats) -> Counter[str]:
        """How many steps break each kind of limit."""
        depths_m, tools_m = np.empty(len(path)), np.empty((len(path), 3))
        for index, joints in enumerate(path):
            depths_m[index], tools_m[index] = self.depth_m(joints), self._tool_m
        q, steps_s = path[:, :-1], np.diff(times_s)[:, None]
        speeds = np.diff(q, axis=0) / steps_s
        accelerations = np.diff(speeds, axis=0) / steps_s[1:]
        tool_speeds_m_s = np.linalg.norm(np.diff(tools_m, axis=0) / steps_s, axis=1)
        broken = {
            "collision": depths_m > 0,
            "joint position": ~((self._lower <= q) & (q <= self._upper)).all(axis=1),
            "joint speed": (np.abs(speeds) > self._speed + _ROUNDING).any(axis=1),
            "joint acceleration": (np.abs(accelerations) > self._arm.max_joint_acceleration_rad_s2 + 1e-3).any(axis=1),
            "tool speed": tool_speeds_m_s > self._arm.max_tool_speed_m_s * _TOOL_SPEED_TOLERANCE,
        }
        return +Counter({kind: int(steps.sum()) for kind, steps in broken.items()})
