"""What only the twin's demonstrators, its scoring and tests may know."""

from collections.abc import Sequence

import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.urdf import TOOL


class Truth:
    """A window on the scene as it is now."""

    def __init__(self, data: mujoco.MjData, fingers: Sequence[str]) -> None:
        self._data, self._fingers = data, fingers

    def world_from(self, body: str) -> Floats:
        return poses.pose(self._data.body(body).xpos, self._data.body(body).xmat.reshape(3, 3))

    @property
    def world_from_tool(self) -> Floats:
        return self.world_from(TOOL)

    @property
    def opening_m(self) -> float:
        return float(sum(abs(self._data.joint(finger).qpos[0]) for finger in self._fingers))

    @property
    def vertices_m(self) -> Floats:
        """Of the soft object."""
        return np.asarray(self._data.xpos[self._data.model.flex_vertbodyid])

    def place(self, body: str, world_from_body: Floats) -> None:
        self._data.joint(body).qpos = [*world_from_body[:3, 3], *poses.wxyz_from_pose(world_from_body)]
        self._data.joint(body).qvel = 0

    def slide(self, joint: str, position_m: float) -> None:
        self._data.joint(joint).qpos, self._data.joint(joint).qvel = position_m, 0

    def place_vertices(self, vertices_m: Floats) -> None:
        model = self._data.model
        for body, vertex_m in zip(model.flex_vertbodyid, vertices_m, strict=True):
            joint = model.body_jntadr[body]
            self._data.qpos[model.jnt_qposadr[joint] :][:3] = vertex_m - model.body_pos[body]
            self._data.qvel[model.jnt_dofadr[joint] :][:3] = 0
