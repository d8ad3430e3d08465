"""A hand's path as the commands of a virtual arm, through the IK and the safety filter that a real one has."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from robostage.control.reach import COLLIDES, Leg, Reach, upright
from robostage.control.safety import RATE_HZ, SafetyFilter
from robostage.control.wishes import Wish
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.hands.key_poses import keys_of
from robostage.hands.tracking import HandPath, Trouble, TroubledError, troubles_of

Scans = Callable[[int], Floats]
"""The scene's points around a frame, without the hand."""
_REIN_M, _REIN_RAD, _REIN_GRIP_M = 0.025, 0.2, 0.012
_STUCK_S, _LONGEST_LEG_S, _DWELL_S = 2.0, 60.0, 0.3
_MOST_TRIMMED, _GRIP_CHANGE_M, _TOUCHES_M = 0.5, 0.025, 0.06


class Motion(NamedTuple):
    """Row by row. The arm is slower than a hand, so the take has a clock of its own."""

    times_s: Floats
    commands: Floats
    frames: Floats
    """The recording's frame that goes with each row, with a fraction."""


class _VirtualArm:
    """It is always where it was last told to be."""

    def __init__(self, reach: Reach, frame: int) -> None:
        self.joints, self._names, self._safety = reach.home, reach.lab.robot.joint_names, SafetyFilter(reach.lab)
        self._commands, self._frames = [self.joints], [float(frame)]
        self._safety.resume(0.0)

    @property
    def now_s(self) -> float:
        return len(self._commands) / RATE_HZ

    def step(self, wish: Floats, frame: float) -> None:
        self._safety.on_joints(self.now_s, self.joints)
        self._safety.on_wish(self.now_s, "program", Wish(0.0, self._names, [0.0], [wish]))
        self.joints = np.asarray(self._safety.step(self.now_s))
        self._commands.append(self.joints)
        self._frames.append(frame)

    def why_stuck(self) -> str:
        return self._safety.limiter.obstacle or self._safety.holding_because or "the arm can't keep to the path"

    def travel(self, leg: Leg, to_frame: int) -> None:
        first, from_frame, started_s = len(self._frames), self._frames[-1], self.now_s
        while (wish := leg.wish(self.joints)) is not None:
            if self.now_s > started_s + _LONGEST_LEG_S:
                raise RefusedError(self.why_stuck())
            self.step(wish, from_frame)
        self._frames[first:] = np.linspace(from_frame, to_frame, len(self._frames) - first).tolist()

    def dwell(self, wish: Floats, to_frame: int) -> None:
        for frame in np.linspace(self._frames[-1], to_frame, round(_DWELL_S * RATE_HZ)).tolist():
            self.step(wish, frame)

    def motion(self) -> Motion:
        return Motion(np.arange(len(self._frames)) / RATE_HZ, np.array(self._commands), np.array(self._frames))


def _troubled(path: HandPath, first: int, last: int, cause: str) -> TroubledError:
    return TroubledError(
        [Trouble(path.first + first, path.first + last, path.times_s[first], path.times_s[last], cause)]
    )


def _in_reach(
    reach: Reach, path: HandPath, tools: Floats, openings_m: Floats, scans: Scans
) -> tuple[Floats, list[Trouble]]:
    """Each frame's joints, and the runs of frames that the arm can't follow."""
    joints, causes, last = [], [], reach.home
    for row, (tool, opening_m) in enumerate(zip(tools, openings_m.tolist(), strict=True)):
        solved, cause = reach.solve(last, tool, opening_m)
        last = last if cause else solved
        joints.append(solved)
        causes.append(cause or COLLIDES * reach.hits(solved, scans(path.first + row)))
    return np.array(joints), troubles_of(path.times_s, causes)


