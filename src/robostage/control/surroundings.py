"""Lists every gap that must stay open: joints to their limits, and the arm to the fence, obstacles and itself."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from robostage.control.chain import Chain, forward
from robostage.control.clearance import BOX, CAPSULE, JOINT, PLANE, Model, gaps_at
from robostage.geometry.arrays import Floats, Ints
from robostage.rig.frames import world_from_link
from robostage.rig.loader import Lab
from robostage.rig.obstacles import FENCE_SIDES, THE_TABLE, declared_obstacles
from robostage.rig.urdf import ATTACHED, GRIPPER, TABLE, Shape

_CELL_M = 0.035  # a moving box is covered by capsules about this wide


class _Solid(NamedTuple):
    """A shape on one of the chain's frames."""

    name: str
    frame: int
    shape: Shape


def model_of(lab: Lab, chain: Chain) -> tuple[Model, list[str]]:
    """The model, and what to call each of its gaps."""
    solids = list(_solids(lab, chain))
    capsules: list[tuple[_Solid, Floats]] = []
    rows: list[tuple[int, int, int]] = []
    names: list[str] = []

    def add_capsules(solid: _Solid, parts: list[Floats]) -> range:
        capsules.extend((solid, part) for part in parts)
        return range(len(capsules) - len(parts), len(capsules))

    def add_gaps(kind: int, firsts: range, seconds: range, name: str) -> None:
        rows.extend((kind, first, second) for first in firsts for second in seconds)
        names.extend([name] * (len(rows) - len(names)))

    for index, joint in enumerate(lab.robot.arm_joints):
        add_gaps(JOINT, range(index, index + 1), range(2), f"{joint.name} is at its limit")
    boxes = [solid for solid in solids if solid.frame == 0 and solid.shape.kind == "box" and solid.name != TABLE]
    covers = [(s, add_capsules(s, _cover(s.shape))) for s in solids if s.frame or s.shape.kind != "box"]
    fence_m = np.array([lab.rig.fence.min, lab.rig.fence.max])
    sides = list(FENCE_SIDES)
    # The table counts as a whole plane, which lets the fingers' true corners come right up to it.
    table_m = max((ball[2] + ball[6] for s in solids if s.name == TABLE for ball in _balls(s.shape)), default=-np.inf)
    if table_m >= fence_m[0, 2] - 1e-9:
        fence_m[0, 2], sides[4] = table_m, THE_TABLE
    for solid, cover in covers:
        if solid.frame:
            balls = add_capsules(solid, _balls(solid.shape))
            for index, side in enumerate(sides):
                add_gaps(PLANE, balls, range(index, index + 1), f"{_spoken(solid)} is at {side}")
            for index, box in enumerate(boxes):
                # A capsule that lies along a face touches it at both ends, and each needs its own gap.
                for parts in (cover, balls):
                    add_gaps(BOX, parts, range(index, index + 1), f"{_spoken(solid)} is at {_spoken(box)}")
    neighbours: list[int] = []
    for (near, near_cover), (far, far_cover) in itertools.permutations(covers, 2):
        if far.frame > near.frame and not _joined(near, far, lab):
            first = len(rows)
            add_gaps(CAPSULE, far_cover, near_cover, f"{_spoken(far)} is at {_spoken(near)}")
            neighbours += range(first, len(rows)) if far.frame == near.frame + 1 and near.frame else []

    table = np.array([part for _, part in capsules])
    frames = np.array([solid.frame for solid, _ in capsules])
    model = Model(
        rows=np.array(rows),
        frame=frames,
        capsules=table,
        fence_m=fence_m,
        box_from_world=np.linalg.inv(np.array([box.shape.link_from_shape for box in boxes]).reshape(-1, 4, 4)),
        box_half_m=np.array([box.shape.half_size_m for box in boxes]).reshape(-1, 3),
        reach_m=_reach_m(chain, frames, table),
    )
    # An attached shape that touches the next link at home is mounted that way.
    at_home = gaps_at(chain, model, np.array(lab.rig.arm.home_rad))
    keep = sorted(set(range(len(rows))) - {row for row in neighbours if at_home[row] < 0})
    return model._replace(rows=model.rows[keep]), [names[row] for row in keep]


def _spoken(solid: _Solid) -> str:
    return solid.name.removeprefix(ATTACHED)


