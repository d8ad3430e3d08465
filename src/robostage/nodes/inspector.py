"""Judges each take: its bag as it is written, and the rest once its movies are in."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from robostage.dataset import processing
from robostage.dataset.index import Indexer
from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.messages import topics
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Status
from robostage.takes.calibrations import read_drift
from robostage.takes.take import Take

_SLICE_S = 0.08
_DSLRS_SPEAK_S = 1.0
_MOST_FINDINGS = 20


class InspectorNode(RigNode):
    name = "inspector"
    status_topic = topics.VERDICT

    def __init__(self) -> None:
        super().__init__()
        self._open: tuple[Take, Indexer] | None = None
        self._waiting: list[tuple[Take, float]] = []
        self._running: list[tuple[Take, subprocess.Popen[bytes]]] = []
        self._verdict, self._displaced = Health("no take yet"), dict[str, bool]()
        self._recorder, self._dslrs = (
            Status(self, topics.RECORDER_STATUS, self._follow),
            Status(self, topics.DSLR_STATUS),
        )
        self.every(0.2, self._follow)
        self.every(0.5, self._tend)

    def _follow(self) -> None:
        path = Path(self._recorder["path"]) if self._recorder["path"] else None
        try:
            if self._open and self._open[0].path != path:
                (take, indexer), self._open = self._open, None
                self._waiting.append((take, time.monotonic()))
                if take.record().status != "recording":
                    processing.judge_bag(take, indexer)
                    self._tell(take)
            if path and not self._open:
                self._open = Take(path), Indexer(Take(path), Take(path).record())
            until_s = time.monotonic() + _SLICE_S
            while self._open and time.monotonic() < until_s and self._open[1].advance():
                pass
        except (RefusedError, OSError) as error:
            self.log.warning(f"can't judge the take yet: {error}", throttle_duration_sec=30)

    def _tend(self) -> None:
        """One take at a time, on whatever processor time the live graph leaves."""
        if self._running and self._running[0][1].poll() is not None:
            take, child = self._running.pop()
            if child.returncode:
                self.log.warning(f"{take.path} was not judged in full. `robostage process` says why")
            self._tell(take)
        owed = self._dslrs["open"] + self._dslrs["pending"]
        ready = [
            (take, s)
            for take, s in self._waiting
            if time.monotonic() - s > _DSLRS_SPEAK_S and take.path.name not in owed
        ]
        if ready and not self._running and not self.ending:
            self._waiting.remove(ready[0])
            with Path(os.devnull).open("wb") as nowhere:
                child = children.spawn(
                    [sys.executable, "-m", "robostage", "process", str(ready[0][0].path)], output=nowhere
                )
            os.sched_setscheduler(child.pid, os.SCHED_IDLE, os.sched_param(0))
            self._running.append((ready[0][0], child))

    def _tell(self, take: Take) -> None:
        try:
            summary = take.summary()
        except (RefusedError, OSError):
            return  # it has been moved or deleted
        faults = [each for each in summary["findings"] if each["severity"] != "note"]
        moved = [each["camera"] for each in faults if each["kind"].startswith("camera_") and each["camera"]]
        checked = drift.cameras if (drift := read_drift(take.path)) else {}
        self._displaced |= {name: each.is_displaced for name, each in checked.items() if each.state != "unchecked"}
        said = f"{summary['id']} is {summary['verdict'] or 'unjudged'}{' so far' * (not summary['verdict_complete'])}"
        values = {
            "id": summary["id"],
            "verdict": summary["verdict"] or "",
            "complete": str(summary["verdict_complete"]).lower(),
            "findings": json.dumps(faults[:_MOST_FINDINGS]),
            "moved_cameras": " ".join(moved),
            "displaced_cameras": " ".join(name for name, is_displaced in self._displaced.items() if is_displaced),
        }
        message = "; ".join([said, *(each["message"] for each in faults[:3])])
        self.log.info(message)
        self._verdict = Health(message, Level.WARN if faults else Level.OK, values)
        self.report()

    def health(self) -> Health:
        return self._verdict

    def wind_down(self) -> bool:
        children.stop((child for _, child in self._running), grace_s=1.0)
        return True


NODE = InspectorNode
