"""The relay that switches the floodlight: gpio:PIN, gpio-low:PIN, serial:PORT, or twin:NAME, which switches nothing."""

import contextlib
from collections.abc import Callable, Iterator

from robostage import extras
from robostage.errors import RefusedError

_SERIAL_BAUD = 9600
_SERIAL_FRAMES = {True: bytes.fromhex("a00101a2"), False: bytes.fromhex("a00100a1")}


@contextlib.contextmanager
def open_relay(name: str) -> Iterator[Callable[[bool], object]]:
    """Gives the switch. The light is off on entry and on exit."""
    with contextlib.ExitStack() as stack:
        switch = _connect(name, stack)
        switch(False)
        stack.callback(switch, False)
        yield switch


def _connect(name: str, stack: contextlib.ExitStack) -> Callable[[bool], object]:
    kind, _, where = name.partition(":")
    if kind == "twin":
        return lambda _: None
    extras.require("relay")
    if kind == "serial" and where:
        import serial

        port = stack.enter_context(serial.Serial(where, _SERIAL_BAUD, write_timeout=1))
        return lambda on: port.write(_SERIAL_FRAMES[on])
    if kind in ("gpio", "gpio-low") and where.isdecimal():
        import gpiozero

        try:
            pin = stack.enter_context(gpiozero.OutputDevice(int(where), active_high=kind == "gpio"))
        except gpiozero.GPIOZeroError as error:
            raise RefusedError(f"GPIO {where} is not usable on this machine: {error}") from error
        return lambda on: pin.on() if on else pin.off()
    raise RefusedError(f"{name!r} is no relay. Write gpio:PIN, gpio-low:PIN or serial:PORT")
