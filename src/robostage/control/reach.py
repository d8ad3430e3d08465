"""Whether the arm can be at a pose among the scanned scene, and the way there."""

import contextlib
import itertools
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from robostage.control import ik
from robostage.control.chain import chain_of, forward
from robostage.control.planner import Move, Planner
from robostage.control.servo_step import AIMED_GAP
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.frames import world_from_links
from robostage.rig.loader import Lab
from robostage.rig.urdf import GRIPPER, WORLD
from robostage.rig.volumes import Volume

OUT_OF_REACH, COLLIDES = "the pose is out of the arm's reach", "the arm would hit something in the scene"
ABOVE_TABLE_M = 0.015
"""What is lower counts as the table."""
_THERE_M, _THERE_DEG = 0.004, 3.0
_RAISES_M = 0.0, 0.004, 0.008, 0.014  # fingertips come nearer to a table than the filter lets a gripper
_DEEP_M, _LEAST_POINTS = 0.003, 3
_HANDLED_M, _STRAIGHT_M, _STEP_RAD = 0.07, 0.003, 0.04
_CELL_M, _MOST_BOXES, _OVER_M, _CARRIED_M = 0.04, 200, 0.15, 0.05


def upright(world_from_tool: Floats) -> Floats:
    """Pointing down, and closing the same way as seen from above."""
    yaw_rad = float(np.arctan2(world_from_tool[0, 1], -world_from_tool[1, 1]))
    return poses.pose(world_from_tool[:3, 3], poses.rotation_from_rpy(np.pi, 0, yaw_rad))


