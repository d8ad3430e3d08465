"""robostage bench"""

import importlib
import sys
import tempfile
import typing
from pathlib import Path
from typing import Literal

from robostage import extras
from robostage.cli import terminal

Group = Literal[
    "capture",
    "control",
    "cameras",
    "sync",
    "calibration",
    "dataset",
    "console",
    "policy",
    "viewpoints",
    "splats",
    "hands",
    "grasps",
    "stereo",
]


def bench(group: Group | None = None, /, json: bool = False) -> None:
    """Measure RoboStage on this machine, on the twin. It takes some minutes.

    Args:
        group: What to measure. Without it, everything.
        json: Print JSON and nothing else.
    """
    if group not in ("viewpoints", "splats", "hands", "grasps", "stereo"):
        extras.require("ros")
    if group in (None, "console", "stereo"):
        extras.require("bench")
    rows = []
    for name in [group] if group else typing.get_args(Group):
        with tempfile.TemporaryDirectory(prefix="robostage-bench-") as scratch:
            for row in importlib.import_module(f"robostage.bench.{name}").measure(Path(scratch)):
                print(f"measured {row.name}", file=sys.stderr)
                rows.append(row)
    if json:
        terminal.print_json([row._asdict() for row in rows])
    else:
        cells = [(row.name, f"{row.value:.4g}", row.unit, row.method) for row in rows]
        terminal.print_table(["name", "value", "unit", "method"], cells)


def main(arguments: list[str]) -> None:
    terminal.run("bench", bench, arguments)
