"""Starts and stops one camera's rolls, over one connection, and settles which movies each has."""

import time
from pathlib import PurePosixPath

from robostage.camera_host import attribution
from robostage.camera_host.board import Board
from robostage.camera_host.card import identify
from robostage.camera_host.spool import Spool
from robostage.devices.canon import BusyError, CameraError, Canon, News
from robostage.devices.canon_process import CanonProcess
from robostage.takes.rolls import Movie, Roll, RollId

_CONFIRM_S = 4.0
_ANNOUNCE_S = 8.0
_UNWATCHED_S = 10.0  # for a camera that may still be writing its movie
_QUIET_S = 0.05


class Roller:
    def __init__(self, camera: CanonProcess, serial: str, board: Board, spool: Spool) -> None:
        self._camera, self._serial, self._board, self._spool = camera, serial, board, spool
        self.recording: bool | None = None
        self._watched: RollId | None = None
        """The roll that was armed on this connection. Every movie announced since its start is its own."""
        self._added: list[str] = []
        self._awaiting_movie = self._told_to_stop = False
        self._active_s = time.monotonic()
        """When the camera was last told something, was seen filming, or announced a movie."""

    def hear(self, news: News) -> None:
        if news.recording or news.added:
            self._active_s = time.monotonic()
        self.recording = news.recording
        self._added += news.added
        self._awaiting_movie = bool(news.recording) or (self._awaiting_movie and not news.added)
        if self.recording is None and time.monotonic() - self._active_s > _CONFIRM_S:
            raise CameraError("it ignored a start or a stop. Check its card and its switch")

    def open_roll(self) -> Roll | None:
        """A camera has one. Any other is from before the camera was used elsewhere, and claims nothing."""
        rolls = [roll for roll in self._board.rolls_of(self._serial) if not roll.closed]
        rolls.sort(key=lambda roll: (roll.id == self._watched, self._board.may_roll(roll.key), roll.handovers))
        for roll in rolls[:-1]:
            self._settle(roll, [], "its movie can't be told, since another take has used the camera. It is on the card")
        return rolls[-1] if rolls else None

    def arm(self, key: str) -> None:
        """Put the card's contents on record, so that starting needs no more than one command."""
        roll = Roll(key=key, serial=self._serial, earlier=self._camera.call(Canon.movies))
        if self._spool.replace(None, roll):
            self._watched, self._added = roll.id, []
            self._told_to_stop = self._awaiting_movie = False

    def tend(self, roll: Roll, go: bool) -> str:
        """One step for the open roll. Returns the camera's state."""
        if not roll.told and (self.recording or (roll.id == self._watched and self._added)):
            self._settle(roll, [], "someone else was filming with it")
            return "finishing"
        if self.recording and not roll.started:
            self._spool.replace(roll, roll.but(started=True))
            return "rolling"
        if self._board.may_roll(roll.key):
            if roll.started and self.recording:
                return "rolling"
            if not roll.started and not (roll.told and self._added):
                if go and self.recording is False and not (roll.told and roll.id == self._watched):
                    self._start(roll)
                return "armed"
        elif self.recording is not False:
            self.stop()
        if self.recording is False and time.monotonic() - self._active_s > _QUIET_S:
            self._close(roll)
        return "finishing"

    def _start(self, roll: Roll) -> None:
        told = roll.but(told=True)
        if roll.id != self._watched:
            # It was armed on an earlier connection, so what is new on the card may be anyone's.
            told = told.but(earlier=self._camera.call(Canon.movies))
        # A sync here would spread the cameras' starts. Without one, a power cut only leaves the movie on its card.
        if not self._spool.replace(roll, told, sync=roll.id != self._watched):
            return
        self._watched, self._added, self._told_to_stop = roll.id, [], False
        try:
            self._camera.call(Canon.set_recording, True)
        except BusyError:
            self._spool.replace(told, told.but(told=False), sync=False)
            raise
        self.recording, self._active_s = None, time.monotonic()

    def stop(self) -> None:
        if self.recording:
            self._camera.call(Canon.set_recording, False)
            self._told_to_stop, self.recording, self._active_s = True, None, time.monotonic()

    @property
    def idle(self) -> bool:
        """Whether a recording that is nobody's has ended and been written."""
        return self.recording is False and (not self._awaiting_movie or time.monotonic() - self._active_s > _ANNOUNCE_S)

    def _close(self, roll: Roll) -> None:
        quiet_s = time.monotonic() - self._active_s
        if self._awaiting_movie:
            if quiet_s > _ANNOUNCE_S:
                raise CameraError("it announced no movie, so its card is being listed afresh")
            return
        card, doubt = self._camera.call(Canon.movies), ""
        if roll.id == self._watched:
            paths = [path for path in dict.fromkeys(self._added) if path in card]
            flaw = "" if self._told_to_stop else "it stopped by itself, before the take's end"
            flaw = "it was stopped after two minutes with no word from the main PC" if self._board.orphaned else flaw
        else:
            paths = attribution.new_movies(roll, card)
            if roll.started and not paths and quiet_s < _UNWATCHED_S:
                return
            claimed = {(m.path, m.size) for other in self._board.rolls_of(self._serial) for m in other.movies}
            doubt = attribution.doubt(roll, card, claimed)
            flaw = "its host lost touch with it, so its movie may end early or run on"
        movies = []
        for path in [] if doubt else paths:
            try:
                movies.append(identify(self._camera, path, card[path]))
            except CameraError:  # if the camera has gone, the poll below says so
                flaw = doubt = f"{PurePosixPath(path).name} can't be read, or is over 4 GB. It is left on the card"
        # Those reads fail while the camera still writes, so by now it has announced any further part.
        self.hear(news := self._camera.call(Canon.poll))
        if not news.added and not news.recording:
            self._settle(roll, movies, flaw if movies else doubt or "it left no movie" * roll.started)

    def _settle(self, roll: Roll, movies: list[Movie], problem: str) -> None:
        started = roll.started or bool(movies)
        closed = roll.but(closed=True, started=started, movies=tuple(movies), problem=problem, earlier={})
        # The PC may never have heard of a roll that didn't start, and so would never release it.
        self._spool.replace(roll, closed if started else closed.but(gone=True, cleared=True))
        if roll.id == self._watched:
            self._watched = None
