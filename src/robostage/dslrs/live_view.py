"""Fetches one Canon's live view, for as long as someone wants it."""

import threading
import time
from collections.abc import Callable

from robostage.dslrs.array import Array
from robostage.dslrs.client import HostClient, HostError

_LEAST_PERIOD_S = 1 / 30
_RETRY_S = 0.3


class LiveView:
    def __init__(self, array: Array, serial: str, on_jpeg: Callable[[float, bytes], object]) -> None:
        """A preview has no timestamp, so `on_jpeg` is given the monotonic time at which it was asked for."""
        self._array, self._serial, self._on_jpeg = array, serial, on_jpeg
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def _run(self) -> None:
        client: HostClient | None = None
        while not self.closing.is_set():
            asked_s, period_s = time.monotonic(), _RETRY_S
            if host := self._array.last_hosts.get(self._serial):
                client = client if client and client.name == host else self._array.links[host].client()
                try:
                    jpeg = client.ask("GET", f"/cameras/{self._serial}/preview")
                except HostError:
                    pass  # the array's own status says why
                else:
                    period_s = _LEAST_PERIOD_S
                    if not self.closing.is_set():
                        self._on_jpeg(asked_s, jpeg)
            self.closing.wait(asked_s + period_s - time.monotonic())
        if client:
            client.close()
