"""A claim on a name is a socket in Linux's abstract namespace. Every user sees it, and it ends with its process."""

import errno
import socket


def try_claim(name: str) -> socket.socket | None:
    held = socket.socket(socket.AF_UNIX)
    try:
        held.bind(f"\0robostage/{name}")
    except OSError as error:
        held.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return held
