"""The rig's DSLRs. They roll while the recorder has a take open, and show a live view to whoever subscribes."""

import time
from pathlib import Path
from typing import Protocol

from robostage.dslrs.report import Report
from robostage.jobs import priority
from robostage.messages import topics
from robostage.messages.health import Health, health_of
from robostage.nodes.base import RigNode
from robostage.takes.store import Store
from robostage.takes.take import Take

_RECORDER_LOST_S = 3.0


class Dslrs(Protocol):
    def follow(self, store: Store, take: Take | None, offset_ns: int) -> None:
        """`offset_ns` leads from monotonic time to the take's."""

    def report(self) -> Report: ...

    def wind_down(self) -> bool: ...


class DslrArrayNode(RigNode):
    name = "dslr_array"
    status_topic = topics.DSLR_STATUS
    carries_images = True
    schedule = priority.run_last

    def __init__(self) -> None:
        super().__init__()
        self._dslrs: Dslrs | None = None
        if self.lab.rig.canons:
            from robostage.nodes.canon_dslrs import CanonDslrs

            self._dslrs = CanonDslrs(self)
        elif self.lab.rig.dslrs:
            from robostage.nodes.twin_dslrs import TwinDslrs

            self._dslrs = TwinDslrs(self)
        self._recorder, self._recorder_s = Health(""), 0.0
        self._awaited = "", "", False
        self.subscribe(topics.RECORDER_STATUS, lambda message: self._on_recorder(health_of(message)))
        self.every(0.025, self._follow)

    def _on_recorder(self, recorder: Health) -> None:
        self._recorder, self._recorder_s = recorder, time.monotonic()
        self._follow()

    def _follow(self) -> None:
        recorder = self._recorder
        take = Take(Path(recorder["path"])) if recorder["path"] else None
        # A recorder that has only stalled will carry on, and so must the cameras.
        lost = time.monotonic() - self._recorder_s > _RECORDER_LOST_S and not (take and take.has_a_recorder())
        if self._dslrs and recorder["store"]:  # until the recorder has spoken, cameras that are rolling roll on
            take = None if lost or (self.ending and self.ending_for(1.0)) else take
            self._dslrs.follow(Store(Path(recorder["store"])), take, int(recorder["offset_ns"] or 0))
            report = self._dslrs.report()
            if self._awaited != (awaited := (report.open, report.rolling, not report.waiting)):
                self._awaited = awaited
                self.report()  # at once, since the operator is waiting

    def health(self) -> Health:
        return self._dslrs.report().health() if self._dslrs else Health("no DSLRs")

    def wind_down(self) -> bool:
        return self._dslrs is None or (not self._dslrs.report().open and self._dslrs.wind_down())


NODE = DslrArrayNode
