"""Where the console listens, and the secret in its link."""

import contextlib
import os
import secrets
import socket
from collections.abc import MutableMapping

from robostage.errors import RefusedError

SECRET_VARIABLE = "ROBOSTAGE_CONSOLE_SECRET"
LOOPBACK, PORT = "127.0.0.1", 8360
_SHORTEST_SECRET = 16
_PORTS_TRIED = 20


def ensure_secret(environment: MutableMapping[str, str] = os.environ) -> str:
    """It is left in the environment, so that a console which is started again keeps its link."""
    secret = environment[SECRET_VARIABLE] = environment.get(SECRET_VARIABLE) or secrets.token_hex(16)
    if len(secret) < _SHORTEST_SECRET or not (secret.isascii() and secret.replace("-", "").replace("_", "").isalnum()):
        raise RefusedError(f"{SECRET_VARIABLE} must be {_SHORTEST_SECRET} or more letters, digits, - and _")
    return secret


def listen(host: str, port: int) -> socket.socket:
    """On the first free port from this one on. Port 0 is any."""
    if not host or not 0 <= port <= 65535:
        raise RefusedError(f"the console needs a host, such as {LOOPBACK}, and a port from 0 to 65535")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for number in range(port, min(port + _PORTS_TRIED, 65536)) if port else ():
        with contextlib.suppress(OSError):
            return socket.create_server((host, number), family=family)
    try:
        return socket.create_server((host, 0), family=family)
    except OSError as error:
        raise RefusedError(f"the console can't listen on {host}: {error.strerror or error}") from error


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/"


def link_to(address: str, secret: str) -> str:
    """A browser sends a fragment to no server, and puts it in no referrer."""
    return f"{address}#{secret}"
