"""The main PC's side of the Canons with no ROS around it, as a process that can be killed at any instant.

It rolls for the take that a file names, and writes its report to another.
"""

import dataclasses
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from robostage.dslrs.array import Array
from robostage.dslrs.report import Report
from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.rig.loader import Lab, load_lab
from robostage.takes.recording import Recording
from robostage.takes.store import Store
from robostage.takes.take import Take


class MainPc:
    def __init__(self, lab: Lab, store: Store) -> None:
        self._lab, self.store = lab, store
        store.path.mkdir(exist_ok=True)
        self._wanted, self._report = store.path / ".wanted", store.path / ".report"
        self._recording: Recording | None = None
        _put(self._wanted, "")
        self.boot()

    def boot(self) -> None:
        self._process = children.spawn([sys.executable, __file__, str(self._lab.path), str(self.store.path)])

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._report.unlink(missing_ok=True)

    close = kill

    @property
    def report(self) -> Report:
        return Report(**json.loads(self._report.read_text())) if self._report.exists() else Report()

    def wait(self, condition: Callable[[Report], object], timeout_s: float = 30.0) -> Report:
        deadline_s = time.monotonic() + timeout_s
        while not condition(report := self.report):
            if time.monotonic() > deadline_s:
                raise RefusedError(f"the DSLRs never got there: {report}")
            time.sleep(0.02)
        return report

    def open_take(self) -> Take:
        self._recording = Recording(self.store, self._lab)
        _put(self._wanted, str(self._recording.take.path))
        return self._recording.take

    def start(self) -> Take:
        self.wait(lambda report: not report.waiting)
        take = self.open_take()
        self.wait(lambda report: report.rolling == take.path.name)
        return take

    def stop(self) -> None:
        assert self._recording is not None
        self._recording.close()
        _put(self._wanted, "")
        if self._process.poll() is None:
            self.wait(lambda report: not report.open and report != Report())


def _put(path: Path, text: str) -> None:
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def _serve(lab: Lab, store: Store) -> None:
    def wanted() -> Take | None:
        return Take(Path(path)) if (path := (store.path / ".wanted").read_text()) else None

    array, written = Array(lab, store, wanted()), None
    while array.thread.is_alive():
        array.follow(wanted())
        if (report := array.report) != written:
            _put(store.path / ".report", json.dumps(dataclasses.asdict(written := report)))
        time.sleep(0.01)
    os._exit(1)


if __name__ == "__main__":
    _serve(load_lab(sys.argv[1]), Store(Path(sys.argv[2])))