def _trimmed(path: HandPath, tools: Floats, openings_m: Floats, troubles: list[Trouble], scans: Scans) -> slice:
    """A hand comes from outside the arm's reach and goes back there. That is left out, if it does nothing there."""
    start, stop = 0, len(openings_m)
    # A scan lacks what the hand is at, so these are of several times.
    things = KDTree(np.concatenate([scans(path.first + row) for row in (0, stop // 2, stop - 1)]))
    for each in troubles:
        own = slice(each.first, each.last + 1)
        if np.ptp(openings_m[own]) < _GRIP_CHANGE_M and things.query(tools[own, :3, 3])[0].min() > _TOUCHES_M:
            start, stop = each.last + 1 if each.first == 0 else start, each.first if each.last == stop - 1 else stop
    if stop - start < max((1 - _MOST_TRIMMED) * len(openings_m), 2):
        return slice(0, len(openings_m))
    return slice(start, stop)


def retarget(
    reach: Reach, path: HandPath, scans: Scans, by_keys: bool, is_upright: bool
) -> tuple[Motion, list[Trouble]]:
    """The arm starts at home. Also returns what was left out at either end."""
    tools, openings_m = path.grips(reach.home[-1])
    tools = np.array([*map(upright, tools)]) if is_upright else tools
    joints, troubles = _in_reach(reach, path, tools, openings_m, scans)
    kept = _trimmed(path, tools, openings_m, troubles, scans) if troubles else slice(0, len(tools))
    left_out = [each for each in troubles if not kept.start <= each.first < kept.stop]
    troubles, left_out = (
        [each._replace(first=path.first + each.first, last=path.first + each.last) for each in some]
        for some in ([each for each in troubles if each not in left_out], left_out)
    )
    path = path.cut(kept.start, kept.stop)
    arm = _VirtualArm(reach, path.first)
    if by_keys:
        for key in keys_of(path.times_s, tools[kept], openings_m[kept]):
            _go(arm, reach, path, scans, key.arrives, key.leaves, key.world_from_tool, key.opening_m)
    elif troubles:
        raise TroubledError(troubles)
    else:
        _go(arm, reach, path, scans, 0, 0, tools[kept][0], openings_m[kept][0])
        _follow(arm, reach, path, joints[kept])
    return arm.motion(), left_out


def _go(
    arm: _VirtualArm,
    reach: Reach,
    path: HandPath,
    scans: Scans,
    arrives: int,
    leaves: int,
    tool: Floats,
    opening_m: float,
) -> None:
    try:
        leg = reach.leg_to(arm.joints, tool, opening_m, scans(path.first + arrives))
        arm.travel(leg, path.first + (arrives + leaves) // 2)
    except RefusedError as error:
        raise _troubled(path, arrives, leaves, str(error)) from error
    arm.dwell(leg.goal, path.first + leaves)


def _follow(arm: _VirtualArm, reach: Reach, path: HandPath, joints: Floats) -> None:
    """The recording waits whenever the arm falls behind, so that the two stay together."""
    time_s, waited_s, rows = float(path.times_s[0]), 0.0, np.arange(len(joints))
    while True:
        whole, share = divmod(row := float(np.interp(time_s, path.times_s, rows)), 1)
        wish = joints[int(whole)] + share * (joints[min(int(whole) + 1, rows[-1])] - joints[int(whole)])
        arm.step(wish, path.first + row)
        behind, behind_m = (
            abs(wish - arm.joints),
            np.linalg.norm((reach.tool_at(wish) - reach.tool_at(arm.joints))[:3, 3]),
        )
        if behind_m > _REIN_M or behind[:-1].max() > _REIN_RAD or behind[-1] > _REIN_GRIP_M:
            if (waited_s := waited_s + 1 / RATE_HZ) > _STUCK_S:
                raise _troubled(path, int(whole), min(int(whole) + 1, rows[-1]), arm.why_stuck())
        elif time_s >= path.times_s[-1]:
            return arm.dwell(wish, path.first + rows[-1])
        else:
            time_s, waited_s = time_s + 1 / RATE_HZ, 0.0
