"""The console: what a viewer costs control, how fast a take is scrubbed, and a long session with crashes."""

import contextlib
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Browser

from robostage.bench import console_soak
from robostage.bench.browser import chromium, open_page, reviewing
from robostage.bench.control_delays import Stand, latencies_ms
from robostage.bench.mock_takes import mock_take
from robostage.bench.row import Row
from robostage.dataset.processing import process
from robostage.jobs import priority
from robostage.nodes.twin_session import private_graph

_ROUNDS, _SAMPLES = 4, 250
_SEEKS = 40
_SEEK = """async (shares) => {
  const slider = document.querySelector("#row"), times = [];
  for (const share of shares) {
    const row = Math.round(share * slider.max), start = performance.now();
    await new Promise((resolve) => {
      addEventListener("shown", ({detail}) => detail.row === row && resolve());
      slider.value = row;
      slider.dispatchEvent(new Event("input"));
    });
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - start);
  }
  return times;
}"""


def measure(scratch: Path) -> Iterator[Row]:
    with chromium() as browser:
        yield from added_latency(browser, scratch / "latency")
        yield from seeks(browser, scratch)
        yield from console_soak.measure(browser, scratch)


@contextlib.contextmanager
def _as_a_controller() -> Iterator[None]:
    """This process stands in for the Vive's node, so it runs as that does."""
    priority.run_first()
    try:
        yield
    finally:
        for thread in psutil.Process().threads():
            with contextlib.suppress(OSError):
                os.sched_setscheduler(thread.id, os.SCHED_OTHER, os.sched_param(0))


@contextlib.contextmanager
def _frozen(browser: Browser) -> Iterator[None]:
    session = browser.new_browser_cdp_session()
    processes = [psutil.Process(each["id"]) for each in session.send("SystemInfo.getProcessInfo")["processInfo"]]
    with contextlib.ExitStack() as stack:
        for each in processes:
            each.suspend()
            stack.callback(each.resume)
        yield


def added_latency(browser: Browser, out: Path) -> Iterator[Row]:
    found: dict[str, list[float]] = {"none": [], "watching": [], "stalled": []}
    with private_graph("capture", {"rig": "emulated", "teleop": "external", "out": out, "console_port": 0}) as graph:
        stand = Stand(graph)
        with stand.hand, stand.policy, _as_a_controller():
            stand.resume()
            for _ in range(_ROUNDS):
                found["none"] += latencies_ms(stand, _SAMPLES)
                with open_page(browser, graph.console_link()) as page:
                    page.wait_for_function("() => window.shown?.in_3d && shown.tiles.length")
                    found["watching"] += latencies_ms(stand, _SAMPLES)
                    with _frozen(browser):
                        found["stalled"] += latencies_ms(stand, _SAMPLES)
                stand.pause(1.0)
    p99_ms = {viewer: float(np.percentile(each, 99)) for viewer, each in found.items()}
    scheduling = f"with{'' if priority.may_run_in_real_time() else 'out'} real-time priority"
    each = ", ".join(f"{viewer} {value:.2f}" for viewer, value in p99_ms.items())
    how = (
        "to the p99 from a controller sample to the emulated box, against a console with no page open, by "
        "Chromium on this machine, watching or "
        f"frozen. {_ROUNDS} rounds of {_SAMPLES} samples each, {scheduling}: {each}"
    )
    yield Row("console.added_latency_ms", max(p99_ms["watching"], p99_ms["stalled"]) - p99_ms["none"], "ms", how)


def seeks(browser: Browser, scratch: Path) -> Iterator[Row]:
    rig = console_soak.write_rig(scratch / "twelve.yaml", dslrs=9)
    command = [sys.executable, "-m", "robostage", "demo", "--headless", "--takes", "1", "--rig", str(rig)]
    subprocess.run([*command, "--out", scratch / "twelve"], check=True, capture_output=True)
    process(mock_take(scratch / "full_hd", 4, 0, 12, (1920, 1080)))
    how = f"median of {_SEEKS} jumps in a row, from the slider's event until Chromium has drawn all 12 views"
    fresh_ms, _ = _seek_times_ms(browser, scratch / "twelve")
    yield Row("console.seek_ms", fresh_ms, "ms", f"{how}. A twin take of 3 RGB-D cameras and 9 DSLRs, just opened")
    fresh_ms, prepared_ms = _seek_times_ms(browser, scratch / "full_hd")
    yield Row(
        "console.seek_1080p_fresh_ms", fresh_ms, "ms", "the same for twelve drawn 1080p movies of 4 s, just opened"
    )
    yield Row("console.seek_1080p_ms", prepared_ms, "ms", "the same, once their small pictures have been made ahead")


def _seek_times_ms(browser: Browser, folder: Path) -> tuple[float, float]:
    shares = np.random.default_rng(0).permutation(np.linspace(0.02, 1, _SEEKS)).tolist()
    with reviewing(folder) as link, open_page(browser, link) as page:
        page.wait_for_function("() => window.shown?.in_3d && shown.tiles.length === 12")
        fresh_ms = statistics.median(page.evaluate(_SEEK, shares))
        while not page.evaluate("shown.prepared"):
            page.wait_for_timeout(1000)
            page.evaluate(_SEEK, shares[:1])
        return fresh_ms, statistics.median(page.evaluate(_SEEK, shares[::-1]))
