"""The twin's physics, and its true state."""

import mujoco
import numpy as np

from robostage.devices.arm import ArmState
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab
from robostage.rig.urdf import GRIPPER
from robostage.twin import variety
from robostage.twin.scene import TIMESTEP_S, build_model
from robostage.twin.tasks.catalogue import task_of
from robostage.twin.tasks.task import Side, Task
from robostage.twin.truth import Truth

_SCATTERS = 100


class World:
    def __init__(self, lab: Lab, seed: int = 0, side: Side | None = None, task: Task | None = None) -> None:
        """`task` takes the place of the rig's."""
        self.model = build_model(lab, task)
        self.data = mujoco.MjData(self.model)
        self.task, self._is_varied, self._variety = task or task_of(lab.rig), lab.rig.is_varied, np.zeros(0)
        self.truth = Truth(
            self.data, [joint.name for joint in lab.robot.joints if joint.driver == GRIPPER != joint.name]
        )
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
        self.reset_objects(seed, side)

    def reset_objects(self, seed: int, side: Side | None = None) -> None:
        random = np.random.default_rng(seed)
        for _ in range(_SCATTERS):
            taken_m = self.task.scatter(self.truth, random)
            mujoco.mj_kinematics(self.model, self.data)
            if side is None or (self.task.object_m(self.truth)[1] > 0) == (side == "left"):
                break
        else:
            raise RefusedError(f"this task's object never starts on the {side}")
        if self._is_varied:
            self._variety = variety.draw(self.model, random, taken_m)
            self.set_state(self.state())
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
        return np.append(self.data.qpos, self._variety)

    def set_state(self, state: Floats) -> None:
        variety.set_state(self.model, self.data, state)

    @property
    def succeeded(self) -> bool:
        return self.task.succeeded(self.truth)
