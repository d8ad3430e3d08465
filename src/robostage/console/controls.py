"""What one page's buttons do to the graph and to takes."""

import asyncio
import time
from typing import get_args

from robostage.console.live import Live
from robostage.console.requests import Ask, HandsVerb, Relabel
from robostage.console.shelf import Shelf
from robostage.errors import RefusedError

SERVICES = {
    **{verb: f"/take/{verb}" for verb in ("start", "stop", "discard", "restore", "label")},
    "halt": "/safety/stop",
    "resume": "/safety/resume",
    "clear": "/arm/clear_fault",
    "reset": "/twin/reset",
    "grasp": "/grasp/execute",
    "release": "/grasp/release",
    "wipe": "/wipe/start",
    **{verb: f"/hands/{verb}" for verb in get_args(HandsVerb)},
}
_LATEST_RESUME_S = 2.0


class Controls:
    def __init__(self, shelf: Shelf, live: Live | None) -> None:
        self._shelf, self._live = shelf, live
        self._stopping: set[str] = set()
        self._labelling = asyncio.Lock()
        self.relabellings = 0

    async def ask(self, request: Ask) -> None:
        if (live := self._live) is None:
            raise RefusedError("no graph is running. `robostage launch capture` starts one")
        if (
            request.do in ("resume", "grasp", "release", "wipe")
            and not 0 <= time.monotonic() - request.tick_s < _LATEST_RESUME_S
        ):
            raise RefusedError(f"that {request.do} was held up on its way, so the arm stays as it is. Ask again")
        if request.do == "reset" and live.status("take")["state"] not in ("", "idle"):
            raise RefusedError("the objects can't be placed anew in the middle of a take")
        if request.do == "texts":
            await live.graph.set_texts(**request.texts)
        elif request.do == "point":
            live.graph.point(request.camera, *request.at)
        elif request.do == "stop":
            await self._stop(live, live.status("take")["id"])
        else:
            await live.graph.call(SERVICES[request.do])

    async def relabel(self, request: Relabel) -> None:
        """By the take's id, so that it reaches the take that was on the screen, whatever has happened since."""
        live, changes = self._live, request.model_dump(include={"label", "discarded"}, exclude_none=True)
        async with self._labelling:  # in the order of the keys
            if live is None or (self._shelf.path and self._shelf.path.is_dir()):
                await asyncio.to_thread(self._shelf.relabel, request.take, **changes)
            else:
                await _relabel_from_afar(live, request)
        self.relabellings += 1
        if live and request.discarded is not False:
            await self._stop(live, request.take)

    async def _stop(self, live: Live, take_id: str) -> None:
        """Once, however many keys ask for it."""
        take = live.status("take")
        if (take["id"], take["state"]) == (take_id, "recording") and take_id not in self._stopping:
            self._stopping.add(take_id)
            try:
                await live.graph.call(SERVICES["stop"])
            finally:
                self._stopping.remove(take_id)


async def _relabel_from_afar(live: Live, request: Relabel) -> None:
    """Where the folder is on another machine, only the director can do it, and only to its latest take."""
    if not live.status("take")["path"].endswith(f"/{request.take}"):
        raise RefusedError(f"this machine can't see the folder of {request.take}")
    if request.label is not None:
        await live.graph.set_texts(label=request.label)
    await live.graph.call(
        SERVICES["label" if request.label is not None else "discard" if request.discarded else "restore"]
    )
