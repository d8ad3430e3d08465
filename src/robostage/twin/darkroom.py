"""Draws takes' DSLR movies in the background, on whatever processor time the live graph leaves."""

import os
import subprocess
import sys
from pathlib import Path

from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.twin import dslr

_RETRY_S = 30.0
_MAX_WORKERS = 12


class Darkroom:
    def __init__(self) -> None:
        self.pending: list[Take] = []
        self.problem = ""
        self._workers: list[subprocess.Popen[bytes]] = []
        self._retry_s = 0.0

    def add_unfinished(self, store: Store, except_for: str) -> None:
        """Take up what an earlier run left undone."""
        self.pending += [t for t in store.takes() if t.path.name != except_for and not dslr.is_developed(t)]

    def poll(self, now_s: float) -> None:
        statuses = [worker.poll() for worker in self._workers]
        if None in statuses:
            return
        if self._workers:
            self._workers, take = [], self.pending.pop(0)
            try:
                if any(statuses):
                    raise RefusedError("a worker failed")
                dslr.mark_developed(take)
                self.problem = ""
            except (RefusedError, OSError) as error:
                if take.path.exists():
                    self.problem, self._retry_s = (
                        f"can't draw the movies of {take.path.name}: {error}",
                        now_s + _RETRY_S,
                    )
                    self.pending.append(take)
        if self.pending and now_s >= self._retry_s:
            count = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
            command = [sys.executable, "-m", __name__, str(self.pending[0].path)]
            self._workers = [children.spawn([*command, str(share), str(count)]) for share in range(count)]

    def close(self) -> None:
        children.stop(self._workers, grace_s=1.0)


if __name__ == "__main__":
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    try:
        dslr.develop(Take(Path(sys.argv[1])), int(sys.argv[2]), int(sys.argv[3]))
    except (RefusedError, OSError) as failure:
        sys.exit(f"can't draw the movies of {sys.argv[1]}: {failure}")
