"""Many policies simulated for, trained and tried on the twin, in one folder, so that a run that stops carries on."""

import itertools
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from robostage import files
from robostage.errors import RefusedError
from robostage.jobs import workers
from robostage.learning.settings import Settings
from robostage.learning.syllabus import gather
from robostage.policy.runtime import Policy
from robostage.policy.tally import tally
from robostage.takes.catalogue import Selection
from robostage.twin import evaluation
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.stage_maps import draw_map
from robostage.twin.trials import Outcome, Trial


class Model(NamedTuple):
    path: Path
    takes: Demonstrations
    settings: Settings


class Cell(NamedTuple):
    key: str
    model: Model
    trials: Sequence[Trial]
    about: dict[str, Any]
    map_path: Path | None = None


def work_out(out: Path, budget: dict[str, Any], cells: Sequence[Cell]) -> dict[str, Any]:
    """The tally of these cells and of earlier ones, by key. Cells that share takes are to be next to each other."""
    out.mkdir(parents=True, exist_ok=True)
    if (lock := files.try_lock(out / ".lock")) is None:
        raise RefusedError(f"another run is using {out}")
    with lock:
        path = out / "cells.json"
        log = _read(path) if path.exists() else {"budget": budget, "cells": {}}
        if log["budget"] != budget:
            raise RefusedError(
                f"{out} holds a table with another budget, {log['budget']}. Give that, or another folder"
            )
        files.write_whole(path, json.dumps(log, indent=1))
        lacking = [cell for cell in cells if cell.key not in log["cells"]]
        for takes, sharing in itertools.groupby(lacking, lambda cell: cell.model.takes):
            own = list(sharing)
            train_all(takes, list(dict.fromkeys(cell.model for cell in own)))
            for key, result in _tried(own):
                log["cells"][key] = result
                files.write_whole(path, json.dumps(log, indent=1))
    return log["cells"]


def _read(path: Path) -> Any:
    try:
        log = json.loads(path.read_bytes())
        return {"budget": log["budget"], "cells": dict(log["cells"])}
    except (ValueError, KeyError, TypeError) as error:
        raise RefusedError(f"{path} is damaged. Remove it, and the policies that are there are tried again") from error


def _train(model: Model) -> None:
    from robostage.learning import job

    job.train(job.Job([model.takes.folder], model.path, model.settings))


def train_all(takes: Demonstrations, models: list[Model]) -> None:
    """Those that have no file yet, side by side, since a small network gets little from a second core."""
    if not (models := [model for model in models if not model.path.exists()]):
        return
    print(f"== training {', '.join(model.path.stem for model in models)} on {takes.folder}", file=sys.stderr)
    takes.fill()
    models = sorted(models, key=lambda model: model.settings.encoder == "fixed")  # the slowest first
    gather(
        [takes.folder], Selection(), models[0].settings.completed(), None
    )  # or each would wait for the other's cache
    for model, result in workers.each(_train, models):
        if isinstance(result, RefusedError):
            raise RefusedError(f"{model.path}: {result}")
    for cache in takes.folder.glob("*/derived/frames-*"):  # ten times the size of the takes
        shutil.rmtree(cache)


def _tried(cells: list[Cell]) -> Iterator[tuple[str, dict[str, Any]]]:
    outcomes: dict[Trial, Outcome] = {}
    for trial, outcome in evaluation.as_they_end(list(dict.fromkeys(t for cell in cells for t in cell.trials))):
        outcomes[trial] = outcome
        for cell in cells:
            if trial in cell.trials and all(each in outcomes for each in cell.trials):
                stages, card = [outcomes[each].stage for each in cell.trials], Policy(cell.model.path, "cpu").card
                if cell.map_path:
                    draw_map(cell.map_path, cell.key.replace("/", ": "), [(t, outcomes[t]) for t in cell.trials])
                yield cell.key, cell.about | {"train_s": card.train_s, "each": stages} | tally(stages)
