"""Serves the operator's page. It knows the graph only by its public topics and services."""

import asyncio
import contextlib
import time
import xml.etree.ElementTree as ET
from functools import partial
from pathlib import Path

from robostage.console import access
from robostage.console.controls import SERVICES
from robostage.console.live import Live
from robostage.console.server import Console
from robostage.console.shelf import Shelf
from robostage.errors import RefusedError
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, health_of
from robostage.messages.motion import Jog
from robostage.nodes.base import Node
from robostage.nodes.console_feeds import Feeds
from robostage.nodes.peers import Request, Services
from robostage.rig.loader import load_lab

_STATUSES = {
    "take": topics.TAKE_STATUS,
    "verdict": topics.VERDICT,
    "safety": topics.SAFETY_STATUS,
    "arm": topics.ARM_STATUS,
    "recorder": topics.RECORDER_STATUS,
    "dslrs": topics.DSLR_STATUS,
}
_DISCOVERY_S, _ANSWER_S = 2.0, 60.0


class ConsoleNode(Node):
    """Like the monitor, it claims no place on the domain."""

    name = "console"
    carries_images = True

    def __init__(self) -> None:
        super().__init__()
        rig = self.parameter("rig", "sim", "The rig, which says whether its graph is on the network")
        host = self.parameter("host", access.LOOPBACK, "The address that the page is served on")
        port = self.parameter("port", access.PORT, "Its port, or the next that is free. 0 is any")
        self.join_network_if(load_lab(rig).rig.network)
        self._services, self._jogs = Services(self, SERVICES.values()), self.publisher(topics.JOG)
        self._points = self.publisher(topics.HANDS_POINT)
        self._services.set_parameters("director", {})  # so that no page's thread has to make its client
        self._live, self._shelf = Live(self), Shelf()
        for name, topic in _STATUSES.items():
            self.subscribe(topic, partial(self._on_status, name))
        self.subscribe(topics.DIAGNOSTICS, self._live.on_diagnostics, topics.NEWEST._replace(depth=200))
        self.subscribe(topics.ROBOT_DESCRIPTION, self._on_description)
        self.subscribe(topics.TF_STATIC, self._live.on_static_frames, topics.LATCHED._replace(depth=200))
        self._console, feeds = Console(self._shelf, self._live, host, port), Feeds(self, self._live)
        self.every(
            0.2,
            lambda: feeds.serve(
                [look for page in list(self._console.pages.values()) if (look := page.painter.watching)]
            ),
        )
        print(f"The console is at {self._console.link}", flush=True)  # not logged, since /rosout would carry the secret

    def _on_status(self, name: str, message: msg.DiagnosticArray) -> None:
        self._live.on_status(name, health := health_of(message))
        if name == "recorder" and health["store"]:
            self._shelf.path = Path(health["store"])

    def _on_description(self, message: msg.String) -> None:
        with contextlib.suppress(RefusedError, ET.ParseError):  # a replayed bag may describe any robot
            self._live.on_description(message)

    async def call(self, service: str) -> str:
        return await _answer(self._services.trigger(service))

    async def set_texts(self, **texts: str) -> None:
        await _answer(self._services.set_parameters("director", texts))

    def offers(self, service: str) -> bool:
        return self._services.trigger(service).offered

    def jog(self, driver: str, jog: Jog) -> None:
        self._jogs.send(motion.jog_joy(time.time_ns(), driver, jog))

    def point(self, camera: str, across: float, down: float) -> None:
        self._points.send(msg.PointStamped(msg.header(time.time_ns(), camera), msg.Point(across, down, 0.0)))

    @property
    def takes_jogs(self) -> bool:
        return self._jogs.listeners > 0

    def health(self) -> Health:
        return Health("serving", values={"address": self._console.address, "pages": str(len(self._console.pages))})

    def wind_down(self) -> bool:
        self._console.close()
        return True


async def _answer(request: Request) -> str:
    asked_s = time.monotonic()
    while not request.done() and time.monotonic() - asked_s < (_ANSWER_S if request.offered else _DISCOVERY_S):
        await asyncio.sleep(0.005)
    return request.answer()


NODE = ConsoleNode
