"""A twin rig's DSLRs as emulated Canons, behind real camera hosts on 127.0.0.x."""

import asyncio
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.rig.hosts import Host
from robostage.rig.loader import Lab
from robostage.takes import disk
from robostage.twin.canon import EmulatedCanon
from robostage.twin.canon_card import Film
from robostage.twin.ptpip import Plug

PORTS_PER_HOST = 4
MAX_HOSTS = 100
_FIRST_ADDRESS = 101


class Fleet:
    """Host N listens on `port` of its own address, and its USB sockets are the ports just above."""

    def __init__(self, lab: Lab, film: Film, folder: Path, host_count: int, port: int) -> None:
        dslrs = lab.rig.dslrs
        if not dslrs or lab.rig.canons:
            raise RefusedError(f"{lab.path} has none of the twin's DSLRs, and those are what the fleet emulates")
        if not len(dslrs) / PORTS_PER_HOST <= host_count <= MAX_HOSTS:
            raise RefusedError(
                f"{len(dslrs)} cameras need from {-(-len(dslrs) // PORTS_PER_HOST)} to {MAX_HOSTS} hosts"
            )
        self._lab, self.folder = lab, folder
        self.token_file = folder / "token"
        self.token_file.touch(0o600)
        self.token_file.write_text(secrets.token_hex())
        hosts = [Host(name=f"pi{n:02}", address=f"127.0.0.{_FIRST_ADDRESS + n}", port=port) for n in range(host_count)]
        self.hosts = {host.name: host for host in hosts}
        self.cameras = {
            camera.name: EmulatedCanon(camera.name, f"{25_000_000_000 + n:012}", film, disk.movie_bytes_per_s(camera))
            for n, camera in enumerate(dslrs)
        }
        self.sockets: dict[str, tuple[str, int]] = {}
        """The host and the socket that each camera was last plugged into."""
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._plugs: dict[str, Plug] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        for number, name in enumerate(self.cameras):
            self.plug(name, hosts[number * host_count // len(dslrs)].name)

    def _run(self, job: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(job, self._loop).result()

    def plug(self, camera: str, host: str | None = None) -> None:
        """Back where it was, or into a free socket of `host`, which is another one if that is where it was."""
        last = self.sockets.get(camera)
        taken = {self.sockets[name] for name in self._plugs if name != camera}
        places = [(host, n) for n in range(PORTS_PER_HOST) if (host, n) != last] if host else [last]
        if (place := next((place for place in places if place and place not in taken), None)) is None:
            raise RefusedError(f"{host or 'its host'} has no free socket")
        self.unplug(camera)
        plug, where = Plug(self.cameras[camera]), self.hosts[place[0]]
        try:
            self._run(plug.connect(str(where.address), where.port + 1 + place[1]))
        except OSError as error:
            raise RefusedError(f"{error.strerror}. Is another fleet running? Give this one another port") from error
        self._plugs[camera], self.sockets[camera] = plug, place

    def unplug(self, camera: str) -> None:
        if plug := self._plugs.pop(camera, None):
            self._run(plug.pull())

    def boot(self, name: str, *options: str, **environment: str) -> None:
        """Call it from the main thread."""
        if name in self.processes:
            self.kill(name)
        host, home = self.hosts[name], self.folder / name
        sockets = [f"{host.address}:{host.port + 1 + n}" for n in range(PORTS_PER_HOST)]
        command = [sys.executable, "-m", "robostage", "host", "--address", str(host.address), "--port", str(host.port)]
        command += ["--token-file", str(self.token_file), "--spool", str(home / "spool"), *options, "--ptpip", *sockets]
        home.mkdir(exist_ok=True)
        with (home / "log").open("ab") as log:
            # libgphoto2 writes a settings file in the user's home.
            own = {"HOME": str(home), "XDG_CONFIG_HOME": str(home)}
            self.processes[name] = children.spawn(command, os.environ | own | environment, log)

    def kill(self, name: str) -> None:
        if process := self.processes.pop(name, None):
            process.kill()
            process.wait()

    def rig(self) -> dict[str, Any]:
        """The twin's rig, with these Canons and hosts in place of its DSLRs."""
        rig = self._lab.rig
        values = rig.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"dome", "cameras"})
        for section, key in (values["arm"], "urdf"), (values["arm"], "kinematics"), (values, "stage"):
            if key in section and self._lab.file(section[key]).exists():
                section[key] = str(self._lab.file(section[key]))
        cameras = [camera.model_dump(mode="json", exclude_unset=True) for camera in rig.all_cameras]
        for camera in cameras:
            if canon := self.cameras.get(camera["name"]):
                camera |= {"driver": "canon", "serial": canon.serial, "host": self.sockets[canon.name][0]}
                camera.setdefault("size_px", [640, 480])
            elif camera.get("file"):
                camera["file"] = str(self._lab.file(camera["file"]))
        values.setdefault("canon", {})["token_file"] = str(self.token_file)
        return values | {"hosts": [host.model_dump() for host in self.hosts.values()], "cameras": cameras}

    def close(self) -> None:
        children.stop(self.processes.values(), grace_s=5.0)
        for name in list(self._plugs):
            self.unplug(name)
        self._loop.call_soon_threadsafe(self._loop.stop)
