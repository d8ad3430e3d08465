"""Checks each take's cameras once its movies are in, on whatever processor time the live graph leaves."""

import os
import subprocess
import sys
import time

from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.nodes.base import Node
from robostage.nodes.peers import Status
from robostage.takes import calibrations
from robostage.takes.take import Take

_DSLRS_SPEAK_S = 1.0


class DriftChecks:
    def __init__(self, node: Node, dslrs: Status) -> None:
        self._node, self._dslrs = node, dslrs
        self._waiting: list[tuple[Take, float]] = []
        self._running: list[tuple[Take, subprocess.Popen[bytes]]] = []
        self.changed: list[str] = []
        """The cameras that the last check named."""
        node.every(0.5, self._tend)

    def add(self, take: Take) -> None:
        self._waiting.append((take, time.monotonic()))

    def _tend(self) -> None:
        if self._running and self._running[0][1].poll() is not None:
            self._tell(self._running.pop()[0])
        owed = self._dslrs["open"] + self._dslrs["pending"]
        ready = [
            each
            for each in self._waiting
            if time.monotonic() - each[1] > _DSLRS_SPEAK_S and each[0].path.name not in owed
        ]
        if ready and not self._running and not self._node.ending:
            self._waiting.remove(ready[0])
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                child = children.spawn(
                    [sys.executable, "-m", "robostage", "calibration", "check", str(ready[0][0].path)], output=nowhere
                )
            os.sched_setscheduler(child.pid, os.SCHED_IDLE, os.sched_param(0))
            self._running.append((ready[0][0], child))

    def _tell(self, take: Take) -> None:
        try:
            drift = calibrations.read_drift(take.path)
        except (RefusedError, OSError):
            drift = None
        if drift is None:
            self._node.log.warning(
                f"the cameras of {take.path} were not checked. `robostage calibration check` says why"
            )
            return
        self.changed = list(drift.changed)
        for finding in drift.findings():
            self._node.log.warning(f"in {take.path.name}, {finding.message}")

    def close(self) -> None:
        children.stop((child for _, child in self._running), grace_s=1.0)
