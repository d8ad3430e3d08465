"""Fetches one Canon's live view, or those of several in turn, for as long as someone wants it."""

import threading
import time
from collections.abc import Callable, Iterator

from robostage.dslrs.array import Array
from robostage.dslrs.client import HostClient, HostError

_RETRY_S = 0.3


class LiveView:
    def __init__(
        self,
        array: Array,
        serials: Iterator[str],
        on_jpeg: Callable[[str, float, bytes], object],
        period_s: float = 1 / 30,
    ) -> None:
        """A preview has no timestamp, so `on_jpeg` is given its serial and the monotonic time of asking."""
        self._array, self._serials, self._on_jpeg, self._period_s = array, serials, on_jpeg, period_s
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def _run(self) -> None:
        clients: dict[str, HostClient] = {}
        while not self.closing.is_set():
            serial, asked_s, period_s = next(self._serials), time.monotonic(), _RETRY_S
            if host := self._array.last_hosts.get(serial):
                clients[host] = clients.get(host) or self._array.links[host].client()
                try:
                    jpeg = clients[host].ask("GET", f"/cameras/{serial}/preview")
                except HostError:
                    pass  # the array's own status says why
                else:
                    period_s = self._period_s
                    if not self.closing.is_set():
                        self._on_jpeg(serial, asked_s, jpeg)
            self.closing.wait(asked_s + period_s - time.monotonic())
        for client in clients.values():
            client.close()
