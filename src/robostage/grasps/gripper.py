"""A rig's gripper on its own, and the antipodal grasps that it has room for."""

from typing import NamedTuple

import numpy as np
import trimesh

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps.things import surface_of
from robostage.rig.frames import world_from_link
from robostage.rig.urdf import GRIPPER, TOOL, Robot, Shape

_SAMPLES, _TRIES_EACH, _ROUND = 3000, 30, 256
_CONE_RAD, _FACING, _ON_LINE_M = 0.2, np.cos(np.radians(35)), 0.005
_LEAN_RAD, _LEAST_DOWN, _DEPTHS_M = 0.45, 0.4, (0.004, 0.025)
_CLEAR_M, _OFF_CENTRE_M = 0.002, 0.002


class Grasp(NamedTuple):
    object_from_tool: Floats
    centre_m: Floats
    """Between the two points that face each other."""


class Gripper:
    """Its tool reaches along z and closes along y."""

    def __init__(self, robot: Robot) -> None:
        self.robot, self.mount, self.open_m = robot, robot.gripper.parent, robot.gripper.upper
        opened = {GRIPPER: self.open_m}
        tool_from_world = poses.inverse(world_from_link(robot, TOOL, opened))
        self.tool_from_mount = tool_from_world @ world_from_link(robot, self.mount, opened)
        self.joints = [
            each for each in robot.joints if self.mount in [j.parent for j in robot.joints_above(each.child)]
        ]
        self._shapes: list[tuple[Shape, Floats]] = [
            (shape, tool_from_world @ world_from_link(robot, name, opened) @ shape.link_from_shape)
            for name in (self.mount, *(each.child for each in self.joints))
            for shape in robot.links[name].collisions
        ]

    def has_room(self, object_from_tool: Floats, points_m: Floats, table_m: float) -> bool:
        placed = [(shape, object_from_tool @ tool_from_shape) for shape, tool_from_shape in self._shapes[::-1]]
        return all(pose[2, 3] - shape.reach_m(pose[2, :3]) > table_m + _CLEAR_M for shape, pose in placed) and all(
            shape.distances_m((points_m - pose[:3, 3]) @ pose[:3, :3]).min() > _CLEAR_M for shape, pose in placed
        )

    def grasps_of(self, mesh: trimesh.Trimesh, count: int, random: np.random.Generator) -> list[Grasp]:
        """Up to so many, on an object that stands on a table. They are as rough as a camera's would be."""
        points_m, normals, _ = surface_of(mesh, _SAMPLES)
        grasps, table_m = list[Grasp](), float(mesh.bounds[0, 2])
        for _ in range(-(-count * _TRIES_EACH // _ROUND) + 4):
            firsts = random.integers(_SAMPLES, size=_ROUND)
            closings = _unit(random.normal(0, _CONE_RAD, (_ROUND, 3)) - normals[firsts])
            along_m = closings @ points_m.T - (closings * points_m[firsts]).sum(axis=1)[:, None]
            apart_m2 = (
                (points_m**2).sum(axis=1)
                - 2 * points_m[firsts] @ points_m.T
                + (points_m[firsts] ** 2).sum(axis=1)[:, None]
            )
            is_opposite = (apart_m2 - along_m**2 < _ON_LINE_M**2) & (along_m > 0.002) & (closings @ normals.T > _FACING)
            # Across all that fits between the jaws, or else across a wall.
            widths_m = np.where(is_opposite & (along_m < self.open_m - 2 * _CLEAR_M), along_m, 0).max(axis=1)
            for first, closing, width_m in zip(firsts, closings, widths_m.tolist(), strict=True):
                centre_m = points_m[first] + closing * (width_m / 2 + random.normal(0, _OFF_CENTRE_M))
                if (
                    width_m
                    and (pose := _tool_at(centre_m, closing, random)) is not None
                    and self.has_room(pose, points_m, table_m)
                ):
                    grasps.append(Grasp(pose, centre_m))
                    if len(grasps) == count:
                        return grasps
        if grasps:
            return grasps
        angles_rad, most_m = np.radians(np.arange(180)), self.open_m - 2 * _CLEAR_M
        narrowest_m = np.ptp(mesh.convex_hull.vertices[:, :2] @ [np.cos(angles_rad), np.sin(angles_rad)], axis=0).min()
        if narrowest_m > most_m:
            widths = f"{1000 * narrowest_m:.0f} mm across at its narrowest, and they take {1000 * most_m:.0f}"
            raise RefusedError(f"it is too wide for the jaws: {widths}")
        raise RefusedError(
            "no two of its faces that oppose each other can be reached from above, clear of it and of the table"
        )


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))


def _tool_at(centre_m: Floats, closing: Floats, random: np.random.Generator) -> Floats | None:
    down, lean_rad = _unit(closing * closing[2] - (0, 0, 1)), random.normal(0, _LEAN_RAD)
    if (reach := np.cos(lean_rad) * down + np.sin(lean_rad) * np.cross(closing, down))[2] > -_LEAST_DOWN:
        return None
    return poses.pose(
        centre_m + random.uniform(*_DEPTHS_M) * reach, np.column_stack([np.cross(closing, reach), closing, reach])
    )
