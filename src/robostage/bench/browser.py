"""The console in headless Chromium, as benchmarks and tests open it."""

import contextlib
import shutil
from collections.abc import Iterator

from playwright.sync_api import Browser, Page, sync_playwright

from robostage.errors import RefusedError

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
