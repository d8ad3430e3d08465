"""The arm's side of an episode: what was measured, and what was commanded, at each row."""

import functools
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from robostage.dataset.index import SOURCES, Index
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.geometry.series import newest_by
from robostage.rig.frames import world_from_links
from robostage.rig.urdf import TOOL
from robostage.takes.take import Take

Action = Literal["command", "delta", "wish", "next_state"]
ACTIONS: dict[Action, str] = {
    "command": "the joint positions that the arm was last commanded to before the next row, after the safety filter",
    "delta": "the joint positions last commanded before the next row, less this row's measured ones",
    "wish": "the joint positions last asked for before the next row, ahead of the safety filter",
    "next_state": "the joint positions measured at the next row",
}
_IDLE_RAD, _IDLE_GRIP, _IDLE_S = 0.004, 0.0005, 0.25
_WISH_LASTS_S, _STALE_S, _EARLY_S = 0.1, 0.25, 1e-6


def _latest(times_s: Floats, at_s: Floats) -> Ints:
    return newest_by(times_s, at_s).clip(0)


class ArmRows:
    take: Take
    times_s: Floats
    rate_hz: float
    joint_names: list[str]
    _index: Index
    _action: Action

    def __len__(self) -> int:
        return len(self.times_s)

    def _held(self, table: str, at_s: Floats, first: int = 0, width: int | None = None) -> Floats:
        """NaN before its first value. A measurement is NaN too once it is far older than the joint positions."""
        width, rows = width or len(self.joint_names), self._index[table]
        values = rows[:, 1 + first : 1 + first + width]
        if not (is_whole := np.isfinite(values).all(axis=1)).any():
            return np.full((len(at_s), width), np.nan)
        times_s, values, joints_s = rows[is_whole, 0], values[is_whole], self._index["joints"][:, 0]
        age_s = at_s - times_s[numbers := _latest(times_s, at_s)]
        is_stale = (age_s - (at_s - joints_s[_latest(joints_s, at_s)]) > _STALE_S) & (
            table != "command" and (table, first) != ("joints", 0)
        )
        return np.where((is_stale | (age_s < -_EARLY_S))[:, None], np.nan, values[numbers])

    @functools.cached_property
    def position(self) -> Floats:
        return self._held("joints", self.times_s)

    @functools.cached_property
    def velocity(self) -> Floats:
        return self._held("joints", self.times_s, len(self.joint_names))

    @functools.cached_property
    def torque(self) -> Floats:
        return self._held("joints", self.times_s, 2 * len(self.joint_names))

    @functools.cached_property
    def acceleration(self) -> Floats:
        return self._held("acceleration", self.times_s)

    @functools.cached_property
    def tool_pose(self) -> Floats:
        """Position, and a quaternion as x, y, z, w, whose sign never jumps."""
        values = self._held("tool", self.times_s, width=7)
        if np.isnan(values).any() and (robot := self._index.robot):
            values = poses.as_vectors(world_from_links(robot, self.position)[TOOL])
        flips = (
            np.append(values[0, 3:][np.abs(values[0, 3:]).argmax()], (values[1:, 3:] * values[:-1, 3:]).sum(axis=1)) < 0
        )
        return np.column_stack([values[:, :3], values[:, 3:] * np.cumprod(1 - 2 * flips)[:, None]])

    @functools.cached_property
    def action(self) -> Floats:
        """As `ACTIONS` says."""
        next_s = self.times_s + 1 / self.rate_hz
        if self._action == "next_state":
            return self._held("joints", next_s)
        if not len(self._index["command"]):
            raise RefusedError(f"{self.take.path} holds no commands. Ask for the action next_state")
        action = self._held("command", next_s)
        action = np.where(np.isnan(action), self.position, action)  # until the first, it is to stay where it is
        if self._action == "wish" and len(wishes := self._index["wish"]):
            wish = wishes[_latest(wishes[:, 0], next_s)]
            is_live = (abs(next_s - wish[:, 0]) < _WISH_LASTS_S) & (wish[:, 0] <= next_s)
            action = np.where(is_live[:, None] & np.isfinite(wish[:, 1:]), wish[:, 1:], action)
        return np.asarray(action - self.position) if self._action == "delta" else action

    @functools.cached_property
    def source(self) -> NDArray[np.str_]:
        """Whose wish the arm followed at each row: teleop, program, policy, or nobody's."""
        table = np.vstack([[-np.inf, 0], self._index["source"][:, :2]])
        return np.asarray(np.array(SOURCES)[table[newest_by(table[:, 0], self.times_s), 1].astype(int)])

    @functools.cached_property
    def idle(self) -> NDArray[np.bool_]:
        """Rows at which the arm and its commands stand still for a quarter of a second each way."""
        least = [_IDLE_GRIP if name == "gripper" else _IDLE_RAD for name in self.joint_names]
        moving = np.zeros(len(self), bool)
        for table in "joints", "command":
            near = [self._held(table, self.times_s + shift_s) for shift_s in np.linspace(-_IDLE_S, _IDLE_S, 5)]
            moving |= (np.fmax.reduce(near) - np.fmin.reduce(near) > least).any(axis=1)
        return ~moving
