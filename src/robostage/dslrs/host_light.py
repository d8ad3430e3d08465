"""A floodlight on a camera host, whose own timer plays each pattern."""

import contextlib
import time
from collections.abc import Sequence

from robostage.camera_host.protocol import Edges, Pattern
from robostage.devices.floodlight import Floodlight, Light, OnEdge
from robostage.dslrs.client import TIMEOUT_S, token_of
from robostage.dslrs.link import HostLink
from robostage.errors import RefusedError
from robostage.rig.loader import Lab


class HostLight:
    def __init__(self, lab: Lab, host: str) -> None:
        (address,) = (each for each in lab.rig.hosts if each.name == host)
        self._link = HostLink(address, token_of(lab), "", lambda: None)

    @property
    def problem(self) -> str:
        if (mirror := self._link.mirror) is None:
            return f"the floodlight's host {self._link.problem or 'has yet to answer'}"
        return mirror.status.light_problem and f"{self._link.host.name}: {mirror.status.light_problem}"

    def play(self, pattern_s: Sequence[float], on_edge: OnEdge) -> None:
        """The edges are told when it is over. They are early by the request's time on the way."""
        if (mirror := self._link.mirror) is None:
            raise RefusedError(self.problem)
        pattern = Pattern(pattern_s=tuple(pattern_s), boot=mirror.status.boot, seen_s=mirror.status.now_s)
        with contextlib.closing(self._link.client(timeout_s=sum(pattern_s) + TIMEOUT_S)) as client:
            client.status()  # so that connecting, and any name's lookup, come before the clock is read
            sent_s = time.monotonic()
            for after_s, on in client.parse(client.ask("POST", "/light", pattern), Edges).edges:
                on_edge(sent_s + after_s, on)

    def close(self) -> None:
        self._link.close()


def open_light(lab: Lab, twin_name: str = "") -> Light:
    """The rig's, wherever it is. Twins with different names are different lights."""
    light = lab.rig.light
    assert light is not None
    if key := light.unset_key:
        raise RefusedError(f"the rig doesn't say where the floodlight is. Fill in light.{key}, or write `light: none`")
    if light.host:
        return HostLight(lab, light.host)
    return Floodlight(light.relay + twin_name * (light.driver == "twin"))
