"""The best ranked grasp that an arm can do, where the object stands."""

from typing import NamedTuple

import numpy as np
import trimesh

from robostage.control.reach import Leg, Reach
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps.outcomes import LIFT_M
from robostage.grasps.things import surface_of
from robostage.messages.markers import Key, Mark
from robostage.rig.marks import wished_arm
from robostage.rig.solid import Ranking

_BACK, _MOST_TRIED, _SCAN_M, _LEAST_CHANCE = poses.pose((0, 0, -0.1)), 1000, 0.005, 0.5
_NOW, _PREDICTED = (0.85, 0.85, 0.85, 1.0), (1.0, 0.3, 0.8, 1.0)
_AXES_PAST_M = 0.06
_NOTHING = np.zeros((0, 3))


class Choice(NamedTuple):
    ranking: Ranking
    number: int
    world_from_object: Floats

    @property
    def world_from_tool(self) -> Floats:
        return np.asarray(self.world_from_object @ self.ranking.object_from_tools[self.number])

    def marks(self, reach: Reach) -> dict[Key, Mark]:
        """The arm at the grasp, and the object's outline as it stands and as the jaws will leave it."""
        hulls = [trimesh.convex.convex_hull(each) for each in self.ranking.solid.parts_m]
        edges_m = np.concatenate(
            [each.vertices[each.face_adjacency_edges[each.face_adjacency_angles > 0.3]] for each in hulls]
        )
        # Its axes stand out past it, and show a small tilt better than its outline does.
        axes_m = np.eye(3)[:, None] * [[-1], [1]] * (abs(edges_m).max() + _AXES_PAST_M)
        edges_m = np.concatenate([edges_m, axes_m])
        ends_m, moved = tuple(map(tuple, edges_m.reshape(-1, 3).tolist())), self.ranking.object_from_moved[self.number]
        joints = reach.solve(reach.home, self.world_from_tool, reach.home[-1], is_exact=True)[0]
        marks = {("grasp", key[1]): mark for key, mark in wished_arm(reach.lab.robot, joints).items()}
        for number, (pose, rgba) in enumerate([(np.eye(4), _NOW), (moved, _PREDICTED)]):
            marks["object", number] = Mark("lines", self.world_from_object @ pose, (0.002,) * 3, rgba, ends_m)
        return marks


def legs_of(reach: Reach, choice: Choice, start: Floats) -> list[Leg]:
    """To a little before the grasp, clear of the object; straight in, and close; and up."""
    hulls = [trimesh.convex.convex_hull(each) for each in choice.ranking.solid.parts_m]
    surfaces_m = [surface_of(each, 1 + int(each.area / _SCAN_M**2))[0] for each in hulls]
    object_m = poses.apply(choice.world_from_object, np.concatenate(surfaces_m))
    tool, legs = choice.world_from_tool, list[Leg]()
    for pose, opening_m, scan_m in (
        (tool @ _BACK, reach.home[-1], object_m),
        (tool, 0.0, object_m),
        (poses.pose((0, 0, LIFT_M)) @ tool, 0.0, _NOTHING),
    ):
        legs.append(
            reach.leg_to(legs[-1].goal if legs else start, pose, opening_m, scan_m, is_exact=True, may_detour=not legs)
        )
    return legs


def choose(reach: Reach, ranking: Ranking, world_from_object: Floats) -> Choice:
    """From the arm's home."""
    first_problem = ""
    for number in np.flatnonzero(ranking.chances[:_MOST_TRIED, 0] >= _LEAST_CHANCE).tolist():
        try:
            legs_of(reach, choice := Choice(ranking, number, world_from_object), reach.home)
            return choice
        except RefusedError as error:
            first_problem = first_problem or str(error)
    if not first_problem:
        raise RefusedError(f"no grasp is likely to hold: the best has a chance of {ranking.chances[0, 0]:.0%}")
    raise RefusedError(f"the arm can do no likely grasp where the object stands. Of the best: {first_problem}")


def legs_back(reach: Reach, choice: Choice, start: Floats) -> list[Leg]:
    """Down, open, and out."""
    down = reach.leg_to(start, choice.world_from_tool, reach.home[-1], _NOTHING, is_exact=True, may_detour=False)
    return [
        down,
        reach.leg_to(
            down.goal, choice.world_from_tool @ _BACK, reach.home[-1], _NOTHING, is_exact=True, may_detour=False
        ),
    ]
