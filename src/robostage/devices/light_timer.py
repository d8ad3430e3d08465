"""The process that alone switches the floodlight. It ends each pulse and holds the flash rate, whatever its owner does.

It reads a pattern from each line of its input. It answers with a line for each edge, and an empty list when it is
idle. It switches off when it starts, when its input closes, and on any signal that can be caught.
"""

import json
import os
import select
import signal
import sys
import time
import warnings
import zlib
from collections.abc import Callable

from robostage.devices.relays import open_relay
from robostage.errors import RefusedError
from robostage.jobs import claims
from robostage.rig import pulses

_PREDECESSOR_S = 1.0
_ENDINGS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def _say(*words: object) -> None:
    print(json.dumps(words), flush=True)


def _sleep_until(time_s: float) -> None:
    if select.select([sys.stdin], [], [], max(time_s - time.monotonic(), 0))[0]:
        sys.exit()  # the owner sends nothing during a pattern, so it has died


def _serve(switch: Callable[[bool], object]) -> None:
    lit_s = time.monotonic()  # an earlier timer may have flashed just now
    _say()
    for line in sys.stdin:
        pattern_s = json.loads(line)
        pulses.check_pattern(pattern_s)
        due_s = time.monotonic()
        for index, step_s in enumerate([*pattern_s, 0.0]):
            if on := index % 2 == 0:
                due_s = max(due_s, lit_s + pulses.LEAST_PERIOD_S)  # from when it truly switched, however late
            _sleep_until(due_s)
            switch(on)
            switched_s = time.monotonic()
            lit_s, due_s = switched_s if on else lit_s, due_s + step_s
            _say(switched_s, on)
        _say()


def _ignore_signals() -> None:
    """So that none can cut short the last switching off."""
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)


def _end(*_: object) -> None:
    _ignore_signals()
    sys.exit()


def main(relay: str) -> None:
    for number in _ENDINGS:
        signal.signal(number, _end)
    warnings.simplefilter("ignore")  # gpiozero has one for each pin library that it tries
    kind, _, where = relay.partition(":")
    device = os.path.realpath(where) if kind == "serial" else where
    deadline_s = time.monotonic() + _PREDECESSOR_S
    try:
        while (claim := claims.try_claim(f"light/{zlib.crc32(device.encode())}")) is None:
            if time.monotonic() > deadline_s:
                raise RefusedError("another process on this machine is using it")
            time.sleep(0.02)
        with claim, open_relay(relay) as switch:
            try:
                _serve(switch)
            finally:
                _ignore_signals()
    except BrokenPipeError:
        os._exit(0)
    except (RefusedError, OSError, ValueError) as error:
        _say(f"the floodlight's relay {relay} can't be used: {error}")


if __name__ == "__main__":
    main(sys.argv[1])
