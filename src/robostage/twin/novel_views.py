"""Places for cameras that a policy has never looked from."""

from collections.abc import Sequence

import numpy as np
from transforms3d.axangles import axangle2mat

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.policy.card import View
from robostage.rig.cameras import Camera
from robostage.rig.urdf import WORLD
from robostage.twin.scene import true_link_from_camera

SWUNG_DEG, APART_DEG = (14.0, 25.0), 8.0
_LOWEST_DEG, _TRIES = 10.0, 1000


def mounts(cameras: Sequence[Camera], trained: Sequence[View], count: int, random: np.random.Generator) -> list[Floats]:
    """link_from_camera for each, with `count` of them novel. Those on the arm are the last to be chosen."""
    if not 0 <= count <= len(cameras):
        raise RefusedError(f"the policy has {len(cameras)} views, so {count} can't be novel")
    order = sorted(random.permutation(len(cameras)).tolist(), key=lambda index: cameras[index].link != WORLD)
    return [
        _novel(c, trained, random) if n in order[:count] else true_link_from_camera(c) for n, c in enumerate(cameras)
    ]


def _novel(camera: Camera, trained: Sequence[View], random: np.random.Generator) -> Floats:
    """Swung about what it looks at, and still upright. One on the arm goes around its link."""
    assert camera.position_m
    centre_m, own_m = np.array(camera.look_at_m), camera.position_m - np.array(camera.look_at_m)
    mounted = [view.calibration.mount for view in trained if view.calibration and view.calibration.link == camera.link]
    known_m = np.array([own_m, *(mount[:3, 3] - centre_m for mount in mounted if mount is not None)])
    for _ in range(_TRIES):
        axis = np.cross(own_m, random.normal(size=3))
        arm_m = axangle2mat(axis, np.radians(random.uniform(*SWUNG_DEG))) @ own_m
        cosines = known_m @ arm_m / np.linalg.norm(known_m, axis=1) / np.linalg.norm(arm_m)
        if camera.link == WORLD:
            is_clear = arm_m[2] > np.linalg.norm(arm_m) * np.sin(np.radians(_LOWEST_DEG))
        else:
            is_clear = np.hypot(*(centre_m + arm_m)[:2]) >= np.hypot(*camera.position_m[:2])
        if is_clear and cosines.max() < np.cos(np.radians(APART_DEG)):
            return poses.look_at(centre_m + arm_m, centre_m, camera.up)
    raise RefusedError(f"the policy was trained from so many places that none near {camera.name} is novel")
