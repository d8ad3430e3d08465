"""A small fleet, and an audit of takes against what its cameras truly filmed."""

import socket
import time

import yaml
from support import write_rig

from robostage.rig.loader import load_lab
from robostage.twin.film import stock_film
from robostage.twin.fleet import Fleet


def free_port():
    """With the four above it. They lie below those that Linux hands out."""
    for port in range(20_000, 30_000, 8):
        held = socket.socket(socket.AF_UNIX)
        try:
            held.bind(f"\0robostage-test/port/{port}")
            return port, held
        except OSError:
            held.close()
    raise AssertionError("no free port")


def small_fleet(stack, folder, cameras=3, hosts=2, film=None, boot=True):
    """Two cameras on pi00 and one on pi01, quick to start and to write, with movies of some megabytes."""
    lab = load_lab(write_rig(folder, dslrs=cameras))
    port, held = free_port()
    stack.enter_context(held)
    fleet = Fleet(lab, film or stock_film(lab, folder), folder, hosts, port)
    stack.callback(fleet.close)
    for camera in fleet.cameras.values():
        camera.start_delay_s, camera.writing_s, camera.bytes_per_s = 0.05, 0.1, 6e6
    for name in fleet.hosts if boot else ():
        fleet.boot(name)
    return fleet


def fleet_rig(fleet, folder, **changes):
    (folder / "fleet.yaml").write_text(yaml.safe_dump(fleet.rig() | changes))
    return folder / "fleet.yaml"


def held_by(take, camera):
    return [path.read_bytes() for path in take.movies(camera.name)]


def bytes_of(*movies):
    return [movie.read(0, movie.size) for movie in movies]


def eventually(condition, timeout_s=30):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never came to hold"
        time.sleep(0.02)
    return result
