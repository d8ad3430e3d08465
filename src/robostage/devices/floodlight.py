"""A floodlight on this machine, played through its timer process."""

import contextlib
import json
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from robostage.errors import RefusedError
from robostage.rig import pulses

OnEdge = Callable[[float, bool], object]
"""Given the monotonic time at which the relay was told to switch, and whether to on."""
_RETRY_S = 1.0


class Light(Protocol):
    @property
    def problem(self) -> str: ...

    def play(self, pattern_s: Sequence[float], on_edge: OnEdge) -> None: ...

    def close(self) -> None: ...


class Floodlight:
    def __init__(self, relay: str) -> None:
        self._relay = relay
        self._timer: subprocess.Popen[str] | None = None
        self._busy, self._closed = threading.Lock(), threading.Event()
        self.problem = ""
        self._revive()
        threading.Thread(target=self._keep_a_timer, daemon=True).start()

    def play(self, pattern_s: Sequence[float], on_edge: OnEdge) -> None:
        """Returns once the light is off again."""
        try:
            pulses.check_pattern(pattern_s)
        except ValueError as error:
            raise RefusedError(str(error)) from error
        if not self._busy.acquire(timeout=0.2):
            raise RefusedError(self.problem or "the light is already flashing")
        try:
            self._revive()
            if self.problem:
                raise RefusedError(self.problem)
            assert self._timer is not None
            with contextlib.suppress(BrokenPipeError):
                print(json.dumps(list(pattern_s)), file=self._timer.stdin, flush=True)
            while edge := self._hear():
                on_edge(*edge)
        finally:
            self._revive()  # a timer that was killed may have left the light on
            self._busy.release()

    def _hear(self) -> list[Any]:
        assert self._timer is not None
        assert self._timer.stdout is not None
        words: list[Any] = json.loads(self._timer.stdout.readline() or '["the floodlight\'s timer has ended"]')
        if len(words) == 1:
            self._timer.communicate()
            raise RefusedError(words[0])
        return words

    def _revive(self) -> None:
        if (self._timer is None or self._timer.poll() is not None) and not self._closed.is_set():
            # In a session of its own, it outlasts a kill of its owner's whole group.
            command = [sys.executable, "-m", "robostage.devices.light_timer", self._relay]
            self._timer = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
            )
            try:
                self._hear()
                self.problem = ""
            except RefusedError as error:
                self.problem = str(error)

    def _keep_a_timer(self) -> None:
        while not self._closed.wait(_RETRY_S):
            with self._busy:
                self._revive()

    def close(self) -> None:
        self._closed.set()
        # Again, since Python misses a signal that comes just as it starts to wait for input.
        while (timer := self._timer) and timer.poll() is None:
            timer.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                timer.wait(0.2)
