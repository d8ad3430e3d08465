"""What the steps of one calibration share."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from robostage.calibration.footage import Footage
from robostage.calibration.pattern import Pattern
from robostage.calibration.watching import Watch
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.jobs import threads
from robostage.rig.board import Board
from robostage.rig.frames import world_from_links
from robostage.takes.timed import Series

MAX_INSTANTS = 150
_STILL_RAD_S, _STILL_S, _ANOTHER_POSE_RAD = 0.01, 0.3, 0.03
_LEAST_POSES = 6


@dataclass
class Job:
    footage: Footage
    board: Board
    watches: dict[str, Watch] = field(default_factory=dict)
    """Of the cameras that are still in the running."""
    unplaced: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    instants_s: Floats = field(default_factory=lambda: np.zeros(0))
    is_posed: bool = False
    """Whether the arm stands still at each instant."""
    method: str = "board"
    anchored: bool = False

    @functools.cached_property
    def corners_m(self) -> Floats:
        return Pattern(self.board).corners_m

    def give_up_on(self, name: str, reason: str) -> None:
        self.watches.pop(name, None)
        self.unplaced[name] = reason

    def each(self, step: Callable[[Watch], None], watches: list[Watch]) -> None:
        """A camera that is refused stops no other."""

        def attempt(watch: Watch) -> None:
            try:
                step(watch)
            except RefusedError as error:
                self.give_up_on(watch.name, str(error))

        threads.each(attempt, watches)

    @property
    def arm_moves(self) -> bool:
        joints = self.footage.joints
        return joints is not None and bool(np.ptp(joints.values[:, :-1], axis=0).max() > _ANOTHER_POSE_RAD / 10)

    def is_on_arm(self, link: str) -> bool:
        return self.footage.robot is not None and self.footage.robot.moves(link) > 0

    def rides(self, link: str) -> bool:
        return self.is_on_arm(link) and self.arm_moves

    def joints_at(self, times_s: Floats) -> Floats:
        joints = self.footage.joints
        assert joints is not None
        return joints.at(np.clip(times_s, joints.times_s[0], joints.times_s[-1]))

    def world_from(self, link: str, times_s: Floats | None = None) -> Floats:
        """At each instant, unless other times are given."""
        assert self.footage.robot is not None
        return world_from_links(self.footage.robot, self.joints_at(self.instants_s if times_s is None else times_s))[
            link
        ]

    def choose_instants(self) -> None:
        """Each pose that the arm stood at, or else frames that are spread over the time that two cameras share."""
        sources = [watch.source for watch in self.watches.values()]
        if self.footage.joints and len(stills_s := stills(self.footage.joints)) >= _LEAST_POSES:
            times_s, self.is_posed = stills_s, True
        elif not any(source.is_filmed for source in sources):
            times_s = np.unique(np.concatenate([each.times_s for each in sources if each.times_s is not None]))
        else:
            starts_s, ends_s = np.sort([source.span_s for source in sources], axis=0).T
            from_s, to_s = starts_s[:2].max(), ends_s[-2:].min()
            listed = [source.times_s for source in sources if source.times_s is not None]
            times_s = max(listed, key=lambda each: each[-1] - each[0]) if listed else np.arange(from_s, to_s, 0.1)
            times_s = times_s[(times_s >= from_s - 1e-6) & (times_s <= to_s + 1e-6)]
        count = min(len(times_s), MAX_INSTANTS)
        self.instants_s = times_s[np.linspace(0, len(times_s) - 1, count).round().astype(int)]


def stills(joints: Series) -> Floats:
    """A time toward the end of each stay at a new pose, when the arm has settled."""
    times_s = np.arange(joints.times_s[0], joints.times_s[-1], 0.05)
    values = joints.at(times_s)[:, :-1]
    is_still = np.abs(np.diff(values, axis=0)).max(axis=1) < _STILL_RAD_S * 0.05
    chosen: list[int] = []
    for still, run in itertools.groupby(range(len(is_still)), key=lambda index: is_still[index]):
        if still and len(stay := list(run)) * 0.05 >= _STILL_S:
            index = max(stay[len(stay) // 2], stay[-1] - 6)
            if not chosen or np.abs(values[index] - values[chosen[-1]]).max() > _ANOTHER_POSE_RAD:
                chosen.append(index)
    return times_s[chosen]
