"""The viewpoint study's ways to move cameras: its two grids of trials, and its training sets."""

import itertools
from typing import Literal, NamedTuple

import numpy as np
from transforms3d.axangles import axangle2mat

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.cameras import Camera
from robostage.rig.urdf import WORLD


class Viewpoint(NamedTuple):
    """What is done to every camera that is not on the arm."""

    right_m: float = 0.0
    up_m: float = 0.0
    """These two slide it without turning it."""
    theta_deg: float = 0.0
    """By which it is first swung about what it looks at, and kept upright."""
    phi_deg: float = 0.0
    """Which way: 0 is to its right, and 90 upward."""

    def old_from_new(self, camera: Camera) -> Floats:
        if camera.link != WORLD or (old := camera.link_from_camera) is None:
            return np.eye(4)
        centre_m, phi_rad = np.array(camera.look_at_m), np.radians(self.phi_deg)
        arm_m, toward = old[:3, 3] - centre_m, old[:3, :2] @ (np.cos(phi_rad), -np.sin(phi_rad))
        swung_m = centre_m + axangle2mat(np.cross(arm_m, toward), np.radians(self.theta_deg)) @ arm_m
        new = poses.look_at(swung_m, centre_m, camera.up) @ poses.pose((self.right_m, -self.up_m, 0))
        return np.asarray(poses.inverse(old) @ new)


def _grid(*axes: Floats) -> list[tuple[float, ...]]:
    return list(itertools.product(*(axis.round(4).tolist() for axis in axes)))


SLIDES = [Viewpoint(*each) for each in _grid(np.linspace(-0.15, 0.15, 5), np.linspace(-0.1, 0.1, 5))]
CAP = [Viewpoint(0, 0, *each) for each in _grid(np.linspace(0, 25, 8), np.arange(0.0, 360, 45))]
# 7 and 25 share no factor, so each slide meets swings of all sizes.
BOTH = [Viewpoint(*SLIDES[7 * number % len(SLIDES)][:2], *swing[2:]) for number, swing in enumerate(CAP)]

Study = Literal["translation", "rotation", "both"]
STUDIES: dict[Study, list[Viewpoint]] = {"translation": SLIDES, "rotation": CAP, "both": BOTH}
TrainingSet = Literal["one", "five", "cap"]
TRAINING_SETS: dict[TrainingSet, list[Viewpoint]] = {
    "one": [Viewpoint()],
    "five": [Viewpoint(), *(Viewpoint(*each) for each in _grid(np.array([-0.1, 0.1]), np.array([-0.075, 0.075])))],
    "cap": [CAP[9 * number % len(CAP)] for number in range(len(CAP))],  # so that a few takes span it too
}
