"""robostage table"""

import dataclasses
import itertools
from pathlib import Path

from robostage import extras
from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.learning.campaign import Cell, Model, work_out
from robostage.learning.settings import Preset, Settings
from robostage.policy.card import Encoder, Head
from robostage.policy.tally import write_table
from robostage.rig.loader import load_lab
from robostage.rig.schema import TaskName
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.trials import Trial

METHODS: dict[str, tuple[Head, Encoder]] = {
    "BC (F)": ("bc", "fixed"),
    "DP (F)": ("diffusion", "fixed"),
    "BC (A)": ("bc", "arbitrary"),
    "DP (A)": ("diffusion", "arbitrary"),
}
_NOVEL = range(4)


@dataclasses.dataclass(frozen=True)
class Budget:
    """What each cell gets."""

    rig: str = "sim4"
    """A rig of the twin with four live cameras."""
    takes: int = 80
    """Demonstrations of each task."""
    dslrs: int = 4
    """Further views in each, from the rig's dome, for the arbitrary encoder."""
    preset: Preset = "cpu"
    """Of training."""
    steps: int | None = None
    """Of training, in the place of the preset's."""
    trials: int = 15
    """In each cell."""


def table(
    out: Path,
    tasks: tuple[TaskName, ...] = ("towel", "slippers", "bottle", "cable", "rope"),
    budget: terminal.Flat[Budget] = Budget(),
    json: bool = False,
) -> None:
    """Make table 3 of the Robo360 paper on the twin: simulate, train and evaluate. A run that was stopped carries on.

    Args:
        out: The folder for the takes, the policies, and table.csv and table.tex.
        tasks: Which tasks. More can be added later.
        json: Print the cells as JSON, and nothing else.
    """
    if not (2 <= budget.takes <= 100_000 and 1 <= budget.trials <= 100_000 and tasks):
        terminal.bad_usage("table", "give a task, --takes from 2 and --trials from 1, each up to 100,000")
    extras.require("train")
    Settings(preset=budget.preset, steps=budget.steps).completed()
    if len(load_lab(budget.rig).rig.live_cameras) < len(_NOVEL):
        raise RefusedError(f"{budget.rig} has fewer than {len(_NOVEL)} live cameras")
    tasks = tuple(dict.fromkeys(tasks))
    wanted = [_cell(out.absolute(), *each, budget) for each in itertools.product(tasks, METHODS, _NOVEL)]
    cells = work_out(out, dataclasses.asdict(budget), wanted)
    rows = [["method", "views", *tasks, "mean"]]
    for method, novel in itertools.product(METHODS, _NOVEL):
        rates = [cells[f"{task}/{method}/{novel}"]["success_rate"] for task in tasks]
        rows.append(
            [
                method,
                f"{novel} novel" if novel else "training",
                *(f"{r:.2f}" for r in (*rates, sum(rates) / len(rates))),
            ]
        )
    write_table(out / "table", rows, text_columns=2)
    if json:
        terminal.print_json(list(cells.values()))
    else:
        terminal.print_table(rows[0], rows[1:])


def _cell(out: Path, task: str, method: str, novel: int, budget: Budget) -> Cell:
    head, encoder = METHODS[method]
    model = Model(
        out / task / f"{head}-{encoder}.onnx",
        Demonstrations(task, budget.takes, out / task / "takes", budget.rig, dslrs=budget.dslrs),
        Settings(head, encoder, preset=budget.preset, steps=budget.steps),
    )
    trials = [Trial(str(model.path), budget.rig, task, seed, novel) for seed in range(budget.trials)]
    return Cell(f"{task}/{method}/{novel}", model, trials, {"task": task, "method": method, "novel_views": novel})


def main(arguments: list[str]) -> None:
    terminal.run("table", table, arguments)
