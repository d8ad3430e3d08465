"""One open page: answers what it asks, and keeps its text up to date."""

import asyncio
import contextlib
import json
import logging
import secrets
import time
from collections.abc import Coroutine
from typing import Any

import pydantic
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from robostage.console.controls import Controls
from robostage.console.live import Live
from robostage.console.painter import Painter
from robostage.console.requests import Ask, Drive, Look, Open, Relabel, Search, read_request
from robostage.console.shelf import Shelf
from robostage.console.stage import world_from_view_of
from robostage.errors import RefusedError
from robostage.messages.motion import Jog

_TICK_S = 0.05
_LATEST_DRIVE_S = 0.35
_MOST_IN_HAND = 32


class Page:
    def __init__(self, socket: ServerConnection, shelf: Shelf, live: Live | None) -> None:
        self._socket, self._shelf, self._live = socket, shelf, live
        self.painter = Painter(live)
        self._name, self._search, self._is_driving = f"page_{secrets.token_hex(4)}", "", False
        self._told: dict[str, Any] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._controls, self._is_dragging, self._opened = Controls(shelf, live), False, ""

    async def run(self, scene_path: str) -> None:
        await self._tell(scene=scene_path, has_graph=self._live is not None)
        loops = [asyncio.create_task(each) for each in (self._listen(), self._tell_status(), self._tell_takes())]
        try:
            done, _ = await asyncio.wait(loops, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._drive(None)
            for task in loops:
                task.cancel()
            self.painter.close()

    async def _tell(self, **parts: Any) -> None:
        await self._socket.send(json.dumps(parts))

    async def _tell_changes(self, **parts: Any) -> None:
        if changes := {key: value for key, value in parts.items() if self._told.get(key) != value}:
            self._told |= changes
            await self._tell(**changes)

    async def _tell_status(self) -> None:
        while True:
            await self._tell_changes(tick_s=time.monotonic(), **(self._live.overview() if self._live else {}))
            for _ in range(3):
                await asyncio.sleep(_TICK_S)
                await self._tell(tick_s=time.monotonic())

    async def _tell_takes(self) -> None:
        asked, due_s = None, 0.0
        while True:
            take, verdict = (self._live.status(name) for name in ("take", "verdict")) if self._live else (None, None)
            news = take and take["state"], verdict and verdict.message, self._controls.relabellings
            question = self._search, take["task"] if take else "", self._opened, news
            if asked != question or time.monotonic() > due_s:
                asked, due_s = question, time.monotonic() + 1
                await self._tell_changes(shelf=await asyncio.to_thread(self._shelf.listing, *question))
            await asyncio.sleep(_TICK_S)

    async def _listen(self) -> None:
        async for text in self._socket:
            try:
                request = read_request(text)
            except pydantic.ValidationError as error:
                first = error.errors()[0]
                await self._tell(refusal=f"{'.'.join(map(str, first['loc'][1:]))}: {first['msg']}")
                continue
            if isinstance(request, Drive):
                self._drive(request)
            elif isinstance(request, Search):
                self._search = request.text
            elif len(self._answering) < _MOST_IN_HAND or request.do == "halt":
                # Each on its own, so that a stop never waits behind a take that is starting.
                self._answering.add(task := asyncio.create_task(self._refusing(request.do, self._answer(request))))
                task.add_done_callback(self._answering.discard)

    async def _refusing(self, verb: str, answer: Coroutine[None, None, None]) -> None:
        with contextlib.suppress(ConnectionClosed):
            try:
                await answer
            except (RefusedError, OSError) as error:
                await self._tell(refusal=str(error), refused=verb)
            except ConnectionClosed:
                raise
            except Exception as error:
                logging.exception("the console could not %s", verb)
                await self._tell(refusal=f"the console could not {verb}: {error!r}", refused=verb)

    async def _answer(self, request: Look | Ask | Relabel | Open) -> None:
        if isinstance(request, Look):
            await self.painter.paint(request, self._socket.send)
        elif isinstance(request, Open):
            self._opened = request.take or ""
            take = await asyncio.to_thread(self._shelf.take, request.take) if request.take else None
            if overview := await self.painter.open(take):
                await self._tell(review=overview)
        else:
            await (self._controls.relabel(request) if isinstance(request, Relabel) else self._controls.ask(request))
            await self._tell(done=request.do)

    def _drive(self, request: Drive | None) -> None:
        """What was held up on its way says nothing of the operator's hands now."""
        jog, stage = Jog(), self.painter.stage
        if request and 0 <= time.monotonic() - request.tick_s < _LATEST_DRIVE_S:
            world_from_view = world_from_view_of(stage)
            shift, turn = (tuple((world_from_view @ axes).tolist()) for axes in (request.shift, request.turn))
            jog = Jog(
                shift, turn, request.grip, request.move, stage.world_from_target if stage and request.dragging else None
            )
        if stage and self._is_dragging and not (request and request.dragging):
            stage.end_drag()
        self._is_dragging = bool(request and request.dragging)
        if self._live and (self._is_driving or not jog.is_idle):
            self._live.graph.jog(self._name, jog)
        self._is_driving = not jog.is_idle
