"""What a host knows, shared between its threads: the PC's wish, and the state of its cameras and rolls."""

import secrets
import threading
import time

from robostage.camera_host.protocol import FRESH_S, CameraStatus, Wish
from robostage.errors import RefusedError
from robostage.takes.rolls import Roll, RollId

ORPHANED_S = 120.0
"""Cameras roll on for this long without the PC. That outlasts a pulled cable, and bounds what a crash can cost."""
_OWNED_S = 3.0
_CALM_S = 0.6
_MAX_GONE = 2000


class Board:
    def __init__(self) -> None:
        self.boot = secrets.token_hex(8)
        self.wish: Wish | None = None
        self._heard_s = self._urgent_s = time.monotonic()
        self._changed = threading.Condition()
        self._version = 0
        self._cameras: dict[str, CameraStatus] = {}
        self._rolls: dict[RollId, Roll] = {}
        self._versions: dict[RollId, int] = {}
        self._gone: dict[RollId, Roll] = {}
        """Kept for a while, so that the PC hears how each ended."""

    def is_fresh(self, boot: str, seen_s: float) -> bool:
        return boot == self.boot and time.monotonic() - seen_s < FRESH_S

    def admit(self, wish: Wish) -> None:
        if self.wish and self.wish.owner != wish.owner and time.monotonic() - self._heard_s < _OWNED_S:
            raise RefusedError(f"it is in use by {self.wish.owner}")
        if not self.is_fresh(wish.boot, wish.seen_s):
            raise RefusedError("the wish came too late")
        self._heard_s = time.monotonic()

    def hear(self, owner: str) -> None:
        if self.wish and self.wish.owner == owner:
            self._heard_s = time.monotonic()

    def may_roll(self, key: str) -> bool:
        """A host that has just started lets its cameras roll on until it is told otherwise."""
        return (self.wish is None or self.wish.key == key) and not self.orphaned

    @property
    def orphaned(self) -> bool:
        return time.monotonic() - self._heard_s > ORPHANED_S

    @property
    def calm(self) -> bool:
        """Whether no camera has just been starting or stopping. The operator waits for that, and not for copying."""
        return time.monotonic() - self._urgent_s > _CALM_S

    def post_camera(self, port: str, status: CameraStatus | None) -> None:
        if status and status.state in ("armed", "finishing") and not status.problem:
            self._urgent_s = time.monotonic()
        with self._changed:
            if status != self._cameras.get(port):
                self._cameras = {p: s for p, s in (self._cameras | {port: status}).items() if s is not None}
                self._version += 1
                self._changed.notify_all()

    def post_roll(self, roll: Roll, urgent: bool = True) -> None:
        """What is not urgent goes out with the next change, or the next poll."""
        with self._changed:
            (self._rolls if roll.gone else self._gone).pop(roll.id, None)
            (self._gone if roll.gone else self._rolls)[roll.id] = roll
            if len(self._gone) > _MAX_GONE:
                del self._versions[self._gone.pop(next(iter(self._gone))).id]
            self._version += 1
            self._versions[roll.id] = self._version
            if urgent:
                self._changed.notify_all()

    def roll(self, roll_id: RollId) -> Roll | None:
        return self._rolls.get(roll_id) or self._gone.get(roll_id)

    def rolls_of(self, serial: str) -> list[Roll]:
        """Those that are not gone, in the order that they came."""
        with self._changed:
            return [roll for roll in self._rolls.values() if roll.serial == serial]

    def changes(self, boot: str, after: int, wait_s: float) -> tuple[int, tuple[CameraStatus, ...], tuple[Roll, ...]]:
        after = after if boot == self.boot else -1
        with self._changed:
            self._changed.wait_for(lambda: self._version > after, wait_s)
            rolls = (*self._rolls.values(), *self._gone.values())
            return self._version, tuple(self._cameras.values()), tuple(r for r in rolls if self._versions[r.id] > after)
