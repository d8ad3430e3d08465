"""Collision-free point-to-point moves, by RRT-Connect among the safety filter's own gaps."""

import itertools

import numpy as np

from robostage.control.chain import chain_of
from robostage.control.clearance import CAPSULE, first_closed, gaps_at
from robostage.control.servo_step import AIMED_GAP
from robostage.control.surroundings import model_of
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab

_MARGINS = (0.02, 0.003)  # a path keeps the first of these that it can, except near its ends
_SLACK = 0.0005
_SAMPLE_RAD = 0.02
_BRANCH_RAD = 0.35
_MAX_SAMPLES = 4000
_SHORTCUTS = 60
_LEAD_RAD = 0.04
_ARRIVED_RAD, _CORNER_RAD = 2e-4, 0.003


class _Tree:
    def __init__(self, root: Floats) -> None:
        self.nodes, self.parents = root[None], [-1]

    def path_to(self, index: int) -> list[Floats]:
        path = []
        while index >= 0:
            path.append(self.nodes[index])
            index = self.parents[index]
        return path[::-1]


class Planner:
    """Joint vectors are the arm's joints, without the gripper, which may be open or closed."""

    def __init__(self, lab: Lab) -> None:
        self._lab, self._chain = lab, chain_of(lab)
        self._model, self._names = model_of(lab, self._chain)
        self._rows = np.arange(len(self._names))
        self._least = np.zeros(len(self._names))
        home_gaps = gaps_at(self._chain, self._model, np.array(lab.rig.arm.home_rad))
        self._is_outward = (self._model.rows[:, 0] != CAPSULE) | (home_gaps > 2 * _MARGINS[0])
        self._is_clear(np.array(lab.rig.arm.home_rad), np.array(lab.rig.arm.home_rad))  # compile now

    def check_home(self) -> None:
        if obstacle := self.obstacle_at(np.array(self._lab.rig.arm.home_rad)):
            fix = "Change it, or make room"
            raise RefusedError(f"{self._lab.path}: arm.home_rad: this pose is out of bounds: {obstacle}. {fix}")

    def obstacle_at(self, q: Floats) -> str:
        gaps = gaps_at(self._chain, self._model, q)
        return self._names[int(gaps.argmin())] if gaps.min() < AIMED_GAP - _SLACK else ""

    def clearance_at(self, q: Floats) -> float:
        """The least gap, leaving out parts of the arm that are close at home too, unless they touch."""
        gaps = gaps_at(self._chain, self._model, q)
        return float(gaps.min() if gaps.min() < AIMED_GAP else gaps[self._is_outward].min())

    def plan(self, start: Floats, goal: Floats) -> list[Floats]:
        """Waypoints from start to goal, joined by straight lines. A start that is out of bounds is led back in."""
        if goal.shape != start.shape or not np.isfinite(goal).all():
            raise RefusedError(f"a goal is {len(start)} finite angles, one for each joint")
        if obstacle := self.obstacle_at(goal):
            raise RefusedError(f"the goal is out of bounds: there, {obstacle}")
        ends = np.minimum(*(gaps_at(self._chain, self._model, q) for q in (start, goal))) - _SLACK
        random = np.random.default_rng(0)
        for margin in _MARGINS:
            self._least = np.minimum(ends, margin)
            if path := [start, goal] if self._is_clear(start, goal) else self._search(start, goal, random):
                return self._shorten(path, random)
        raise RefusedError("no clear path to the goal was found. Move the arm nearer by hand, or widen the fence")

    def _is_clear(self, a: Floats, b: Floats) -> bool:
        return first_closed(self._chain, self._model, a, b - a, _SAMPLE_RAD, self._rows, self._least) < 0

    def _search(self, start: Floats, goal: Floats, random: np.random.Generator) -> list[Floats]:
        low = np.maximum(self._chain.lower, np.minimum(start, goal) - np.pi)
        high = np.minimum(self._chain.upper, np.maximum(start, goal) + np.pi)
        trees = _Tree(start), _Tree(goal)
        for turn in range(_MAX_SAMPLES):
            grown, other = trees[turn % 2], trees[1 - turn % 2]
            # Every third sample is near the tree's root, which finds the way out of a tight spot sooner.
            near_root = grown.nodes[0] + random.normal(0, 0.3, len(start))
            sample = near_root.clip(low, high) if turn % 3 == 0 else random.uniform(low, high)
            tip, _ = self._extend(grown, sample, branches=3)
            meeting, joined = self._extend(other, grown.nodes[tip], branches=100)
            if joined:
                path = grown.path_to(tip) + other.path_to(meeting)[-2::-1]
                return path[::-1] if turn % 2 else path
        return []

    def _extend(self, tree: _Tree, target: Floats, branches: int) -> tuple[int, bool]:
        """Grow toward the target. Returns the last node, and whether it is the target."""
        index = int(np.linalg.norm(tree.nodes - target, axis=1).argmin())
        for _ in range(branches):
            here = tree.nodes[index]
            distance_rad = float(np.linalg.norm(target - here))
            there = target if distance_rad <= _BRANCH_RAD else here + (target - here) * _BRANCH_RAD / distance_rad
            if not self._is_clear(here, there):
                break
            tree.nodes = np.vstack([tree.nodes, there])
            tree.parents.append(index)
            index = len(tree.parents) - 1
            if there is target:
                return index, True
        return index, False

    def _shorten(self, path: list[Floats], random: np.random.Generator) -> list[Floats]:
        for _ in range(_SHORTCUTS):
            if len(path) == 2:
                break
            i, j = sorted(random.choice(len(path) - 1, 2, replace=False))
            a, b = (path[k] + random.uniform() * (path[k + 1] - path[k]) for k in (i, j))
            if self._is_clear(a, b):
                path = [*path[: i + 1], a, b, *path[j + 1 :]]
        # The arm stops at each waypoint, so keep as few as will do.
        kept = [0]
        while kept[-1] < len(path) - 1:
            later = range(len(path) - 1, kept[-1] + 1, -1)
            kept.append(next((k for k in later if self._is_clear(path[kept[-1]], path[k])), kept[-1] + 1))
        return [path[k] for k in kept]


class Move:
    """Leads the arm along a path by a short rein. The filter sets the pace, so a move simply waits while it holds."""

    def __init__(self, waypoints: list[Floats]) -> None:
        self._legs = list(itertools.pairwise(waypoints))

    def wish(self, commanded: Floats) -> Floats | None:
        """None once the arm has arrived."""
        while self._legs:
            start, end = self._legs[0]
            if np.abs(end - commanded).max() > (_CORNER_RAD if len(self._legs) > 1 else _ARRIVED_RAD):
                leg = end - start
                length_rad = max(float(np.abs(leg).max()), 1e-9)
                done = float((commanded - start) @ leg) / max(float(leg @ leg), 1e-18)
                # Near an obstacle the filter may slide the arm off the line. It comes back before it goes on.
                astray_rad = float(np.abs(start + leg * done - commanded).max())
                return start + leg * min(max(done + max(_LEAD_RAD - astray_rad, 0.0) / length_rad, 0.0), 1.0)
            del self._legs[0]
        return None
