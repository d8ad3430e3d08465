"""The twin's floodlight, behind a relay that is slow and a little uneven, as real ones are."""

import random
import time

from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.health import Health
from robostage.nodes import twin_link
from robostage.nodes.base import RigNode

_RELAY_DELAY_S = 0.035, 0.045
_LEAST_DARK_S = 0.2  # with the shortest pulse, that keeps it under three flashes a second


class FloodlightNode(RigNode):
    name = "floodlight"

    def __init__(self) -> None:
        super().__init__()
        self._light = self.lab.rig.light
        if self._light:
            twin_link.require_twin(self, "a floodlight")
        self._commands = self.publisher(topics.LIGHT_COMMANDS)
        self._truth = self.publisher(twin_link.LIGHT)
        self._on, self._switched_s = False, 0.0
        self._switch(False)  # in case an earlier process died with the light on
        self.serve("/floodlight/flash", self._flash)
        self.every(0.02, self._end_pulse)

    def _flash(self) -> str:
        if self._light is None:
            raise RefusedError("the rig has no light")
        if self._on or time.monotonic() - self._switched_s < _LEAST_DARK_S:
            raise RefusedError("the light has only just flashed")
        self._switch(True)
        return f"on for {self._light.pulse_s:g} s"

    def _end_pulse(self) -> None:
        if self._on and self._light and (self.ending or time.monotonic() - self._switched_s >= self._light.pulse_s):
            self._switch(False)

    def _switch(self, on: bool) -> None:
        self._on, self._switched_s, source = on, time.monotonic(), "on" if on else "off"
        stamp = msg.header(time.time_ns(), "floodlight")
        self._commands.send(msg.TimeReference(stamp, stamp.stamp, source))
        true_ns = round((self._switched_s + random.uniform(*_RELAY_DELAY_S)) * 1e9)
        self._truth.send(msg.TimeReference(stamp, msg.time_from_ns(true_ns), source))

    def health(self) -> Health:
        return Health("no light" if self._light is None else "on" if self._on else "off")

    def wind_down(self) -> bool:
        return not self._on


NODE = FloodlightNode
