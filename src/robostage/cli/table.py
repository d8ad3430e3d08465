"""robostage table"""

import dataclasses
import itertools
from pathlib import Path

from robostage import extras
from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.experiments.campaign import Cell, Model, work_out
from robostage.learning.settings import Preset, Settings
from robostage.policy.card import Encoder, Head
from robostage.policy.tally import tally, write_table
from robostage.rig.loader import load_lab
from robostage.rig.schema import TaskName
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.evaluation import series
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
    as_published: bool = False
    """With no auxiliary target, and one step at a time for behaviour cloning, as the paper's policies are."""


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
    lines = list(itertools.product(METHODS, _NOVEL))
    named = dict.fromkeys(cell["task"] for cell in cells.values())
    done = [task for task in named if all(f"{task}/{method}/{novel}" in cells for method, novel in lines)]
    rows = [["method", "views", *done, "mean", "95% from", "to"]]
    for method, novel in lines:
        own = [cells[f"{task}/{method}/{novel}"] for task in done]
        mean = tally(stage for cell in own for stage in cell["each"])
        rates = *(cell["success_rate"] for cell in own), mean["success_rate"], *mean["interval"]
        rows.append([method, f"{novel} novel" if novel else "training", *(f"{rate:.2f}" for rate in rates)])
    write_table(out / "table", rows, text_columns=2)
    if json:
        terminal.print_json([cells[cell.key] for cell in wanted])
    else:
        terminal.print_table(rows[0], rows[1:])


def _cell(out: Path, task: str, method: str, novel: int, budget: Budget) -> Cell:
    head, encoder = METHODS[method]
    settings = Settings(head, encoder, preset=budget.preset, steps=budget.steps)
    if budget.as_published:
        settings = dataclasses.replace(settings, aux="off", chunk=1 if head == "bc" else settings.chunk)
    model = Model(
        out / task / f"{head}-{encoder}.onnx",
        Demonstrations(task, budget.takes, out / task / "takes", budget.rig, dslrs=budget.dslrs),
        settings,
    )
    trials = series(Trial(str(model.path), budget.rig, task, 0, novel), budget.trials)
    return Cell(f"{task}/{method}/{novel}", model, trials, {"task": task, "method": method, "novel_views": novel})


def main(arguments: list[str]) -> None:
    terminal.run("table", table, arguments)
