"""The twin's physics, and its true state."""

from typing import NamedTuple

import mujoco
import numpy as np

from robostage.devices.arm import ArmState
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab
from robostage.rig.urdf import GRIPPER, TOOL
from robostage.twin import pick_place
from robostage.twin.scene import TIMESTEP_S, build_model


class Truth(NamedTuple):
    """What only the twin's demonstrators, its scoring and tests may know."""

    world_from_tool: Floats
    world_from_block: Floats
    world_from_basket: Floats

    @property
    def succeeded(self) -> bool:
        return pick_place.succeeded(self.world_from_block, self.world_from_basket)


class World:
    def __init__(self, lab: Lab, seed: int = 0) -> None:
        self.model = build_model(lab)
        self.data = mujoco.MjData(self.model)
        joints = [self.model.joint(joint.name) for joint in lab.robot.arm_joints]
        self._positions = [joint.qposadr[0] for joint in joints]
        self._dofs = [joint.dofadr[0] for joint in joints]
        self.target = np.array([*lab.rig.arm.home_rad, lab.robot.gripper.upper])
        """What the servos are told to hold."""
        home = dict(zip(lab.robot.joint_names, self.target, strict=True))
        for joint in lab.robot.joints:
            if joint.kind != "fixed" and joint.name != GRIPPER:
                self.data.joint(joint.name).qpos = joint.multiplier * home[joint.driver]
        self._acceleration = np.zeros(len(self.target))
        self.reset_objects(seed)

    def reset_objects(self, seed: int) -> None:
        for name, world_from_object in pick_place.starts(seed).items():
            self.data.joint(name).qpos = [*world_from_object[:3, 3], *poses.wxyz_from_pose(world_from_object)]
            self.data.joint(name).qvel = 0
        self.data.ctrl = self.target
        mujoco.mj_forward(self.model, self.data)

    def advance(self, duration_s: float) -> None:
        """Move the servos' set points evenly to `target`, as a control box does between two commands."""
        steps = round(duration_s / TIMESTEP_S)
        velocity_before = self._velocity()
        change = (self.target - self.data.ctrl) / steps
        for _ in range(steps):
            self.data.ctrl += change
            mujoco.mj_step(self.model, self.data)
        self._acceleration = (self._velocity() - velocity_before) / duration_s

    def _velocity(self) -> Floats:
        return np.append(self.data.qvel[self._dofs], self.data.ten_velocity[0])

    def arm_state(self) -> ArmState:
        position = np.append(self.data.qpos[self._positions], self.data.ten_length[0])
        effort = np.append(self.data.qfrc_actuator[self._dofs], self.data.actuator_force[-1])
        return ArmState(position, self._velocity(), self._acceleration, effort)

    def state(self) -> Floats:
        """Enough to draw the scene, or to score it, somewhere else."""
        return np.array(self.data.qpos)

    def set_state(self, state: Floats) -> None:
        self.data.qpos = state
        mujoco.mj_kinematics(self.model, self.data)

    def truth(self) -> Truth:
        bodies = map(self.data.body, (TOOL, pick_place.BLOCK, pick_place.BASKET))
        return Truth(*(poses.pose(body.xpos, body.xmat.reshape(3, 3)) for body in bodies))
