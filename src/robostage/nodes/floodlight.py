"""The floodlight. A timer outside this node plays each pattern, and this node tells the graph of its edges."""

import random
import threading
import time
from collections.abc import Sequence

from robostage.devices.floodlight import Light
from robostage.dslrs.host_light import open_light
from robostage.errors import RefusedError
from robostage.messages import stamps, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes import isolation, twin_link
from robostage.nodes.base import RigNode
from robostage.rig import pulses

_TWIN_RELAY_DELAY_S = 0.035, 0.045


class FloodlightNode(RigNode):
    name = "floodlight"
    status_topic = topics.FLOODLIGHT_STATUS

    def __init__(self) -> None:
        super().__init__()
        self._light = open_light(self.lab, str(isolation.current_domain())) if self.lab.rig.light else None
        self.parameter(
            "pattern_s", "1", "Seconds on, off, on and so forth, with spaces. The director sets this", fixed=False
        )
        self._commands = self.publisher(topics.LIGHT_COMMANDS)
        self._truth = self.publisher(twin_link.LIGHT) if self.lab.rig.simulated else None
        self._player: threading.Thread | None = None
        self._flashes, self._failure = 0, ""
        self._on_edge(time.monotonic(), False)
        self.serve("/floodlight/flash", self._flash)
        self.every(0.02, self.report)  # a take waits to hear that the flash is over

    @property
    def _playing(self) -> bool:
        return self._player is not None and self._player.is_alive()

    def _flash(self) -> str:
        if self._light is None:
            raise RefusedError("the rig has no light")
        if problem := self._light.problem or "the light is already flashing" * self._playing:
            raise RefusedError(problem)
        try:
            pattern_s = [float(step) for step in self.ros.get_parameter("pattern_s").value.split()]
            pulses.check_pattern(pattern_s)
        except ValueError as error:
            raise RefusedError(f"the floodlight's pattern_s is wrong: {error}") from error
        self._flashes, self._failure = self._flashes + 1, ""
        self._player = threading.Thread(target=self._play, args=[self._light, pattern_s], daemon=True)
        self._player.start()
        return str(self._flashes)

    def _play(self, light: Light, pattern_s: Sequence[float]) -> None:
        try:
            light.play(pattern_s, self._on_edge)
        except RefusedError as error:
            self._failure = str(error)
            self._on_edge(time.monotonic(), False)

    def _on_edge(self, time_s: float, on: bool) -> None:
        header, source = msg.header(stamps.system_ns(time_s), "floodlight"), "on" if on else "off"
        self._commands.send(msg.TimeReference(header, header.stamp, source))
        if self._truth:
            true_ns = round((time_s + random.uniform(*_TWIN_RELAY_DELAY_S)) * 1e9)
            self._truth.send(msg.TimeReference(header, msg.time_from_ns(true_ns), source))

    def health(self) -> Health:
        if self._light is None:
            return Health("no light")
        playing, problem = self._playing, self._light.problem
        values = {"finished": str(self._flashes - playing), "failure": self._failure, "problem": problem}
        if problem := problem or self._failure:
            return Health(problem, Level.ERROR, values)
        return Health("flashing" if playing else "off", values=values)

    def wind_down(self) -> bool:
        if self._light:
            self._light.close()
        return not self._playing


NODE = FloodlightNode
