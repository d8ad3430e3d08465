"""Drafts a rig file from the devices that can be found, on the pattern of the shipped example."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pydantic

from robostage import extras, files
from robostage.camera_host.protocol import HostStatus, read_token
from robostage.devices import usb, webcam
from robostage.dslrs.client import HostClient
from robostage.errors import RefusedError
from robostage.rig.hosts import HOST_PORT, Host

_SERIAL_PORTS = Path("/dev/serial/by-id")


def draft_rig(path: Path, addresses: Sequence[str], token_file: Path) -> list[str]:
    """Returns what was found. Only the hosts that are named are asked."""
    if path.exists():
        raise RefusedError(f"{path} exists. Name a new file")
    hosts = [_host(f"pi{number:02}", address) for number, address in enumerate(dict.fromkeys(addresses))]
    token = read_token(token_file) if hosts else ""
    with ThreadPoolExecutor(32) as pool:
        statuses = dict(zip((host.name for host in hosts), pool.map(lambda h: _status(h, token), hosts), strict=True))
    notes: list[str] = []
    cameras = [*_live("realsense", _realsenses(notes)), *_live("webcam", webcam.find())]
    canons = [(name, c.serial) for name, status in statuses.items() for c in status.cameras if c.present]
    for number, (name, serial) in enumerate(canons):
        cameras.append(f'{{name: dslr{number:02}, driver: canon, serial: "{serial}", host: {name}}}')
    lit = next((name for name, status in statuses.items() if not status.light_problem), None)
    lines = [*_listed("cameras", cameras), ""]
    if hosts:
        lines += _listed("hosts", [f'{{name: {h.name}, address: "{h.address}", port: {h.port}}}' for h in hosts])
        lines += ["", "canon:", f"  token_file: {_quoted(str(token_file))}", ""]
    lines.append(f"light: {{driver: host, host: {lit}}}" if lit else "light: none")
    # Writing to an unknown serial device could do anything, so a relay is only suggested.
    lines += [f"# light: {{driver: serial, port: {_quoted(str(port))}}}" for port in sorted(_SERIAL_PORTS.glob("*"))]
    example = (files.share_dir() / "params/rigs/lab.yaml").read_text()
    before, after = (
        example[example.index("# Lengths") : example.index("cameras:")],
        example[example.index("recording:") :],
    )
    heading = (
        "# Drafted by `robostage doctor`. Name the cameras. The arm, fence and keep-outs are examples: measure yours."
    )
    files.write_whole(path, "\n".join([heading, before + "\n".join(lines), "", after]))
    return [f"{len(cameras) - len(canons)} live camera(s), and {len(canons)} Canon(s) on {len(hosts)} host(s)", *notes]


def _host(name: str, address: str) -> Host:
    where, _, port = address.partition(":")
    try:
        return Host.model_validate({"name": name, "address": where, "port": port or HOST_PORT})
    except pydantic.ValidationError:
        raise RefusedError(f"write the host {address!r} as ADDRESS or ADDRESS:PORT") from None


def _status(host: Host, token: str) -> HostStatus:
    with contextlib.closing(HostClient(host.model_copy(update={"name": host.address}), token)) as client:
        status = client.status()
        for _ in range(10):
            if any(camera.state == "connecting" for camera in status.cameras):
                status = client.status(last=status, wait_s=1.0)
        return status


def _realsenses(notes: list[str]) -> list[usb.Found]:
    try:
        extras.require("realsense")
        from robostage.devices import realsense
    except RefusedError as error:
        notes.append(f"RealSenses were not looked for: {error}")
        return []
    return realsense.find()


def _live(driver: str, found: list[usb.Found]) -> Iterator[str]:
    serials = [device.serial for device in found]
    for number, device in enumerate(found):
        is_own = device.serial and serials.count(device.serial) == 1
        identity = f"serial: {_quoted(device.serial)}" if is_own else f"usb_port: {device.usb_port}"
        model = re.sub(r"[^ -~]", " ", device.model)
        yield f"{{name: {driver}{number}, driver: {driver}, {identity}}}  # {model}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _listed(key: str, items: list[str]) -> list[str]:
    return [f"{key}:", *(f"  - {item}" for item in items)]
