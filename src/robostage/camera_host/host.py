"""A host's cameras, spool and floodlight, behind the few calls of its HTTP API."""

import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from robostage.camera_host.board import Board
from robostage.camera_host.keeper import Keeper
from robostage.camera_host.protocol import Edges, HostStatus, Pattern, Wish
from robostage.camera_host.spool import Spool
from robostage.devices.canon import Canon
from robostage.devices.canon_process import CanonProcess
from robostage.devices.floodlight import Floodlight
from robostage.errors import RefusedError
from robostage.takes.rolls import Movie, RollId

_SCAN_S = 1.0
_PREVIEW_S = 2.0
_NO_LIGHT = "it has no floodlight. Start it with --light"


class Host:
    def __init__(self, spool: Path, ptpip: Sequence[str], relay: str | None) -> None:
        """`ptpip` has ADDRESS:PORT of cameras on the network. Without any, it looks on USB."""
        self.board = Board()
        self.spool = Spool(spool, self.board)
        self._light = Floodlight(relay) if relay else None
        self._keepers: dict[str, Keeper] = {}
        self._closing, self._wishing = threading.Event(), threading.Lock()
        self._keep({f"ptpip:{where}:{where.rpartition(':')[2]}": "PTP/IP Camera" for where in ptpip})
        if not ptpip:
            threading.Thread(target=self._scan, daemon=True).start()

    def _scan(self) -> None:
        scanner = CanonProcess()
        while not self._closing.is_set():
            scanner = scanner if scanner.alive else CanonProcess()
            try:
                self._keep(scanner.call(Canon.detect))
            except RefusedError as error:
                print(f"can't list the USB cameras: {error}", file=sys.stderr)
            self._closing.wait(_SCAN_S)

    def _keep(self, models_by_port: dict[str, str]) -> None:
        for port, keeper in self._keepers.items():
            if port not in models_by_port:
                keeper.closing.set()
                keeper.wake.set()
        keepers = {port: keeper for port, keeper in self._keepers.items() if keeper.thread.is_alive()}
        new = {port: model for port, model in models_by_port.items() if port not in keepers}
        self._keepers = keepers | {port: Keeper(port, model, self.board, self.spool) for port, model in new.items()}

    def status(self, owner: str, boot: str, after: int, wait_s: float) -> HostStatus:
        self.board.hear(owner)
        version, cameras, rolls = self.board.changes(boot, after, wait_s)
        return HostStatus(
            boot=self.board.boot,
            version=version,
            now_s=time.monotonic(),
            cameras=cameras,
            rolls=rolls,
            spool_free_bytes=self.spool.free_bytes,
            light_problem=self._light.problem if self._light else _NO_LIGHT,
        )

    def follow(self, wish: Wish) -> None:
        with self._wishing:
            self.board.admit(wish)
            for roll in wish.adopt:  # before any camera can arm
                self.spool.adopt(roll)
            self.board.wish = wish
            for keeper in self._keepers.values():
                keeper.wake.set()
            for roll in wish.release:
                self.spool.drop(roll, cleared=False)

    def spooled(self, roll_id: RollId, index: int) -> Movie | None:
        roll = self.board.roll(roll_id)
        movie = roll.movies[index] if roll and not roll.gone and index < len(roll.movies) else None
        return movie if movie and movie.checksum else None

    def preview(self, serial: str) -> bytes | None:
        for keeper in self._keepers.values():
            if keeper.status.serial == serial and keeper.status.present:
                future = keeper.preview()
                try:
                    return future.result(_PREVIEW_S)
                except TimeoutError:
                    future.cancel()
        return None

    def flash(self, pattern: Pattern) -> Edges:
        if self._light is None or not self.board.is_fresh(pattern.boot, pattern.seen_s):
            raise RefusedError("the request came too late" if self._light else _NO_LIGHT)
        start_s, edges = time.monotonic(), []
        self._light.play(pattern.pattern_s, lambda time_s, on: edges.append((time_s - start_s, on)))
        return Edges(edges=tuple(edges))

    def close(self) -> None:
        self._closing.set()
        if self._light:
            self._light.close()
        self._keep({})
        deadline_s = time.monotonic() + 2
        for keeper in self._keepers.values():
            keeper.thread.join(deadline_s - time.monotonic())
