"""robostage host"""

import re
import signal
import sys
from pathlib import Path

from robostage import extras
from robostage.camera_host.host import Host
from robostage.camera_host.protocol import read_token
from robostage.camera_host.server import Server
from robostage.cli import terminal
from robostage.rig.hosts import HOST_PORT, TOKEN_FILE


def host(
    address: str = "127.0.0.1",
    port: int = HOST_PORT,
    token_file: Path = Path(TOKEN_FILE),
    spool: Path = Path("~/.local/state/robostage/spool"),
    light: str | None = None,
    ptpip: tuple[str, ...] = (),
) -> None:
    """Serve the Canons on this machine's USB to the main PC, until Ctrl-C.

    Args:
        address: Where to listen. The main PC needs this machine's address on the lab's network, or 0.0.0.0.
        port: The port to listen on.
        token_file: Holds the secret that each request must carry.
        spool: Where movies wait between their card and their take.
        light: The floodlight's relay, if it is on this machine: gpio:PIN, gpio-low:PIN or serial:PORT.
        ptpip: IPV4:PORT of each camera, if they are on the network and not on USB.
    """
    if not 0 < port < 2**16:
        terminal.bad_usage("host", "--port is from 1 to 65535")
    if wrong := [where for where in ptpip if not re.fullmatch(r"\d+(\.\d+){3}:\d+", where)]:
        terminal.bad_usage("host", f"write {wrong[0]!r} as IPV4:PORT")
    if light and not re.fullmatch(r"gpio(-low)?:\d+|serial:.+", light):
        terminal.bad_usage("host", "write --light as gpio:PIN, gpio-low:PIN or serial:PORT")
    extras.require("canon")
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: sys.exit())
    with Server(address, port, read_token(token_file.expanduser())) as server:
        server.host = Host(spool.expanduser(), ptpip, light)
        print(f"listening on {address}:{port}", file=sys.stderr)
        try:
            server.serve_forever()
        finally:
            server.host.close()


def main(arguments: list[str]) -> None:
    terminal.run("host", host, arguments)
