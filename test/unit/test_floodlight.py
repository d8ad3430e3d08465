import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import gpiozero
import numpy as np
import psutil
import pytest
from fleet_support import eventually
from gpiozero.pins.mock import MockFactory
from support import SerialRelay

from robostage.devices.floodlight import Floodlight
from robostage.devices.relays import open_relay
from robostage.errors import RefusedError


@pytest.fixture
def relay():
    with contextlib.closing(SerialRelay()) as relay:
        yield relay


@pytest.fixture
def light(relay):
    with contextlib.closing(Floodlight(f"serial:{relay.port}")) as light:
        yield light


@pytest.mark.parametrize(("name", "lit"), [("gpio:17", True), ("gpio-low:17", False)])
def test_a_gpio_pin_is_off_before_and_after_in_either_polarity(monkeypatch, name, lit):
    monkeypatch.setattr(gpiozero.Device, "pin_factory", factory := MockFactory())
    with open_relay(name) as switch:
        pin = factory.pin(17)
        assert pin.state != lit
        switch(True)
        assert pin.state == lit
    assert [state.state for state in pin.states][-2:] == [lit, not lit]


def test_patterns_in_a_row_never_flash_more_than_three_times_a_second(relay, light):
    edges = []
    for pattern_s in [0.05], [0.05], [0.1, 0.24, 0.2], [0.05]:
        light.play(pattern_s, lambda *edge: edges.append(edge))
    eventually(lambda: len(relay.edges) == 11)
    assert [on for _, on in relay.edges] == [False, *[True, False] * 5]
    lit_s = np.array([time_s for time_s, on in edges if on])
    assert np.diff(lit_s).min() > 1 / 3
    assert np.median(np.abs([ours[0] - theirs[0] for ours, theirs in zip(edges, relay.edges[1:], strict=True)])) < 0.02


@pytest.mark.parametrize("pattern_s", [[0.1, 0.1, 0.1], [0.5, 0.5], [6.0], [float("nan")], [4, 4, 4], []])
def test_an_unsafe_pattern_is_refused(relay, light, pattern_s):
    with pytest.raises(RefusedError):
        light.play(pattern_s, print)
    assert not any(on for _, on in relay.edges)


def test_the_light_goes_off_when_its_owners_whole_group_is_killed(relay):
    program = f"from robostage.devices.floodlight import *; Floodlight('serial:{relay.port}').play([5], print)"
    with subprocess.Popen([sys.executable, "-c", program], process_group=0) as owner:
        eventually(lambda: relay.on)
        os.killpg(owner.pid, signal.SIGKILL)
    eventually(lambda: not relay.on, 3)


def test_the_light_goes_off_when_its_timer_is_killed_and_has_only_one_owner(relay, light):
    def kill_timer():
        eventually(lambda: relay.on)
        next(c for c in psutil.Process().children() if f"serial:{relay.port}" in c.cmdline()).kill()

    threading.Thread(target=kill_timer).start()
    start_s = time.monotonic()
    with pytest.raises(RefusedError, match="timer has ended"):
        light.play([5], print)
    eventually(lambda: not relay.on)
    assert time.monotonic() - start_s < 4
    with contextlib.closing(Floodlight(f"serial:{relay.port}")) as second:
        assert "another process" in second.problem


def test_a_relay_that_is_not_there_is_named(tmp_path):
    with contextlib.closing(Floodlight(f"serial:{tmp_path}/none")) as light, pytest.raises(RefusedError, match="none"):
        light.play([0.2], print)
