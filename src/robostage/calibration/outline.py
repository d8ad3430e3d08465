"""The arm's outline in a camera's view, by its kinematics and the calibration."""

import itertools

import cv2
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.rig.frames import world_from_links
from robostage.rig.urdf import WORLD, Robot, Shape

_SUBPIXEL_BITS = 4


def _hull_m(shape: Shape) -> Floats:
    """Points whose convex hull is the shape."""
    if shape.kind == "box":
        return np.array(list(itertools.product(*(np.linspace(-half, half, 5) for half in shape.half_size_m))))
    radius_m, half_length_m = (*shape.half_size_m, 0.0)[:2]
    around, along = np.linspace(0, 2 * np.pi, 24, endpoint=False), np.linspace(-1, 1, 9)[:, None]
    across_m = radius_m * (np.cos(along * np.pi / 2) if shape.kind == "sphere" else np.ones_like(along))
    heights_m = radius_m * np.sin(along * np.pi / 2) if shape.kind == "sphere" else half_length_m * along
    return np.stack(np.broadcast_arrays(across_m * np.cos(around), across_m * np.sin(around), heights_m), -1).reshape(
        -1, 3
    )


def arm_mask(robot: Robot, joints: Floats, lens: Lens, link: str, link_from_camera: Floats) -> Pixels:
    world_from = {name: each[0] for name, each in world_from_links(robot, joints[None]).items()}
    camera_from_world = poses.inverse(world_from[link] @ link_from_camera)
    mask = np.zeros(lens.size_px[::-1], np.uint8)
    for part in robot.links.values():
        for shape in part.visuals if part.name == WORLD or robot.moves(part.name) else ():
            pixels = lens.project(
                poses.apply(camera_from_world @ world_from[part.name] @ shape.link_from_shape, _hull_m(shape))
            )
            if len(pixels := pixels[(abs(pixels) < 20 * max(lens.size_px)).all(axis=1)]) > 2:
                hull = cv2.convexHull(np.rint(pixels * 2**_SUBPIXEL_BITS).astype(np.int32))
                cv2.fillConvexPoly(mask, hull, 255, shift=_SUBPIXEL_BITS)
    return mask
