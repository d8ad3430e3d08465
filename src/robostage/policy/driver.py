"""Runs a policy live: inference has a thread of its own, so that wishes keep their rate."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.jobs import priority
from robostage.policy.observations import Observation
from robostage.policy.pilot import Pilot
from robostage.policy.runtime import Policy
from robostage.rig.calibration import Calibrated


class Driver:
    """Times are those of the stamps."""

    def __init__(self, policy: Policy, pilot: Pilot, cameras: Sequence[Calibrated], delay_s: float) -> None:
        self.policy, self.pilot, self._delay_s, self.inference_ms = policy, pilot, delay_s, 0.0
        self._optics, card = policy.optics(cameras), policy.card
        self._worker = ThreadPoolExecutor(1, initializer=priority.run_thread_normally)
        self._coming = deque[Future[tuple[float, float, Floats]]]()
        # A first run at a size is several times slower, so it shouldn't be one that the arm waits for.
        frames = [[np.zeros((*camera.size[::-1], 3), np.uint8)] * card.history for camera in cameras]
        policy.actions(frames, np.zeros((card.history, len(card.joint_names))), self._optics)

    def begin(self, now_s: float, seed: int) -> None:
        self._coming.clear()
        self.policy.reseed(seed)
        self.pilot.forget(now_s)

    def wish(self, now_s: float, commanded: Floats) -> tuple[Floats, Floats] | None:
        """Call it at the policy's rate. It raises what an inference raised."""
        while self._coming and self._coming[0].done() and self._coming[0].result()[0] <= time.monotonic():
            self.pilot.on_chunk(now_s, *self._coming.popleft().result()[1:], commanded)
        if all(each.done() for each in self._coming) and (seen := self.pilot.due(now_s)):
            self._coming.append(self._worker.submit(self._infer, seen))
        return self.pilot.wish(now_s)

    def _infer(self, seen: Observation) -> tuple[float, float, Floats]:
        started_s = time.monotonic()
        targets = self.policy.targets(seen.pixels(), seen.joints, self._optics and self._optics.of(seen.views))
        self.inference_ms = 1000 * (time.monotonic() - started_s)
        return time.monotonic() + self._delay_s, seen.time_s, targets
