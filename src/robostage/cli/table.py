"""robostage table"""

import dataclasses
import itertools
import json as json_format
import shutil
import sys
from pathlib import Path
from typing import Any

from robostage import extras, files
from robostage.cli import terminal
from robostage.cli.simulate import add_takes
from robostage.errors import RefusedError
from robostage.learning.settings import Preset, Settings
from robostage.policy.card import Encoder, Head
from robostage.policy.runtime import Policy
from robostage.policy.tally import tally, write_table
from robostage.rig.loader import load_lab
from robostage.rig.schema import TaskName
from robostage.takes.store import Store
from robostage.twin import evaluation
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
    takes: int = 100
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
    out.mkdir(parents=True, exist_ok=True)
    if (lock := files.try_lock(out / ".lock")) is None:
        raise RefusedError(f"another run is using {out}")
    with lock:
        log, cells = out / "cells.json", dict[str, Any]()
        if log.exists():
            kept = json_format.loads(log.read_bytes())
            if kept["budget"] != dataclasses.asdict(budget):
                raise RefusedError(
                    f"{out} holds a table with another budget, {kept['budget']}. Give that, or another folder"
                )
            cells = kept["cells"]

        def save() -> None:
            files.write_whole(log, json_format.dumps({"budget": dataclasses.asdict(budget), "cells": cells}, indent=1))

        save()
        for task in tasks:
            for method, novel in itertools.product(METHODS, _NOVEL):
                if (key := f"{task}/{method}/{novel}") not in cells:
                    cells[key] = _cell(out.absolute() / task, task, method, novel, budget)
                    save()
            for cache in (out / task).glob("takes/*/derived/frames-*"):  # ten times the size of the takes
                shutil.rmtree(cache)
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
        terminal.print_json([cell for cell in cells.values() if cell["task"] in tasks])
    else:
        terminal.print_table(rows[0], rows[1:])


def _cell(folder: Path, task: str, method: str, novel: int, budget: Budget) -> dict[str, Any]:
    (head, encoder), takes = METHODS[method], folder / "takes"
    print(f"== {task}, {method}, {novel} novel views", file=sys.stderr)
    if not (policy := folder / f"{head}-{encoder}.onnx").exists():
        from robostage.learning import job

        if (lacking := budget.takes - (len(Store(takes).takes()) if takes.exists() else 0)) > 0:
            add_takes(task, lacking, takes, budget.rig, dslrs=budget.dslrs)
        job.train(job.Job([takes], policy, Settings(head, encoder, preset=budget.preset, steps=budget.steps)))
    outcomes = evaluation.run_all([Trial(str(policy), budget.rig, task, seed, novel) for seed in range(budget.trials)])
    about = {"task": task, "method": method, "novel_views": novel, "train_s": Policy(policy, "cpu").card.train_s}
    return about | tally(each.stage for each in outcomes)


def main(arguments: list[str]) -> None:
    terminal.run("table", table, arguments)
