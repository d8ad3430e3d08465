"""robostage review"""

import contextlib
import signal
from pathlib import Path

from robostage.cli import terminal
from robostage.console import access
from robostage.console.server import Console
from robostage.console.shelf import Shelf
from robostage.errors import RefusedError
from robostage.takes.store import Store


def review(
    folder: Path = Path("takes"), /, host: str = access.LOOPBACK, port: int = access.PORT, headless: bool = False
) -> None:
    """Scrub and label takes in the console's page, until Ctrl-C. It needs no graph, and no ROS.

    Args:
        folder: A folder of takes, or one take.
        host: The address that the page is served on.
        port: Its port, or the next that is free. 0 is any.
        headless: Only print the link, and open no browser.
    """
    if not (store := Store(folder)).takes():
        raise RefusedError(f"{store.path} holds no takes")
    with (
        contextlib.closing(Console(Shelf(store.path), None, host, port)) as console,
        contextlib.suppress(KeyboardInterrupt),
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        terminal.show_link(console.link, open_it=not headless)
        signal.pause()


def main(arguments: list[str]) -> None:
    terminal.run("review", review, arguments)
