"""Child processes that never outlive their parent."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO

REFUSED = 1
"""The exit status of a process that explained why it can't run. Starting it again would not help."""
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def end_with_parent(by: int = signal.SIGTERM) -> None:
    """Have the kernel signal this process when its parent dies, even by SIGKILL."""
    _prctl(_PR_SET_PDEATHSIG, by)


def die_within(seconds: float) -> None:
    """Have the kernel end this process, which works even in a deadlock that holds the GIL. Zero calls it off."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def spawn(
    command: Sequence[str], environment: Mapping[str, str] | None = None, output: IO[bytes] | None = None
) -> subprocess.Popen[bytes]:
    """Start a child in its own process group, so that it gets Ctrl-C once, from its parent.

    Call it from the main thread: the kernel ties the child to the thread that started it.
    """
    parent_id = os.getpid()

    def tie() -> None:
        end_with_parent()
        if os.getppid() != parent_id:
            os._exit(0)

    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output or sys.__stderr__,
        stderr=output,
        process_group=0,
        preexec_fn=tie,
    )


def stop(children: Iterable[subprocess.Popen[bytes]], grace_s: float) -> None:
    """Ask them all to end, and kill those that haven't after `grace_s`."""
    children = list(children)
    for child in children:
        child.terminate()
    deadline_s = time.monotonic() + grace_s
    for child in children:
        try:
            child.wait(deadline_s - time.monotonic())
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


@dataclass
class Supervised:
    """A process to keep running."""

    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    respawn: bool = False
    respawn_delay_s: float = 0.0
    respawns_left: int = -1
    """Negative for no limit."""
    process: subprocess.Popen[bytes] | None = None
    ended: bool = False
    _due_s: float = 0.0

    def poll(self, output: IO[bytes] | None = None) -> int | None:
        """Start it when that is due. Returns its exit status, once each time that it exits."""
        if self.process is None:
            if not self.ended and time.monotonic() >= self._due_s:
                self.process = spawn(self.command, self.environment, output)
            return None
        status = self.process.poll()
        if status is not None:
            self.process = None
            self.ended = not self.respawn or self.respawns_left == 0 or status == REFUSED
            self.respawns_left -= 1
            self._due_s = time.monotonic() + self.respawn_delay_s
        return status
