"""Helpers that several test files share."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from rosbags.highlevel import AnyReader

from robostage.files import share_dir

ROOT = Path(__file__).parent.parent


def shared(relative):
    """A file that nobody here wrote. The project doesn't ship them."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not on this machine")
    return path


def sim_rig():
    return yaml.safe_load((share_dir() / "params/rigs/sim.yaml").read_text())


def write_rig(folder, live=1, dslrs=2, rate_hz=30, **changes):
    """The sim rig with fewer and smaller cameras and a shorter flash, which keeps graph tests quick."""
    rig = sim_rig()
    rig["cameras"] = [camera | {"size_px": [160, 120], "rate_hz": rate_hz} for camera in rig["cameras"][:live]]
    rig["dome"] = rig["dome"] | {"count": dslrs, "size_px": [160, 90]} if dslrs else None
    rig["light"]["pulse_s"] = 0.3
    path = folder / "rig.yaml"
    path.write_text(yaml.safe_dump(rig | changes))
    return path


def robostage(*arguments, timeout=600, **options):
    command = [sys.executable, "-m", "robostage", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def list_takes(folder):
    result = robostage("takes", folder, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def read_bag(path, *topics):
    """{topic: [(time_ns, message)]}, read by rosbags from the definitions in the bag, with none of our code."""
    with AnyReader([Path(path)]) as reader:
        connections = [c for c in reader.connections if not topics or c.topic in topics]
        messages = {connection.topic: [] for connection in connections}
        for connection, time_ns, data in reader.messages(connections) if connections else ():
            messages[connection.topic].append((time_ns, reader.deserialize(data, connection.msgtype)))
    return messages


def stamp_s(message):
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def positions(commands):
    return np.array([command.points[0].positions for command in commands])


def survivors(processes, timeout_s=10):
    def running():
        alive = []
        for process in processes:
            try:
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process.cmdline())
            except psutil.NoSuchProcess:
                pass
        return alive

    deadline_s = time.monotonic() + timeout_s
    while running() and time.monotonic() < deadline_s:
        time.sleep(0.05)
    return running()


def listen(client, topic, delivery=None):
    """A list that fills while the client waits."""
    heard = []
    client.subscribe(topic, heard.append, delivery)
    return heard


def pause(client, duration_s):
    client.wait(lambda: False, duration_s)


class SerialRelay:
    """A CH340 relay board, on a pseudo-terminal."""

    def __init__(self):
        self._ours, self._theirs = os.openpty()
        self.port, self.edges = os.ttyname(self._theirs), []
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def _listen(self):
        with os.fdopen(self._ours, "rb") as line, contextlib.suppress(OSError):
            while frame := line.read(4):
                self.edges.append((time.monotonic(), {b"\xa0\x01\x01\xa2": True, b"\xa0\x01\x00\xa1": False}[frame]))

    @property
    def on(self):
        return bool(self.edges) and self.edges[-1][1]

    def close(self):
        os.close(self._theirs)
