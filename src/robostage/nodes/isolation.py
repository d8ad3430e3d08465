"""Keeps ROS traffic on loopback, and keeps simulated, replayed and real arms out of each other's domains."""

import fcntl
import os
import random
import socket
from collections.abc import MutableMapping
from pathlib import Path
from typing import Literal

from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.jobs import claims

Kind = Literal["real", "twin", "replay"]
PRIVATE_DOMAINS = range(215, 232)  # their ports lie above those that Linux hands out at random
_WHAT: dict[str, str] = {"real": "a real rig", "twin": "the twin", "replay": "a replay"}
_PORT_BASE, _PORTS_PER_DOMAIN = 7400, 250
_ROUTES_OUT = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY", "FASTDDS_ENVIRONMENT_FILE")
_PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"


def stay_on_loopback(environment: MutableMapping[str, str], images: bool = False) -> None:
    """Takes effect only before a process makes its first node."""
    for name in _ROUTES_OUT:
        environment.pop(name, None)
    environment["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"  # leaves discovery to the profile
    environment[_PROFILE] = str(share_dir() / "params/dds" / ("loopback_images.xml" if images else "loopback.xml"))


def use_network(environment: MutableMapping[str, str]) -> None:
    """The user's own DDS settings stand."""
    environment.setdefault(_PROFILE, str(share_dir() / "params/dds/network.xml"))


def current_domain() -> int:
    text = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not text.isdecimal() or int(text) > 232:
        raise RefusedError(f"ROS_DOMAIN_ID is {text!r}. Set it to a number from 0 to 232")
    return int(text)


def kinds_on(domain: int) -> set[str]:
    marker = f" @robostage/{domain}/"
    lines = Path("/proc/net/unix").read_text(errors="replace").splitlines()
    return {line.partition(marker)[2].partition("/")[0] for line in lines if marker in line}


def claim(kind: Kind, node: str) -> socket.socket:
    """Be the only node of this name on the current domain, which must hold no graph of another kind."""
    domain = current_domain()
    if kind == "real" and domain in PRIVATE_DOMAINS:
        raise RefusedError(
            f"ROS domains {PRIVATE_DOMAINS[0]} to {PRIVATE_DOMAINS[-1]} are kept for demos and tests. "
            "Give a real rig a ROS_DOMAIN_ID from 0 to 101"
        )
    fix = "Stop it, or set another ROS_DOMAIN_ID"
    if (held := claims.try_claim(f"{domain}/{kind}/{node}")) is None:
        raise RefusedError(f"a {node} node is already running on ROS domain {domain}. {fix}")
    # Claim first and look second: of two that start together, at least one sees the other.
    if others := kinds_on(domain) - {kind}:
        held.close()
        raise RefusedError(f"{_WHAT[kind]} can't share ROS domain {domain} with {_WHAT[min(others)]}. {fix}")
    return held


def claim_device(device: str) -> socket.socket:
    """Be the only user of a device, whichever domain another might be on."""
    if (held := claims.try_claim(f"device/{device}")) is None:
        raise RefusedError(f"another graph on this machine is using {device}. Stop it first")
    return held


def private_domain() -> tuple[int, socket.socket]:
    """A domain that nothing on this machine uses, and that no real rig will join. The socket reserves it."""
    sockets = Path("/proc/net/udp").read_text().splitlines()[1:]
    busy = {(int(line.split()[1].partition(":")[2], 16) - _PORT_BASE) // _PORTS_PER_DOMAIN for line in sockets}
    busy.add(current_domain())
    for domain in random.sample(PRIVATE_DOMAINS, len(PRIVATE_DOMAINS)):
        if domain not in busy and (held := claims.try_claim(f"private/{domain}")):
            return domain, held
    raise RefusedError(f"all {len(PRIVATE_DOMAINS)} private ROS domains are in use. Stop a demo or a test")


def remove_dead_segments() -> None:
    """Fast DDS leaves 16 MB of shared memory behind each process that is killed. A live one holds a lock on its own."""
    for lock_path in Path("/dev/shm").glob("fastrtps_" + "[0-9a-f]" * 16 + "_el"):
        try:
            with lock_path.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock_path.with_name(lock_path.name.removesuffix("_el")).unlink(missing_ok=True)
                lock_path.unlink()
        except OSError:
            continue
