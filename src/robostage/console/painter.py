"""Makes one page's pictures, and its 3D view, in a thread that gives way to the graph."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from robostage.console import tiles
from robostage.console.live import Heard, Live
from robostage.console.requests import Look
from robostage.console.review import Review
from robostage.console.snapshot import Snapshot
from robostage.console.stage import Stage
from robostage.jobs import priority
from robostage.takes.take import Take

_LIVE_PERIOD_S, _CLOUD_PERIOD_S = 1 / 15, 0.3
_SPARING_SLOWER = 4
_TILES_AT_ONCE = 12
_WATCHING_S = 2.0


class Painter:
    def __init__(self, live: Live | None) -> None:
        self._live, self._thread = live, ThreadPoolExecutor(1, initializer=priority.run_thread_last)
        self.stage: Stage | None = None
        self._review: tuple[str, Review] | None = None
        self._sent: dict[str, Heard] = {}
        self._look = Look(do="look")
        self._looked_s = self._cloud_s = -math.inf
        self._shows_splats = self._is_following = False

    @property
    def watching(self) -> Look | None:
        """What it wants of the live graph. A page that is hidden, stalled or reviewing wants nothing."""
        return self._look if self._look.take is None and time.monotonic() - self._looked_s < _WATCHING_S else None

    def _run[T](self, job: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, job, *arguments)

    def close(self) -> None:
        self.stage = None
        self._thread.submit(self._open, None)
        self._thread.shutdown(wait=False)

    async def open(self, take: Take | None) -> dict[str, Any] | None:
        return await self._run(self._open, take)

    def _open(self, take: Take | None) -> dict[str, Any] | None:
        if self._review:
            self._review[1].close()
        self._review = None
        if take is None:
            return None
        review = Review(take, lambda: self._live is None or self._live.status("take")["state"] in ("", "idle"))
        self._review = (overview := review.overview())["id"], review
        return overview

    async def paint(self, look: Look, send: Callable[[bytes], Awaitable[None]]) -> None:
        """Each look gets one answer, after the arm has been placed and before the slower cloud."""
        if look.take is None:
            await asyncio.sleep(self._looked_s + _LIVE_PERIOD_S * _slower(look) - time.monotonic())
        if (look.take, look.chosen) != (self._look.take, self._look.chosen):
            self._sent = {}
        self._look, self._looked_s = look, time.monotonic()
        await send(await self._run(self._pictures, look))
        if self._look is look and self.stage:
            await self._run(self._draw_cloud, look)

    def _reviewed(self, look: Look) -> Review | None:
        return (
            self._review[1]
            if self._review and self._review[0] == look.take and look.row < len(self._review[1])
            else None
        )

    def _pictures(self, look: Look) -> bytes:
        live, review, snapshot, jpegs = self._live if look.take is None else None, self._reviewed(look), Snapshot(), {}
        if review:
            snapshot, jpegs = review.snapshot_at(look.row), review.tiles_at(look.row, look.chosen)
        elif live:
            snapshot, jpegs = live.snapshot(), self._new_tiles(live, look.chosen)
        if stage := self.stage:
            self._shows_splats = self._draw_splats(look)
            snapshot = Snapshot() if self._shows_splats else snapshot
            stage.show(snapshot, look.chosen, may_drag=bool(live and live.graph.takes_jogs))
        is_prepared = bool(review and review.is_prepared)
        return tiles.bundle(jpegs, take=look.take, row=look.row, in_3d=stage is not None, prepared=is_prepared)

    def _draw_splats(self, look: Look) -> bool:
        stage, review, rgb = self.stage, self._reviewed(look), None
        if stage and look.splats and review and review.cinema:
            rgb = review.cinema.picture(float(review.times_s[look.row]), *stage.eye())
        if stage:
            stage.show_backdrop(rgb)
        return rgb is not None

    async def on_viewer_moved(self, _: object) -> None:
        """Moves that come while one is being drawn are drawn as one."""
        if self._shows_splats and self.stage and not self._is_following:
            self._is_following = True
            self._thread.submit(self._follow)

    def _follow(self) -> None:
        self._is_following = False
        self._draw_splats(self._look)

    def _new_tiles(self, live: Live, chosen: str | None) -> dict[str, bytes]:
        """The chosen one, and those that have waited longest."""
        news = {
            name: heard
            for name, feed in live.feeds.items()
            if (heard := feed.jpeg) and heard is not self._sent.get(name)
        }
        due = sorted(news, key=lambda name: (name != chosen, self._sent[name].heard_s if name in self._sent else 0))
        self._sent |= {name: news[name] for name in due[:_TILES_AT_ONCE]}
        return {
            name: live.tile(name, news[name], tiles.CHOSEN_WIDTH_PX if name == chosen else tiles.WIDTH_PX)
            for name in due[:_TILES_AT_ONCE]
        }

    def _draw_cloud(self, look: Look) -> None:
        if (stage := self.stage) is None:
            return
        if look.cloud and not self._shows_splats and (review := self._reviewed(look)):
            stage.show_cloud(review.cloud_at(look.row), look.sparing)
        elif not (look.cloud and look.take is None and self._live):
            stage.show_cloud(None)
        elif time.monotonic() - self._cloud_s > _CLOUD_PERIOD_S * _slower(look):
            self._cloud_s = time.monotonic()
            stage.show_cloud(self._live.cloud(), look.sparing)


def _slower(look: Look) -> int:
    return _SPARING_SLOWER if look.sparing else 1
