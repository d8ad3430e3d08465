"""robostage fleet"""

import contextlib
import math
import os
import select
import shlex
import signal
import sys
import tempfile
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import yaml

from robostage import extras, files
from robostage.cli import terminal
from robostage.cli.graph import connect
from robostage.dslrs.client import HostClient, HostError
from robostage.errors import RefusedError
from robostage.rig.hosts import HOST_PORT
from robostage.rig.loader import load_lab
from robostage.twin.film import TwinFilm
from robostage.twin.fleet import PORTS_PER_HOST, Fleet

_HEADER = "# Written by `robostage fleet`, and good for as long as that runs.\n"
_FAULTS = """Type a fault and Enter:
  unplug CAMERA, plug CAMERA [HOST]     off CAMERA (then plug it)     press CAMERA (its record button)
  busy CAMERA, hang CAMERA, full CAMERA, pal CAMERA (25 Hz), and mend CAMERA to undo those four
  kill HOST, boot HOST"""


def fleet(rig: str = "sim86", out: Path = Path("fleet.yaml"), hosts: int | None = None, port: int = HOST_PORT) -> None:
    """Run a twin rig's DSLRs as emulated Canons behind real camera hosts, on 127.0.0.x, until Ctrl-C.

    Args:
        rig: sim86, sim, or a rig file with the twin's DSLRs.
        out: The rig file to write, for `robostage launch capture`.
        hosts: How many. The default leaves a few sockets free, and is 23 for 86 cameras.
        port: The hosts' port. The cameras take the four above it.
    """
    if not 0 < port < 2**16 - PORTS_PER_HOST:
        terminal.bad_usage("fleet", f"--port is from 1 to {2**16 - PORTS_PER_HOST - 1}")
    extras.require("canon")
    lab = load_lab(rig)
    if out.exists() and not out.read_text(errors="replace").startswith(_HEADER):
        raise RefusedError(f"{out} exists, and is not an earlier fleet's. Name another file with --out")
    count = math.ceil(len(lab.rig.dslrs) / PORTS_PER_HOST) + 1 if hosts is None else hosts
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(connect(lab.rig.network))
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, lambda *_: sys.exit())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="robostage-fleet-")))
        film = stack.enter_context(contextlib.closing(TwinFilm(lab, folder)))
        running = stack.enter_context(contextlib.closing(Fleet(lab, film, folder, count, port)))
        files.write_whole(out, _HEADER + yaml.safe_dump(running.rig(), sort_keys=False, default_flow_style=None))
        print(f"Starting {count} hosts for {len(running.cameras)} cameras", file=sys.stderr)
        for name in running.hosts:
            running.boot(name)
        from robostage.nodes import twin_link

        twin_link.follow(client, lab, lambda *_: None, history=film.history)
        client.wait(lambda: client.wait(lambda: False, 0.5) or _is_up(running), math.inf)
        print(f"Ready. With the same ROS_DOMAIN_ID: robostage launch capture rig:={shlex.quote(str(out))}")
        print(_FAULTS, flush=True)
        keyboard = [sys.stdin]
        while not client.wait(lambda: False, 0.1):
            if select.select(keyboard, [], [], 0)[0]:
                typed = os.read(0, 4096).decode(errors="replace")
                keyboard = keyboard if typed else []
                for words in filter(None, map(str.split, typed.splitlines())):
                    print(_inject(running, words[0].lower(), *words[1:]), flush=True)


def _is_up(running: Fleet) -> bool:
    present = 0
    for name, host in running.hosts.items():
        if running.processes[name].poll() is not None:
            raise RefusedError(f"{name} has ended: {(running.folder / name / 'log').read_text().strip()}")
        with (
            contextlib.suppress(HostError),
            contextlib.closing(HostClient(host, running.token_file.read_text())) as ask,
        ):
            present += sum(camera.present for camera in ask.status().cameras)
    return present == len(running.cameras)


def _inject(running: Fleet, verb: str, name: str = "", *rest: str) -> str:
    if name in running.hosts and verb in ("kill", "boot"):
        (running.kill if verb == "kill" else running.boot)(name)
        return "done"
    if (camera := running.cameras.get(name)) is None or not set(rest) <= running.hosts.keys():
        return f"That names no camera, or no host, that it should.\n{_FAULTS}"
    changes: dict[str, dict[str, object]] = {
        "busy": {"busy": True},
        "hang": {"hung": True},
        "full": {"card_bytes": 0},
        "pal": {"rate_hz": Fraction(25)},
        "mend": {"busy": False, "hung": False, "card_bytes": 64_000_000_000, "rate_hz": Fraction(30000, 1001)},
    }
    steps: dict[str, list[Callable[[], object]]] = {
        "unplug": [lambda: running.unplug(name)],
        "plug": [lambda: running.plug(name, *rest[:1])],
        "off": [lambda: running.unplug(name), camera.switch_off],
        "press": [camera.press_record],
        **{word: [lambda: vars(camera).update(changes[verb])] for word in changes},
    }
    try:
        for step in steps.get(verb, []):
            step()
    except RefusedError as error:
        return str(error)
    return "done" if verb in steps else _FAULTS


def main(arguments: list[str]) -> None:
    terminal.run("fleet", fleet, arguments)
