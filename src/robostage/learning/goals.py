"""Where the tool next grasps and lets go: the auxiliary target, which comes from forward kinematics alone."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from robostage.geometry.arrays import Floats

MARKED_GOALS = [0, 1, 2, 0]
MARKS = len(MARKED_GOALS)
"""What is marked in pictures: the grasp, the release, the tool, and a point along the grasp's x axis."""
_AHEAD_M = 0.04
_GRIP_M, _SETTLED_M = 0.015, 0.002
_CARRIED_M = 0.15


def grips(opening_m: Sequence[float]) -> list[tuple[int, int | None]]:
    """The row at which each closing of the gripper began, and that of its release."""
    turns, extreme_m, since, sign = [], opening_m[0], 0, 1
    for row, value_m in enumerate(opening_m):
        if sign * (value_m - extreme_m) >= -_SETTLED_M:
            extreme_m, since = sign * max(sign * value_m, sign * extreme_m), row
        elif sign * (extreme_m - value_m) > _GRIP_M:
            turns.append(since)
            extreme_m, since, sign = value_m, row, -sign
    return list(zip(turns[::2], [*turns[1::2], None], strict=False))


def goals_of(tool_poses: Floats, opening_m: Floats, is_doubted: Sequence[bool] = ()) -> Floats:
    """For each row the grasp, the release and the tool, each as its position, its x axis and its z axis.

    What is held is at the tool, and after the last release it stays there. What is unknown is NaN, and so is a
    grip that begins at a row which is doubted, unless it went on to carry something away.
    """
    tool, is_known = np.full((len(tool_poses), 3, 3), np.nan), np.isfinite(tool_poses).all(axis=1)
    tool[:, 0], tool[is_known, 1:] = (
        tool_poses[:, :3],
        Rotation.from_quat(tool_poses[is_known, 3:]).as_matrix().swapaxes(1, 2)[:, ::2],
    )
    goals, first = np.full((len(tool), 3, 3, 3), np.nan), 0
    goals[:, 2] = tool
    for grasp, release in grips(opening_m.tolist()):
        is_unsure = bool(len(is_doubted) and is_doubted[grasp])
        if is_unsure and (release is None or np.linalg.norm(tool[release, 0] - tool[grasp, 0]) < _CARRIED_M):
            goals[first:, :2], first = np.nan, len(tool) if release is None else release + 1
            continue
        goals[first:grasp, 0], goals[grasp:, 0] = tool[grasp], tool[grasp:]
        if release is not None:
            goals[first:, 1], goals[release:, 0], first = tool[release], tool[release], release + 1
    return goals


def marks_of(goals: Floats) -> Floats:
    return np.concatenate([goals[:, :, 0], goals[:, :1, 0] + _AHEAD_M * goals[:, :1, 1]], axis=1)
