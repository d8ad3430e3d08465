"""The obstacles that a rig file adds, under the names that the safety filter reports and viewers light up."""

from collections.abc import Iterator
from dataclasses import replace

from robostage.rig.frames import world_from_link
from robostage.rig.loader import Lab
from robostage.rig.urdf import Shape

FENCE_SIDES = tuple(f"the fence's {side} {axis}" for axis in "xyz" for side in ("min", "max"))
THE_TABLE = "the table"


def declared_obstacles(lab: Lab) -> Iterator[tuple[str, Shape]]:
    """Keep-outs and fixed cameras, in the world frame."""
    for volume in lab.rig.keep_out:
        yield f"keep-out {volume.name}", volume.shape
    for camera in lab.rig.all_cameras:
        if (housing := camera.housing_at(lab.mount(camera))) and not lab.robot.moves(camera.link):
            in_world = world_from_link(lab.robot, camera.link, {}) @ housing.shape.link_from_shape
            yield f"camera {camera.name}", replace(housing.shape, link_from_shape=in_world)
