"""robostage takes"""

from pathlib import Path
from typing import Any

from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.takes.store import Store


def takes(folder: Path, /, json: bool = False) -> None:
    """List the takes in a folder, oldest first. A take whose recorder died is recovered.

    Args:
        folder: The folder that the takes were recorded into.
        json: Print JSON and nothing else.
    """
    store = Store(folder)
    problems, summaries = store.recover(), []
    for take in store.takes():
        try:
            summaries.append(take.summary())
        except (RefusedError, OSError) as error:
            problems.append(str(error))
    if json:
        terminal.print_json(summaries)
    elif summaries:
        print_takes(summaries)
    elif not problems:
        print(f"There are no takes in {store.path}")
    if problems:
        raise RefusedError("\n".join(dict.fromkeys(problems)))


def print_takes(summaries: list[dict[str, Any]]) -> None:
    columns = {
        "take": [take["id"] for take in summaries],
        "status": [take["status"] for take in summaries],
        "seconds": [f"{take['duration_s']:.1f}" for take in summaries],
        "views": [f"{take['live_cameras']} + {take['movies']}" for take in summaries],
        "label": [take["label"] for take in summaries],
        "task": [take["task"] for take in summaries],
        "findings": ["; ".join(finding["message"] for finding in take["findings"][:3]) for take in summaries],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    terminal.print_table(list(columns), zip(*columns.values(), strict=True))


def main(arguments: list[str]) -> None:
    terminal.run("takes", takes, arguments)
