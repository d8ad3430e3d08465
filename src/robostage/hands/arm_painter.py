"""Draws the virtual arm into a shot, behind whatever is nearer."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.hands.recording import Shot
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab
from robostage.rig.urdf import GRIPPER, WORLD
from robostage.twin.renderer import Renderer

_HIDDEN_GROUP, _BEHIND_MM = 5, 4


def camera_of(shot: Shot, driver: str, is_fixed: bool = True) -> Camera:
    """As a rig would declare it."""
    pose, fov_deg = shot.world_from_camera, math.degrees(2 * math.atan(shot.lens.size_px[0] / 2 / shot.lens.focal_px))
    place = {"position_m": pose[:3, 3], "look_at_m": poses.apply(pose, (0, 0, 1)), "up": -pose[:3, 1]}
    values = {"name": shot.camera, "driver": driver, "size_px": shot.lens.size_px, "fov_deg": fov_deg, "latency_s": 0.0}
    return Camera.model_validate(values | {key: each.tolist() for key, each in place.items() if is_fixed})


class ArmPainter(Renderer):
    """For the thread that made it, and the cameras of these shots."""

    def __init__(self, lab: Lab, shots: Sequence[Shot]) -> None:
        self._robot, self._cameras = lab.robot, {shot.camera: camera_of(shot, "twin_rgbd") for shot in shots}
        rig = lab.rig.changed(cameras=tuple(self._cameras.values()), dome=None, task="empty", board=None, light=None)
        super().__init__(replace(lab, rig=rig, measured=None), rig.cameras)

    def _refine(self) -> None:
        model = self._model
        for index in range(model.ngeom):
            link = model.body(model.geom_bodyid[index]).name
            if not (self._robot.moves(link) or (link == WORLD and model.geom_matid[index] >= 0)):
                model.geom_group[index] = _HIDDEN_GROUP

    def painted(self, shot: Shot, joints: Floats, tint: tuple[int, int, int] | None = None) -> Shot:
        """With a tint the arm is a ghost, through which the picture shows."""
        camera, positions = self._cameras[shot.camera], dict(zip(self._robot.joint_names, joints.tolist(), strict=True))
        for joint in self._robot.joints:
            if joint.kind != "fixed" and joint.name != GRIPPER:
                self._data.joint(joint.name).qpos = joint.multiplier * positions[joint.driver]
        self.remount(camera, shot.world_from_camera)
        arm, arm_mm = self.colour(camera, self._data.qpos.copy(), False), self.last_depth(camera)
        is_arm, rgb, depth_mm = arm_mm > 0, shot.rgb.copy(), shot.depth_mm
        if depth_mm is not None:
            is_arm &= (depth_mm == 0) | (arm_mm < depth_mm.astype(np.int32) + _BEHIND_MM)
            depth_mm = np.where(is_arm, arm_mm, depth_mm)
        rgb[is_arm] = arm[is_arm] if tint is None else 0.4 * rgb[is_arm] + 0.15 * arm[is_arm] + np.multiply(0.45, tint)
        return shot._replace(rgb=rgb, depth_mm=depth_mm)
