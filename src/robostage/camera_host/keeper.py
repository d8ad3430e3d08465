"""The thread that looks after the camera on one port. Whatever that camera does, it holds up no other."""

import contextlib
import math
import queue
import re
import threading
import time
from concurrent.futures import Future

from robostage.camera_host.board import Board
from robostage.camera_host.card import Card
from robostage.camera_host.protocol import CameraStatus, Wish
from robostage.camera_host.roller import Roller
from robostage.camera_host.spool import Spool
from robostage.devices.canon import BusyError, CameraError, Canon
from robostage.devices.canon_process import CanonProcess
from robostage.errors import RefusedError
from robostage.jobs import claims
from robostage.takes.rolls import SERIAL

_POLL_S = {"armed": 0.15, "finishing": 0.08}
_IDLE_POLL_S = 0.5
_RETRY_S = 0.5
_BUSY_REPORTED_S, _BUSY_RECONNECTED_S = 3.0, 30.0
_SUPPLIES_S = 10.0
_RECONFIGURE_S = 2.0
_READ_AGAIN_S = {"rolling": 10.0}
_MODE = "output", "eosmovieswitch"
_LOOKED_AT = ["shutterspeed", "aperture", "iso", "whitebalance"]


class Keeper:
    def __init__(self, port: str, model: str, board: Board, spool: Spool) -> None:
        self._port, self._model, self._board, self._spool = port, model, board, spool
        self._card = Card(spool)
        self.status = CameraStatus(port=port)
        self.wake, self.closing = threading.Event(), threading.Event()
        self._previews: queue.SimpleQueue[Future[bytes]] = queue.SimpleQueue()
        self._configured: dict[str, str] | None = None
        self._wrong_settings, self._held_still = "", False
        self._configured_s = self._supplied_s = self._polled_s = self._read_again_s = -math.inf
        board.post_camera(port, self.status)
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def preview(self) -> Future[bytes]:
        self._previews.put(future := Future[bytes]())
        self.wake.set()
        return future

    def _post(self, **changes: object) -> None:
        self.status = self.status.model_copy(update=changes)
        self._board.post_camera(self._port, self.status)

    def _run(self) -> None:
        camera = CanonProcess()
        while not self.closing.is_set():
            camera = camera if camera.alive else CanonProcess()
            try:
                serial = camera.call(Canon.open, self._port, self._model)
                try:
                    self._attend(camera, serial)
                finally:
                    camera.kill()  # which leaves a rolling camera rolling
            except RefusedError as error:
                self._post(state="absent", problem=str(error))
            except OSError as error:
                self._post(state="absent", problem=f"its host's disk fails: {error.strerror}")
            self.closing.wait(_RETRY_S)
        camera.kill()
        self._board.post_camera(self._port, None)

    def _attend(self, camera: CanonProcess, serial: str) -> None:
        if not re.fullmatch(SERIAL, serial):
            raise CameraError(f"it gives {serial!r} for its serial, so its movies couldn't be told from another's")
        if (claim := claims.try_claim(f"canon/{self._board.boot}/{serial}")) is None:
            raise CameraError(f"another camera on this host has its serial, {serial}")
        with claim:
            self._post(serial=serial, state="preparing", problem="")
            self._card.reconnect()
            self._held_still = False
            self._configured, self._wrong_settings, self._polled_s, self._supplied_s = None, "", -math.inf, -math.inf
            roller, free_s = Roller(camera, serial, self._board, self._spool), time.monotonic()
            while not self.closing.is_set():
                self.wake.clear()
                try:
                    rest_s, free_s = self._step(camera, roller), time.monotonic()
                except BusyError as error:
                    if (busy_s := time.monotonic() - free_s) > _BUSY_RECONNECTED_S:
                        raise
                    self._post(problem=str(error) if busy_s > _BUSY_REPORTED_S else "")
                    rest_s = min(0.02 + busy_s / 2, _RETRY_S)
                self.wake.wait(rest_s)
            if roller.recording is False:
                camera.call(Canon.close)

    def _step(self, camera: CanonProcess, roller: Roller) -> float:
        """Returns how long there is nothing to do."""
        wish, serial = self._board.wish or Wish(), self.status.serial
        fresh = self._board.is_fresh(wish.boot, wish.seen_s)
        wanted = fresh and wish.key and serial in wish.arm and self._board.roll((wish.key, serial)) is None
        if wanted or self._until_poll_s() <= 0:
            roller.hear(news := camera.call(Canon.poll))
            self._polled_s = time.monotonic()
            self._configured = None if news.changed & {*(self._configured or ()), *_MODE} else self._configured
        if roll := roller.open_roll():
            state = roller.tend(roll, go=fresh and serial in wish.go)
            self._supplied_s = -math.inf
        elif not roller.idle:
            state = "finishing"
            if wanted:
                roller.stop()  # someone has pressed its button, and that movie stays on the card
            elif roller.recording:
                state = "ready"
        else:
            state = self._prepare(camera, wish.settings.get(serial))
            if wanted and state == "ready" and not self._wrong_settings:
                assert wish.key is not None
                roller.arm(wish.key)
                state = "armed"
        self._post(state=state, problem=self._wrong_settings, offload_problem=self._card.problem)
        if state == "finishing" and roll and roller.open_roll() is None:
            return 0.0
        self._show(camera)
        if self._board.calm and self._offload(camera, wish, may_delete=not roll and roller.idle):
            return 0.0
        return self._until_poll_s()

    def _until_poll_s(self) -> float:
        return self._polled_s + _POLL_S.get(self.status.state, _IDLE_POLL_S) - time.monotonic()

    def _prepare(self, camera: CanonProcess, settings: dict[str, str] | None) -> str:
        now_s = time.monotonic()
        if now_s - self._supplied_s > _SUPPLIES_S:
            free_bytes, battery = camera.call(Canon.supplies)
            read = camera.call(Canon.read_settings, list(settings or _LOOKED_AT))
            self._post(
                card_free_bytes=free_bytes,
                battery=battery,
                settings=read,
                choices=camera.call(Canon.choices, list(read)),
            )
            self._supplied_s = now_s
        if settings is None:
            return "preparing"  # it is in no rig that this host has heard of, so it is left as it is
        if not self._held_still:
            self._post(warning=camera.call(Canon.hold_still))
            self._held_still = True
        if settings != self._configured or (self._wrong_settings and now_s - self._configured_s > _RECONFIGURE_S):
            self._wrong_settings = camera.call(Canon.configure, settings)
            self._configured, self._configured_s = settings, time.monotonic()
            self._post(settings=camera.call(Canon.read_settings, list(settings)))
        return "ready"

    def _show(self, camera: CanonProcess) -> None:
        waiting = [self._previews.get() for _ in range(self._previews.qsize())]
        if waiting := [future for future in waiting if future.set_running_or_notify_cancel()]:
            with contextlib.suppress(BusyError, CameraError):  # they time out, and the next poll finds a lost camera
                jpeg = camera.call(Canon.preview)
                for future in waiting:
                    future.set_result(jpeg)

    def _offload(self, camera: CanonProcess, wish: Wish, may_delete: bool) -> bool:
        """Returns whether there was anything to do."""
        if time.monotonic() < self._read_again_s and self.status.state in _READ_AGAIN_S:
            return False
        serial = self.status.serial
        try:
            released = [
                roll
                for roll in wish.release
                if may_delete and roll.serial == serial and not getattr(self._board.roll(roll.id), "cleared", False)
            ]
            if self._card.clear_one(camera, released):
                self._supplied_s = -math.inf
                return True
            return self._card.copy_a_block(camera, self._board.rolls_of(serial))
        except BusyError:
            # A camera that won't be read just now may still be fit to film.
            self._read_again_s = time.monotonic() + _READ_AGAIN_S.get(self.status.state, 0.0)
            return False
