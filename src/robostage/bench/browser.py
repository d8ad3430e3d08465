"""The console in headless Chromium, as benchmarks and tests open it."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from robostage.errors import RefusedError
from robostage.jobs import children

_NAMES = "chromium", "chromium-browser", "google-chrome"
_FLAGS = [
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
]


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    if (program := next(filter(None, map(shutil.which, _NAMES)), None)) is None:
        raise RefusedError(f"none of {', '.join(_NAMES)} is on the PATH. Install Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser:
        yield browser


def open_page(browser: Browser, link: str) -> Page:
    """At a small laptop's size. `shown` in its window is the header of the pictures that it drew last."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.add_init_script("addEventListener('shown', ({detail}) => { window.shown = detail; })")
    page.goto(link)
    return page


@contextlib.contextmanager
def reviewing(folder: Path) -> Iterator[str]:
    """Runs `robostage review`, and gives its link."""
    command = [sys.executable, "-m", "robostage", "review", str(folder), "--headless", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=children.end_with_parent) as process:
        try:
            if not (process.stdout and (line := process.stdout.readline())):
                raise RefusedError(f"`robostage review {folder}` did not start")
            yield line.split()[-1]
        finally:
            process.terminate()
