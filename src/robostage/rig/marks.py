"""What viewers draw of the safety filter: its boundaries, those that are acting, and the wished arm."""

import itertools
from collections.abc import Iterable

import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.messages.markers import Key, Mark
from robostage.rig.frames import world_from_link, world_from_links
from robostage.rig.loader import Lab
from robostage.rig.obstacles import FENCE_SIDES, THE_TABLE, declared_obstacles
from robostage.rig.urdf import ATTACHED, TABLE, Robot, Shape
from robostage.rig.volumes import Box, Volume

_FENCE, _KEEP_OUT = (0.25, 0.65, 0.95, 1.0), (1.0, 0.7, 0.1, 0.2)
_ACTING, _WISHED = (1.0, 0.15, 0.1, 0.45), (0.2, 0.9, 0.5, 0.3)
_LINE_M = 0.003


def mark_of(shape: Shape, frame_from_link: Floats, rgba: tuple[float, ...]) -> Mark:
    whole_m = tuple(2 * half_m for half_m in shape.half_size_m)
    size_m = whole_m if shape.kind == "box" else (whole_m[0], whole_m[0], whole_m[-1])
    return Mark(
        "cylinder" if shape.kind == "capsule" else shape.kind, frame_from_link @ shape.link_from_shape, size_m, rgba
    )


def boundaries(fence: Box, keep_outs: Iterable[Volume]) -> dict[Key, Mark]:
    corners_m = itertools.product(*zip(fence.min, fence.max, strict=True))
    edges_m = [ends for ends in itertools.combinations(corners_m, 2) if np.count_nonzero(np.subtract(*ends)) == 1]
    marks = {("fence", 0): Mark("lines", np.eye(4), (_LINE_M,) * 3, _FENCE, tuple(itertools.chain(*edges_m)))}
    return marks | {("keep_out", n): mark_of(each.shape, np.eye(4), _KEEP_OUT) for n, each in enumerate(keep_outs)}


def lit_obstacles(lab: Lab) -> dict[str, list[Mark]]:
    """Each obstacle that doesn't move, by the name that the filter gives it."""
    robot, fence, lit = lab.robot, lab.rig.fence, dict[str, list[Mark]]()
    solids = [(name, np.eye(4), shape) for name, shape in declared_obstacles(lab)] + [
        (THE_TABLE if name == TABLE else name.removeprefix(ATTACHED), world_from_link(robot, name, {}), shape)
        for name, link in robot.links.items()
        if not robot.moves(name)
        for shape in link.collisions
    ]
    for index, name in enumerate(FENCE_SIDES):
        corners_m = np.array([fence.min, fence.max])
        corners_m[:, index // 2] = corners_m[index % 2, index // 2] + np.array([-_LINE_M, _LINE_M])
        lit[name] = [Mark("box", poses.pose(corners_m.mean(axis=0)), tuple(np.ptp(corners_m, axis=0)), _ACTING)]
    for name, link_pose, shape in solids:
        mark = mark_of(shape, link_pose, _ACTING)
        larger_m = tuple(side_m + 2 * _LINE_M for side_m in mark.size_m)  # to show over the thing itself
        lit.setdefault(name, []).append(mark._replace(size_m=larger_m))
    return lit


def wished_arm(robot: Robot, positions: Floats) -> dict[Key, Mark]:
    world_from = world_from_links(robot, positions[None])
    shapes = [(name, shape) for name, link in robot.links.items() if robot.moves(name) for shape in link.visuals]
    return {("wish", n): mark_of(shape, world_from[name][0], _WISHED) for n, (name, shape) in enumerate(shapes)}
