"""Fifty takes from the console's keys, with a node killed in every fifth."""

import contextlib
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
import yaml
from playwright.sync_api import Browser, Page

from robostage.bench.browser import open_page
from robostage.bench.row import Row
from robostage.dataset.episode import Episode
from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import Graph, private_graph
from robostage.takes.catalogue import summaries_of
from robostage.takes.store import Store

_TAKES, _KILL_EVERY = 50, 5
_LEAK_MB_PER_TAKE, _MOVED_RAD = 0.5, 0.02
_PATIENCE_S, _BACKLOG_S = 60.0, 600.0


def write_rig(path: Path, dslrs: int) -> Path:
    rig = yaml.safe_load((share_dir() / "params/rigs/sim.yaml").read_bytes())
    rig["dome"]["count"] = dslrs
    path.write_text(yaml.safe_dump(rig))
    return path


def _processes(graph: Graph) -> dict[psutil.Process, str]:
    """Each with its module and first argument."""
    found = {}
    for each in psutil.Process(graph.process.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found[each] = " ".join(each.cmdline()[2:4])
    return found


def _nodes(graph: Graph) -> dict[psutil.Process, str]:
    return {
        each: name.split()[1] for each, name in _processes(graph).items() if name.startswith("robostage.nodes.main ")
    }


class _Operator:
    """Acts only by the page's keys, and knows only what the page shows."""

    def __init__(self, page: Page, graph: Graph) -> None:
        self._page, self._graph = page, graph

    def shows(self, selector: str, text: str) -> bool:
        return self._page.is_hidden("#offline") and text in self._page.inner_text(selector)

    def pause(self, duration_s: float) -> None:
        self._graph.client.wait(lambda: False, duration_s)

    def press_until(self, key: str, may_press: Callable[[], bool], is_done: Callable[[], bool]) -> None:
        started_s, pressed_s = time.monotonic(), 0.0
        while not is_done():
            if time.monotonic() - started_s > _PATIENCE_S:
                raise self._graph.failure(f"the page is stuck at {self._page.inner_text('header')!r}")
            if time.monotonic() - pressed_s > 3 and may_press():
                self._page.keyboard.press(key)
                pressed_s = time.monotonic()
            self.pause(0.1)

    def start(self) -> str:
        """Returns the take's number."""
        self.press_until("r", lambda: True, lambda: self.shows("#arm-state", "holding"))
        self.press_until(
            "Enter", lambda: self.shows("#take-state", "Ready"), lambda: self.shows("#take-state", "Recording")
        )
        return self._page.inner_text("#take-state").split()[2]

    def hold(self, key: str) -> None:
        self._page.keyboard.down(key)
        self._graph.client.wait(lambda: self.shows("#arm-state", "following"), 3.0)
        self.pause(0.6)
        self._page.keyboard.up(key)

    def finish(self) -> None:
        """The label's key is pressed once, as soon as the page is there to take it."""
        self.press_until("", lambda: False, lambda: self.shows("#take-state", "Re"))
        self._page.keyboard.press("y")
        self.press_until("", lambda: False, lambda: self.shows("#take-state", "Ready"))

    def rest(self) -> None:
        """Until the movies and verdicts are in."""
        client, dslrs = self._graph.client, Status(self._graph.client, topics.DSLR_STATUS)
        client.wait(lambda: dslrs["pending_takes"] == "0", _BACKLOG_S)
        deadline_s, busy_s = time.monotonic() + _BACKLOG_S, time.monotonic()
        while time.monotonic() < min(busy_s + 3, deadline_s):
            self.pause(0.2)
            busy_s = time.monotonic() if "robostage process" in _processes(self._graph).values() else busy_s


def measure(browser: Browser, scratch: Path) -> Iterator[Row]:
    out, chance, numbers, killed = scratch / "soak", random.Random(0), [], []
    arguments = {
        "rig": write_rig(scratch / "four.yaml", dslrs=1),
        "out": out,
        "teleop": "console",
        "console_port": 18360,
    }
    sizes_mb: dict[object, list[tuple[int, float]]] = {}
    with private_graph("capture", arguments) as graph, open_page(browser, graph.console_link()) as page:
        graph.wait_until_ready()
        operator, ever, session = _Operator(page, graph), _processes(graph), page.context.new_cdp_session(page)
        at_first, tools = len(ever), deque[msg.PoseStamped](maxlen=1)
        graph.client.subscribe(topics.TOOL_POSE, tools.append, topics.NEWEST._replace(depth=1))
        for count in range(1, _TAKES + 1):
            numbers.append(operator.start())
            there, back = "da" if graph.client.wait(lambda: tools, 5) and tools[-1].pose.position.y < 0 else "ad"
            operator.hold(there)
            ever |= _processes(graph)
            if count % _KILL_EVERY == 0:
                victim, name = chance.choice(sorted(_nodes(graph).items(), key=lambda each: (each[1], each[0].pid)))
                victim.kill()
                killed.append(name)
                operator.pause(3.0)
            operator.hold(back)
            operator.finish()
            session.send("HeapProfiler.collectGarbage")
            sizes_mb.setdefault("the page", []).append((count, session.send("Runtime.getHeapUsage")["usedSize"] / 1e6))
            for each, name in _nodes(graph).items():
                with contextlib.suppress(psutil.Error):
                    memory = each.memory_info()
                    sizes_mb.setdefault((name, each.pid), []).append((count, (memory.rss - memory.shared) / 1e6))
        page.close()
        operator.rest()
        leaked = max(len(_processes(graph)) - at_first, 0)
    leaked += len(psutil.wait_procs(ever, timeout=5)[1])
    lost = [
        number
        for count, number in enumerate(numbers, 1)
        if not _is_whole(out, number, was_hit=count % _KILL_EVERY == 0)
    ]
    # Of each that lived for twenty takes, over the second half of its life, when its caches are full.
    growth = {who: _slope(own[len(own) // 2 :]) for who, own in sizes_mb.items() if len(own) >= 20}
    growing, fastest = (
        [who for who, mb in growth.items() if mb > _LEAK_MB_PER_TAKE],
        max(growth, key=growth.__getitem__),
    )
    how = (
        f"in {_TAKES} takes by the page's keys: {len(lost)} that lack their label, movie or moves, {leaked} "
        "leaked processes, "
        f"and {len(growing)} of {len(growth)} processes growing by over {_LEAK_MB_PER_TAKE} MB a take (the most was "
        f"{growth[fastest]:.2f}, by {fastest[0] if isinstance(fastest, tuple) else fastest}). Killed: "
        f"{', '.join(killed)}"
    )
    yield Row("console.soak_faults", len(lost) + leaked + len(growing), "faults", how)
    spared = [take["verdict"] for count, take in enumerate(summaries_of(Store(out))[0], 1) if count % _KILL_EVERY]
    how = "of those that no kill hit, with the twin and a browser that has no graphics card on the same cores"
    yield Row("console.soak_good", spared.count("good") / len(spared), "share", how)


def _slope(sizes_mb: list[tuple[int, float]]) -> float:
    return (sizes_mb[-1][1] - sizes_mb[0][1]) / (sizes_mb[-1][0] - sizes_mb[0][0])


def _is_whole(out: Path, number: str, was_hit: bool) -> bool:
    """One that a kill hit needs only its first move."""
    for take in summaries_of(Store(out))[0]:
        is_kept = take["status"] == "complete" and take["verdict"] != "unusable"
        if take["id"].startswith(number) and (take["label"], take["movies"]) == ("success", 1) and (is_kept or was_hit):
            with contextlib.suppress(RefusedError), Episode(take["path"]) as episode:
                base_rad = episode.position[:, 0]
                there_rad = np.ptp(np.maximum.accumulate(base_rad)), np.ptp(np.minimum.accumulate(base_rad))
                back_rad = base_rad.max() - base_rad[-1], base_rad[-1] - base_rad.min()
                return any(
                    a > _MOVED_RAD and (was_hit or b > _MOVED_RAD) for a, b in zip(there_rad, back_rad, strict=True)
                )
    return False
