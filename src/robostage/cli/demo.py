"""robostage demo"""

import os
import sys
import webbrowser
from pathlib import Path

from robostage import extras
from robostage.cli import terminal
from robostage.cli.takes import print_takes
from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.media.contact_sheet import write_contact_sheet
from robostage.rig.loader import load_lab
from robostage.takes.take import Take
from robostage.takes.views import views_before_end

_MAX_TAKES = 10_000
_CARRYING_BEFORE_END_S = 3.8  # when the hand has the block in the air


def demo(
    takes: int = 2,
    out: Path = Path("takes"),
    seed: int = 0,
    rig: str = "sim",
    headless: bool = False,
    json: bool = False,
) -> None:
    """Record demonstrations on the twin, in a ROS domain of their own.

    Args:
        takes: How many to record.
        out: The folder to add them to.
        seed: Where the objects start. Each further take adds one.
        rig: sim, sim86, or a rig file whose devices are the twin's.
        headless: Don't open the contact sheet at the end.
        json: Print the takes as JSON, and nothing else.
    """
    if not 1 <= takes <= _MAX_TAKES or not 0 <= seed < 2**31:
        terminal.bad_usage("demo", f"--takes is from 1 to {_MAX_TAKES}, and --seed from 0 to {2**31 - 1}")
    if not load_lab(rig).rig.simulated:
        raise RefusedError(f"{rig} is a real rig, and the demo only runs on the twin")
    recorded = _record(takes, {"rig": rig, "out": out, "seed": seed, "repeat": "false", "console": "false"})
    for take in recorded:
        process(take)
    summaries = [take.summary() for take in recorded]
    sheet = recorded[-1].path / "derived" / "contact_sheet.png"
    if views := views_before_end(recorded[-1], _CARRYING_BEFORE_END_S):
        write_contact_sheet(sheet, views)
    if json:
        terminal.print_json(summaries)
        return
    print_takes(summaries)
    if views:
        print(f"\nContact sheet: {sheet}")
        if not headless and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            webbrowser.open(sheet.as_uri())


def _record(count: int, arguments: dict[str, object]) -> list[Take]:
    extras.require("ros")
    from robostage.nodes.twin_session import Demonstrator, private_graph
    from robostage.twin.pick_place import TASK_TEXT

    print("Starting the capture graph on the twin", file=sys.stderr)
    with private_graph("capture", arguments) as graph:
        demonstrator, recorded = Demonstrator(graph), []
        graph.wait_until_ready()
        graph.client.call("/safety/resume")  # an emulated arm starts stopped
        for number in range(1, count + 1):
            print(f"Recording take {number} of {count}", file=sys.stderr)
            recorded.append(demonstrator.record(TASK_TEXT))
        graph.client.every(5.0, lambda: print(f"  {_movies(recorded)} so far", file=sys.stderr))
        print(f"Drawing {count * len(recorded[0].record().dslrs)} DSLR movies", file=sys.stderr)
        for take in recorded:
            demonstrator.wait_for_movies(take)
    print(file=sys.stderr)
    return recorded


def _movies(takes: list[Take]) -> int:
    return sum(len(list(take.path.glob("video/*/000.*"))) for take in takes)


def main(arguments: list[str]) -> None:
    terminal.run("demo", demo, arguments)
