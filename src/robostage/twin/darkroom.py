"""Draws takes' DSLR movies in the background, on whatever processor time the live graph leaves."""

import contextlib
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from robostage.errors import RefusedError
from robostage.jobs import children, threads, workers
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.twin import dslr

_RETRY_S = 60.0
_MAX_WORKERS = 12


class Darkroom:
    """This run's takes come before an earlier run's, and one that fails holds up no other."""

    def __init__(self) -> None:
        self._new: list[Take] = []
        self._old: list[Take] = []
        self._failed: dict[Path, float] = {}
        self._drawing: Take | None = None
        self._workers: list[subprocess.Popen[bytes]] = []

    @property
    def pending(self) -> list[str]:
        """Ids, in the order that they will be drawn."""
        return [take.path.name for take in (self._drawing, *self._new, *self._old) if take]

    @property
    def failed(self) -> list[str]:
        return [path.name for path in self._failed]

    def add(self, take: Take) -> None:
        self._new.append(take)

    def add_unfinished(self, store: Store, except_for: str) -> None:
        """Take up what an earlier run left undone."""
        self._old += [take for take in store.takes() if take.path.name != except_for and take.lacks_twin_movies()]

    def poll(self, now_s: float) -> None:
        if None in [worker.poll() for worker in self._workers]:
            return
        if take := self._drawing:
            self._failed.pop(take.path, None)
            if not self._succeeded(take) and take.path.exists():
                self._failed[take.path] = now_s
        again = [Take(path) for path, failed_s in self._failed.items() if now_s - failed_s > _RETRY_S]
        self._drawing, self._workers = (
            next((queue.pop(0) for queue in (self._new, self._old, again) if queue), None),
            [],
        )
        if self._drawing:
            count = min(threads.cores(), _MAX_WORKERS)
            command = [sys.executable, "-m", __name__, str(self._drawing.path)]
            self._workers = [children.spawn([*command, str(share), str(count)]) for share in range(count)]

    def _succeeded(self, take: Take) -> bool:
        with contextlib.suppress(OSError):
            if not any(worker.returncode for worker in self._workers):
                dslr.mark_developed(take)
                return True
        return False

    def close(self) -> None:
        children.stop(self._workers, grace_s=1.0)


def develop_now(take: Take) -> None:
    """On every core, where no graph is running."""
    count = min(threads.cores(), _MAX_WORKERS)
    for _, result in workers.each(partial(dslr.develop, take, shares=count), range(count)):
        if isinstance(result, RefusedError):
            raise RefusedError(f"can't draw the movies of {take.path}: {result}")
    dslr.mark_developed(take)


if __name__ == "__main__":
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    try:
        dslr.develop(Take(Path(sys.argv[1])), int(sys.argv[2]), int(sys.argv[3]))
    except (RefusedError, OSError) as failure:
        sys.exit(f"can't draw the movies of {sys.argv[1]}: {failure}")
