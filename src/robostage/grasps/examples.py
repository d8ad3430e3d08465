"""A dataset's grasps, object by object, with their outcomes where it has those."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.grasps import published
from robostage.grasps.outcomes import OUTCOMES, poses_of
from robostage.grasps.own_files import outcomes_path, read_outcomes

_PAST_GRASP_POINT_M = 0.0145


class Examples(NamedTuple):
    name: str
    cloud_path: Path
    base_rel: Floats
    targets: Floats
    outcomes: Ints
    """Each is an index of `OUTCOMES`."""
    splits: np.ndarray
    centres_m: Floats
    """In the object's frame."""
    mount_from_tools: Floats


def examples_of(root: Path) -> Iterator[Examples]:
    for row in published.read_manifest(root):
        if (path := outcomes_path(root, row["object_id"])).exists():
            runs, grasps = read_outcomes(path)
            objects, bases = poses_of(runs.obj_pos, runs.obj_quat), poses_of(runs.base_pos[:, 0], runs.base_quat[:, 0])
            targets, outcomes = (
                published.targets_of(objects, bases),
                (runs.labels()[:, None] == OUTCOMES).argmax(axis=1),
            )
        elif len((grasps := published.read_grasps(root / row["grasps"]))["split"]):
            objects, bases = (
                poses_of(grasps["obj_pos"], grasps["obj_quat"]),
                poses_of(grasps["base_pos"], grasps["base_quat"]),
            )
            targets, outcomes = grasps["target"], np.zeros(len(bases), int)
        else:
            continue
        # Another gripper's mount may have other axes, so the tool's frame comes from what each grasp says of itself.
        approach, closing, tools = grasps["approach"], grasps["closing"], np.tile(np.eye(4), (len(bases), 1, 1))
        tip_m = grasps["grasp_point"] + _PAST_GRASP_POINT_M * approach
        tools[:, :3] = np.stack([np.cross(closing, approach), closing, approach, tip_m], axis=-1)
        object_from_world = poses.inverse(objects[:, 0])
        yield Examples(
            row["object_id"],
            root / row["point_cloud"],
            published.nine_of(object_from_world @ bases),
            targets,
            outcomes,
            grasps["split"],
            poses.apply(object_from_world, grasps["grasp_point"]),
            poses.inverse(bases) @ tools,
        )


def mount_from_tool(examples: list[Examples]) -> Floats:
    if not examples:
        raise RefusedError("it has no grasps")
    each = np.concatenate([one.mount_from_tools for one in examples])
    each = np.where((each[:, :3, 1] @ each[0, :3, 1] < 0)[:, None, None], each * (-1, -1, 1, 1), each)
    return poses.pose(each[:, :3, 3].mean(axis=0), poses.nearest_rotation(each[:, :3, :3].mean(axis=0)))
