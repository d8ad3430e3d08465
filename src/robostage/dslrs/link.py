"""Keeps one host's status mirrored here, and the PC's wish mirrored there."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from robostage.camera_host.protocol import HostStatus, Wish
from robostage.dslrs.client import HostClient, HostError
from robostage.rig.hosts import Host
from robostage.takes.rolls import Roll, RollId

_WAIT_S = 1.0
_RETRY_S = 0.3


class Mirror(NamedTuple):
    status: HostStatus
    rolls: dict[RollId, Roll]


class HostLink:
    def __init__(self, host: Host, token: str, owner: str, on_change: Callable[[], object]) -> None:
        self.host, self._token, self._owner, self._on_change = host, token, owner, on_change
        self.mirror: Mirror | None = None
        """None while the host is down."""
        self._down = self._refusal = ""
        self._wish: Wish | None = None
        self._delivered: tuple[Wish, str] | None = None
        self._wake, self._closing = threading.Event(), threading.Event()
        for job in self._watch, self._command:
            threading.Thread(target=job, args=[self.client()], daemon=True).start()

    def client(self, **options: float) -> HostClient:
        return HostClient(self.host, self._token, **options)

    @property
    def problem(self) -> str:
        return self._down or self._refusal

    @property
    def tried(self) -> bool:
        return bool(self.mirror or self._down)

    @property
    def up_to_date(self) -> bool:
        """Whether the host has the latest wish."""
        mirror = self.mirror
        return mirror is not None and self._delivered == (self._wish, mirror.status.boot)

    def wish(self, wish: Wish) -> None:
        if wish != self._wish:
            self._wish = wish
            self._wake.set()

    def _watch(self, client: HostClient) -> None:
        while not self._closing.is_set():
            last = self.mirror
            try:
                status = client.status(self._owner, last and last.status, _WAIT_S)
            except HostError as error:
                self.mirror, self._down = None, str(error)
                self._on_change()
                self._closing.wait(_RETRY_S)
                continue
            same_boot = last is not None and last.status.boot == status.boot
            rolls = last.rolls if last and same_boot else {}
            if status.rolls:
                rolls = _without_old_ends(rolls | {roll.id: roll for roll in status.rolls})
            self.mirror, self._down = Mirror(status, rolls), ""
            if not same_boot:
                self._wake.set()
            if not (last and same_boot and last.status.version == status.version):
                self._on_change()
        client.close()

    def _command(self, client: HostClient) -> None:
        while not self._closing.is_set():
            self._wake.clear()
            wish, mirror = self._wish, self.mirror
            if wish and mirror and not self.up_to_date:
                stamp = {"owner": self._owner, "boot": mirror.status.boot, "seen_s": mirror.status.now_s}
                try:
                    client.ask("PUT", "/wish", wish.model_copy(update=stamp))
                    self._delivered, self._refusal = (wish, mirror.status.boot), ""
                except HostError as error:
                    self._refusal = str(error) if error.status else ""
            self._wake.wait(_RETRY_S if self.mirror and not self.up_to_date else None)
        client.close()

    def close(self) -> None:
        self._closing.set()
        self._wake.set()


def _without_old_ends(rolls: dict[RollId, Roll], most: int = 500) -> dict[RollId, Roll]:
    gone = [roll_id for roll_id, roll in rolls.items() if roll.gone]
    for roll_id in gone[:-most]:
        del rolls[roll_id]
    return rolls