def _joined(near: _Solid, far: _Solid, lab: Lab) -> bool:
    """Links that share a joint overlap there by design."""
    own = all(solid.name in lab.robot.links and not solid.name.startswith(ATTACHED) for solid in (near, far))
    return own and far.frame == near.frame + 1 and (near.frame > 0 or near.name == lab.robot.arm_joints[0].parent)


def _solids(lab: Lab, chain: Chain) -> Iterator[_Solid]:
    robot = lab.robot
    frame_from_world = np.linalg.inv(forward(chain, np.zeros(len(robot.arm_joints))))

    def placed(link: str, shape: Shape, opening_m: float) -> Floats:
        link_pose = world_from_link(robot, link, {GRIPPER: opening_m})
        return np.asarray(frame_from_world[robot.moves(link)] @ link_pose @ shape.link_from_shape)

    for link in robot.links.values():
        for shape in link.collisions:
            closed, opened = (placed(link.name, shape, each_m) for each_m in (robot.gripper.lower, robot.gripper.upper))
            yield _Solid(link.name, robot.moves(link.name), _swept(shape, closed, opened))
    for name, shape in declared_obstacles(lab):
        yield _Solid(name, 0, shape)


def _swept(shape: Shape, start: Floats, end: Floats) -> Shape:
    """A finger counts as open and closed at once, so that the gripper is free to move anywhere."""
    travel_m = np.abs(start[:3, :3].T @ (end - start)[:3, 3])
    if not travel_m.any():
        return Shape(shape.kind, shape.half_size_m, start, "")
    radius_m, half_length_m = (*shape.half_size_m, 0.0)[:2]
    half_m = shape.half_size_m if shape.kind == "box" else (radius_m, radius_m, radius_m + half_length_m)
    return Shape("box", tuple(half_m + travel_m / 2), (start + end) / 2, "")


def _capsule(shape: Shape, a: Floats, b: Floats, radius_m: float) -> Floats:
    holding_m = radius_m + np.linalg.norm(b - a)
    return np.array(
        [*(shape.link_from_shape @ (*a, 1))[:3], *(shape.link_from_shape @ (*b, 1))[:3], radius_m, holding_m]
    )


def _cover(shape: Shape) -> list[Floats]:
    """Capsules that together hold the shape."""
    if shape.kind != "box":
        radius_m, half_length_m = (*shape.half_size_m, 0.0)[:2]
        return [_capsule(shape, np.array([0, 0, -half_length_m]), np.array([0, 0, half_length_m]), radius_m)]
    half_m = np.array(shape.half_size_m)
    lengthwise = np.eye(3)[half_m.argmax()] * half_m
    across_m = half_m - lengthwise
    counts = np.clip(np.ceil(2 * across_m / _CELL_M), 1, 6)
    cells = itertools.product(*(range(int(count)) for count in counts))
    centres = [across_m * ((2 * np.array(cell) + 1) / counts - 1) for cell in cells]
    radius_m = float(np.linalg.norm(across_m / counts))
    return [_capsule(shape, centre - lengthwise, centre + lengthwise, radius_m) for centre in centres]


def _balls(shape: Shape) -> list[Floats]:
    """Capsules of no length. The shape touches a plane with one of them first."""
    if shape.kind == "box":
        corners = np.array(list(itertools.product(*((-half, half) for half in shape.half_size_m))))
        return [_capsule(shape, corner, corner, 0.0) for corner in corners]
    radius_m, half_length_m = (*shape.half_size_m, 0.0)[:2]
    ends = [np.array([0, 0, z]) for z in {-half_length_m, half_length_m}]
    return [_capsule(shape, end, end, radius_m) for end in ends]


def _reach_m(chain: Chain, frames: Ints, capsules: Floats) -> Floats:
    travel_m = np.where(chain.slides, np.maximum(-chain.lower, chain.upper), 0)
    to_frame_m = np.cumsum(np.linalg.norm(chain.previous_from_next[:-1, :3, 3], axis=1) + travel_m)
    ends_m = np.linalg.norm(capsules[:, :6].reshape(-1, 2, 3), axis=2).max(axis=1)
    reach_m = np.zeros((len(to_frame_m) + 1, len(to_frame_m)))
    for frame, to_here_m in enumerate(to_frame_m, start=1):
        reach_m[frame] = np.where(chain.slides, 1.0, to_here_m - to_frame_m + ends_m[frames == frame].max(initial=0))
    return reach_m
