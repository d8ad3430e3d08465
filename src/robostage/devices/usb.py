"""Which of the cameras on this machine's USB is the one that a rig means."""

import re
from typing import NamedTuple

from robostage.errors import RefusedError
from robostage.rig.cameras import Camera


class Found(NamedTuple):
    model: str
    serial: str
    usb_port: str
    path: str
    """What the driver opens. It can change at each replug."""
    usb_3: bool = False

    def __str__(self) -> str:
        return f"{self.model} (serial {self.serial or 'blank'}, usb_port {self.usb_port or 'unknown'})"


def port_in(sysfs_path: str) -> str:
    """From a path such as /sys/devices/.../usb1/1-2/1-2.3/1-2.3:1.0/video4linux/video0."""
    match = re.search(r"/(\d+-[\d.]+):\d+\.\d+(/|$)", sysfs_path)
    return match[1] if match else ""


def choose(camera: Camera, found: list[Found]) -> Found:
    here = f"On this machine: {', '.join(map(str, found)) or f'no {camera.driver} camera'}"
    if not (camera.serial or camera.usb_port):
        raise RefusedError(f"the rig gives {camera.name} no serial, usb_port or file. {here}")
    matches = [
        device
        for device in found
        if (camera.serial or device.serial).lower() == device.serial.lower()
        and camera.usb_port in (None, device.usb_port)
    ]
    if len(matches) > 1:
        fix = f"Give {camera.name} a usb_port"
        raise RefusedError(f"{len(matches)} cameras have the serial {camera.serial}. {fix}. {here}")
    if not matches:
        wanted = " and ".join(f"{key} {value}" for key in ("serial", "usb_port") if (value := getattr(camera, key)))
        raise RefusedError(f"{camera.name} is not plugged in: nothing has {wanted}. {here}")
    return matches[0]
