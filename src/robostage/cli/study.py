"""robostage study"""

import dataclasses
from pathlib import Path
from typing import Any

from robostage import extras
from robostage.cli import terminal
from robostage.experiments.campaign import Cell, Model, work_out
from robostage.learning.settings import Preset, Settings
from robostage.policy.tally import write_table
from robostage.rig.loader import load_lab
from robostage.rig.schema import TaskName
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.evaluation import series
from robostage.twin.trials import Trial
from robostage.twin.viewpoints import STUDIES, TrainingSet
from robostage.twin.world import World

METHODS: dict[str, tuple[TrainingSet, dict[str, Any]]] = {
    "plain": ("one", {"encoder": "arbitrary"}),
    "crop": ("one", {"encoder": "arbitrary", "augment": ("crop",)}),
    "augmented": ("one", {"encoder": "arbitrary", "augment": ("all",)}),
    "curriculum": ("one", {"encoder": "arbitrary", "augment": ("crop",), "augment_schedule": "curriculum"}),
    "rays": ("one", {"encoder": "rays"}),
    "keypoints": ("one", {"encoder": "keypoints"}),
    "multi-view": ("cap", {"encoder": "arbitrary"}),
}
_TESTS = "training", *STUDIES, "other side"


@dataclasses.dataclass(frozen=True)
class Budget:
    """What each method gets."""

    task: TaskName = "pick_place"
    """Its object starts on the arm's left, except in the last column."""
    rig: str = "sim4"
    """A rig of the twin."""
    takes: int = 80
    """Demonstrations."""
    preset: Preset = "cpu"
    """Of training."""
    steps: int | None = None
    """Of training, in the place of the preset's."""
    trials: int = 50
    """In each cell of the table, at least."""


def study(
    out: Path, methods: tuple[str, ...] = tuple(METHODS), budget: terminal.Flat[Budget] = Budget(), json: bool = False
) -> None:
    """Compare ways to make a policy work from new viewpoints, on the twin. A run that was stopped carries on.

    Args:
        out: The folder for the takes, the policies, their maps, and table.csv and table.tex.
        methods: Which of them. More can be added later.
        json: Print the cells as JSON, and nothing else.
    """
    if not (2 <= budget.takes <= 100_000 and 1 <= budget.trials <= 100_000 and methods and {*methods} <= {*METHODS}):
        terminal.bad_usage(
            "study",
            f"--takes is from 2 and --trials from 1, each up to 100,000, and --methods among {', '.join(METHODS)}",
        )
    extras.require("train")
    Settings(preset=budget.preset, steps=budget.steps).completed()
    World(load_lab(budget.rig, task=budget.task), side="right")  # refuses a task with no sides, before the work
    wanted = [cell for method in METHODS if method in methods for cell in _cells(out.absolute(), method, budget)]
    cells = work_out(out, dataclasses.asdict(budget), wanted)
    done = [method for method in METHODS if all(f"{method}/{test}" in cells for test in _TESTS)]
    rows = [
        ["method", *_TESTS],
        *([m, *(f"{cells[f'{m}/{test}']['success_rate']:.2f}" for test in _TESTS)] for m in done),
    ]
    write_table(out / "table", rows, text_columns=1)
    if json:
        terminal.print_json([cells[cell.key] for cell in wanted])
    else:
        terminal.print_table(rows[0], rows[1:])


def _cells(out: Path, method: str, budget: Budget) -> list[Cell]:
    viewpoints, options = METHODS[method]
    takes = Demonstrations(
        budget.task, budget.takes, out / f"takes-{viewpoints}", budget.rig, viewpoints=viewpoints, side="left"
    )
    model = Model(out / f"{method}.onnx", takes, Settings(preset=budget.preset, steps=budget.steps, **options))
    first = Trial(str(model.path), budget.rig, budget.task, 0, side="left")
    tests = [series(first, budget.trials, each) for each in (None, *STUDIES)] + [
        series(first._replace(side="right"), budget.trials)
    ]
    return [
        Cell(
            f"{method}/{test}",
            model,
            trials,
            {"method": method, "test": test},
            out / f"{method}-{test.replace(' ', '-')}.png",
        )
        for test, trials in zip(_TESTS, tests, strict=True)
    ]


def main(arguments: list[str]) -> None:
    terminal.run("study", study, arguments)