class Reach:
    """Joint vectors end with the gripper's opening."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self._chain, self._planner = lab, chain_of(lab), Planner(lab)
        self.home = np.array([*lab.rig.arm.home_rad, lab.robot.gripper.upper])
        self._links = [link for link in lab.robot.links.values() if link.name == WORLD or lab.robot.moves(link.name)]
        self._fingers = {joint.child for joint in lab.robot.joints if joint.driver == GRIPPER}

    def tool_at(self, joints: Floats) -> Floats:
        return np.asarray(forward(self._chain, joints)[-1])

    def solve(
        self, start: Floats, world_from_tool: Floats, opening_m: float, is_exact: bool = False
    ) -> tuple[Floats, str]:
        """The nearest joints on the branch of `start`, and what is wrong with them.

        Unless it must be exact the place matters most, and a tool that can't be there at this tilt stands more upright.
        """
        now, start = self.tool_at(start), np.append(start[:-1], min(opening_m, self.home[-1]))
        target = poses.nearer_half_turn(world_from_tool, now)
        if not (first := self._raised(start, target, _RAISES_M[: 1 if is_exact else None]))[1] or is_exact:
            return first
        for share in 0.5, 1.0:
            rotation = poses.nearest_rotation((target + share * (upright(target) - target))[:3, :3])
            if not (other := self._raised(start, poses.pose(target[:3, 3], rotation)))[1]:
                return other
        return first

    def _raised(self, joints: Floats, target: Floats, raises_m: tuple[float, ...] = _RAISES_M) -> tuple[Floats, str]:
        problem = ""
        for raise_m in raises_m:
            joints, is_there = self._toward(joints, poses.pose((0, 0, raise_m)) @ target)
            if not is_there:
                return joints, problem or OUT_OF_REACH
            problem = self._planner.obstacle_at(joints[:-1])
            if self._planner.clearance_at(joints[:-1]) >= AIMED_GAP:  # or the filter would never quite get there
                break
        return joints, problem

    def _toward(self, joints: Floats, target: Floats) -> tuple[Floats, bool]:
        for _ in range(60):
            before, joints = joints, ik.toward(self._chain, joints, target)
            if np.abs(joints - before).max() < 1e-4:
                break
        there = self.tool_at(joints)
        return joints, bool(
            np.linalg.norm((there - target)[:3, 3]) < _THERE_M and poses.angle_deg(there, target) < _THERE_DEG
        )

    def within(
        self, joints: Floats, points_m: Floats, margin_m: float, fingers: bool = True, padded: bool = False
    ) -> NDArray[np.bool_]:
        """Which points are this near the arm: its true shape, or if `padded` the one that the filter keeps clear."""
        world_from, is_within = world_from_links(self.lab.robot, joints[None]), np.zeros(len(points_m), bool)
        for link in (link for link in self._links if fingers or link.name not in self._fingers):
            for shape in link.collisions if padded else link.visuals or link.collisions:
                pose, most_m = (
                    world_from[link.name][0] @ shape.link_from_shape,
                    sum(shape.half_size_m) + 2 * abs(margin_m),
                )
                near = np.flatnonzero(abs(points_m[:, 2] - pose[2, 3]) < most_m)
                is_within[near] |= shape.distances_m((points_m[near] - pose[:3, 3]) @ pose[:3, :3]) < margin_m
        return is_within

    def hits(self, joints: Floats, scan_m: Floats, fingers: bool = False) -> bool:
        """The fingers are there to touch things."""
        return bool(self.within(joints, scan_m, -_DEEP_M, fingers).sum() >= _LEAST_POINTS)

    def route(self, start: Floats, goal: Floats, scan_m: Floats, may_detour: bool = True) -> list[Floats]:
        """Waypoints of the arm's joints. The tool goes straight if it can, as a push must, and else around."""
        ends_m = np.array([self.tool_at(each)[:3, 3] for each in (start, goal)])
        apart_m = np.linalg.norm(scan_m - ends_m[:, None], axis=2)
        others_m = scan_m[apart_m.min(axis=0) > _HANDLED_M]  # which not even the fingers may touch

        def is_clear(path: list[Floats]) -> bool:
            legs = (
                np.linspace(a, b, 2 + int(np.abs(b - a).max() / _STEP_RAD))[1:] for a, b in itertools.pairwise(path)
            )
            return not any(
                self._planner.obstacle_at(each[:-1])
                or self.hits(each, scan_m)
                or self.hits(each, others_m, fingers=True)
                for each in itertools.chain.from_iterable(legs)
            )

        goal = np.append(goal[:-1], start[-1])
        if not is_clear(path := self._straight(start, goal, halvings=4)):
            if not may_detour:
                raise RefusedError("the straight way is not clear")
            above = [self._toward(each, poses.pose((0, 0, _OVER_M)) @ self.tool_at(each))[0] for each in (start, goal)]
            for a, b in (start, goal), above:  # the planner can't see what is beside an end, so then it starts higher
                with contextlib.suppress(RefusedError):
                    path = [np.append(each, start[-1]) for each in self._planned(a, b, scan_m)]
                    if is_clear(path := path if a is start else [start, *path, goal]):
                        break
            else:
                raise RefusedError("no clear way through the scene was found")
        return [each[:-1] for each in path]

    def _planned(self, start: Floats, goal: Floats, scan_m: Floats) -> list[Floats]:
        for end in start, goal:  # a box around what is this near would hold the arm itself
            scan_m = scan_m[~self.within(end, scan_m, 1.5 * _CELL_M, padded=True)]
        rig = self.lab.rig.model_copy(update={"keep_out": (*self.lab.rig.keep_out, *_boxes(scan_m))})
        return Planner(replace(self.lab, rig=rig)).plan(start[:-1], goal[:-1])

    def _straight(self, a: Floats, b: Floats, halvings: int) -> list[Floats]:
        halfway = self.tool_at(middle := (a + b) / 2)
        wanted_m = (self.tool_at(a)[:3, 3] + self.tool_at(b)[:3, 3]) / 2
        if halvings and np.linalg.norm(halfway[:3, 3] - wanted_m) > _STRAIGHT_M:
            middle, is_there = self._toward(middle, poses.pose(wanted_m, halfway[:3, :3]))
            if is_there:
                return [*self._straight(a, middle, halvings - 1), *self._straight(middle, b, halvings - 1)[1:]]
        return [a, b]

    def leg_to(
        self,
        start: Floats,
        world_from_tool: Floats,
        opening_m: float,
        scan_m: Floats,
        is_exact: bool = False,
        may_detour: bool = True,
    ) -> "Leg":
        goal, problem = self.solve(start, world_from_tool, opening_m, is_exact)
        if start[-1] < self.home[-1] - _THERE_M:  # what it holds goes with it
            scan_m = scan_m[np.linalg.norm(scan_m - self.tool_at(start)[:3, 3], axis=1) > _CARRIED_M]
        if problem := problem or COLLIDES * self.hits(goal, scan_m):
            raise RefusedError(problem)
        return Leg(self.route(start, goal, scan_m, may_detour), start[-1], goal[-1])


def _boxes(points_m: Floats) -> list[Volume]:
    """Columns up from the table, made wider until they are few."""
    for cell_m in itertools.count(_CELL_M, _CELL_M / 2):
        cells, owners = np.unique(np.floor(points_m[:, :2] / cell_m), axis=0, return_inverse=True)
        if len(cells) <= _MOST_BOXES:
            break
    boxes = []
    for number in range(len(cells)):
        if len(own_m := points_m[owners.ravel() == number]) >= _LEAST_POINTS:
            low_m, high_m = (*(own_m.min(axis=0)[:2] - _DEEP_M), 0.0), own_m.max(axis=0) + _DEEP_M
            boxes.append(Volume.model_validate({"name": f"scanned{number}", "min": low_m, "max": tuple(high_m)}))
    return boxes


class Leg:
    """To a key pose, and then its grip."""

    def __init__(self, waypoints: list[Floats], opening_m: float, then_m: float) -> None:
        self._move, self._opening_m, self.goal = Move(waypoints), opening_m, np.append(waypoints[-1], then_m)

    def wish(self, commanded: Floats) -> Floats | None:
        """None once it is done."""
        if (wish := self._move.wish(commanded[:-1])) is not None:
            return np.append(wish, self._opening_m)
        return self.goal if abs(commanded[-1] - self.goal[-1]) > 1e-4 else None
