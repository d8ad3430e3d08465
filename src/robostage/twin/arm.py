"""The twin's arm, driven directly."""

import time
from collections import deque

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.twin.world import World


class TwinArm:
    max_jump_rad = 0.35  # generous, since on a busy machine it is the simulation that stalls, and not the commands

    def __init__(self, world: World) -> None:
        self._world, self.problem = world, ""
        self.target = self._reached = world.target
        self._commands: deque[tuple[float, Floats]] = deque()

    def command(self, stamp_s: float, target: Floats) -> None:
        self.target = target
        self._commands.append((time.monotonic(), target))

    def target_at(self, time_s: float) -> Floats:
        """For physics that is catching up: the newest command that had come by then."""
        while self._commands and self._commands[0][0] <= time_s:
            self._reached = self._commands.popleft()[1]
        return self._reached

    def stop(self, reason: str) -> None:
        self.problem = self.problem or reason

    def resume(self) -> None:
        if self.problem:
            self.command(0.0, np.append(self._world.arm_state().position[:-1], self.target[-1]))
        self.problem = ""

    def clear_fault(self) -> None:
        """It has no controller to fault."""

    def close(self) -> None:
        """It holds nothing open."""
