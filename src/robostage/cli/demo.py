"""robostage demo"""

import contextlib
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from robostage import extras
from robostage.cli import terminal
from robostage.cli.takes import print_takes
from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.media.contact_sheet import write_contact_sheet
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.health import health_by_node
from robostage.rig.loader import load_lab
from robostage.takes.take import Take
from robostage.takes.views import views_before_end

if TYPE_CHECKING:
    from robostage.nodes.twin_session import Graph

_MAX_TAKES = 10_000
_UNWATCHED_S = 3.0  # for a page that is only being reloaded
_CARRYING_BEFORE_END_S = 3.8  # when the hand has the block in the air


def demo(
    takes: int = 2,
    out: Path = Path("takes"),
    seed: int = 0,
    rig: str = "sim",
    headless: bool = False,
    json: bool = False,
) -> None:
    """Open the console on the twin, in a ROS domain of its own. A scripted hand records takes until you take over.

    Args:
        takes: How many to record.
        out: The folder to add them to.
        seed: Where the objects start. Each further take adds one.
        rig: sim, sim86, or a rig file whose devices are the twin's.
        headless: Only record the takes, with no console.
        json: The same, and print the takes as JSON and nothing else.
    """
    if not 1 <= takes <= _MAX_TAKES or not 0 <= seed < 2**31:
        terminal.bad_usage("demo", f"--takes is from 1 to {_MAX_TAKES}, and --seed from 0 to {2**31 - 1}")
    if not (described := load_lab(rig).rig).simulated:
        raise RefusedError(f"{rig} is a real rig, and the demo only runs on the twin")
    extras.require("ros")
    from robostage.nodes.twin_session import private_graph
    from robostage.twin.darkroom import develop_now
    from robostage.twin.tasks.catalogue import task_of

    has_console, task = not (headless or json), task_of(described).text
    print("Starting the capture graph on the twin", file=sys.stderr)
    arguments = {"rig": rig, "out": out, "seed": seed, "repeat": "false", "console": str(has_console).lower()}
    with private_graph("capture", arguments) as graph:
        graph.wait_until_ready()
        graph.client.call("/safety/resume")  # an emulated arm starts stopped
        if has_console:
            terminal.show_link(graph.console_link(), open_it=True)
            with contextlib.suppress(KeyboardInterrupt):
                recorded = _record(graph, task, takes, may_be_cut_short=True)
                _await_movies(graph, recorded)
                _report(recorded, json)
                _stay(graph)
            return
        recorded = _record(graph, task, takes, may_be_cut_short=False)
        if described.canons:
            _await_movies(graph, recorded)
    for take in recorded:
        if take.lacks_twin_movies():  # even a graph that idles would leave them little of two cores
            print(f"Drawing the DSLR movies of {take.path.name}", file=sys.stderr)
            develop_now(take)
    _report(recorded, json)


def _record(graph: "Graph", task: str, count: int, may_be_cut_short: bool) -> list[Take]:
    from robostage.nodes.twin_session import Demonstrator

    demonstrator, recorded = Demonstrator(graph), list[Take]()
    try:
        while len(recorded) < count and not demonstrator.is_taken_over:
            print(f"Recording take {len(recorded) + 1} of {count}", file=sys.stderr)
            recorded.append(demonstrator.record(task))
    except RefusedError as error:
        if not may_be_cut_short:
            raise
        print(f"The scripted hand has stopped: {error}", file=sys.stderr)
    graph.client.set_parameters("director", operator="")
    return recorded


def _await_movies(graph: "Graph", recorded: list[Take]) -> None:
    from robostage.nodes.twin_session import wait_for_movies

    counting = graph.client.every(5.0, lambda: print(f"  {_movies(recorded)} so far", file=sys.stderr))
    print(f"Waiting for {sum(len(take.record().dslrs) for take in recorded)} DSLR movies", file=sys.stderr)
    for take in recorded:
        wait_for_movies(graph.client, graph.client.status(topics.DSLR_STATUS), take.path.name)
    counting.cancel()
    print(file=sys.stderr)


def _report(recorded: list[Take], json: bool) -> None:
    for take in recorded:
        process(take)
    summaries = [take.summary() for take in recorded]
    views = views_before_end(recorded[-1], _CARRYING_BEFORE_END_S) if recorded else {}
    if views:
        write_contact_sheet(sheet := recorded[-1].path / "derived" / "contact_sheet.png", views)
    if json:
        terminal.print_json(summaries)
    elif recorded:
        print_takes(summaries)
        print(f"\nContact sheet: {sheet}" if views else "")


def _stay(graph: "Graph") -> None:
    """At a terminal until Ctrl-C. A script goes on once no page is open."""
    watched_s = time.monotonic()

    def hear(message: msg.DiagnosticArray) -> None:
        nonlocal watched_s
        if (console := health_by_node(message).get("console")) and console["pages"] != "0":
            watched_s = time.monotonic()

    graph.client.subscribe(topics.DIAGNOSTICS, hear)
    if is_at_terminal := sys.stdin.isatty() and sys.stdout.isatty():
        print(f"The arm is yours, at {graph.console_link()}\nCtrl-C ends the demo.")
    graph.client.wait(lambda: not is_at_terminal and time.monotonic() - watched_s > _UNWATCHED_S, float("inf"))


def _movies(takes: list[Take]) -> int:
    return sum(len(list(take.path.glob("video/*/000.*"))) for take in takes)


def main(arguments: list[str]) -> None:
    terminal.run("demo", demo, arguments)
