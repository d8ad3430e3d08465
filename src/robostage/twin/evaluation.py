"""Many trials of a policy, over the cores."""

import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from robostage.errors import RefusedError
from robostage.jobs import workers as pool
from robostage.policy.card import Card, cameras_for
from robostage.rig.loader import load_lab
from robostage.rig.schema import TaskName
from robostage.twin import trials
from robostage.twin.tasks.catalogue import TASKS
from robostage.twin.trials import Outcome, Trial
from robostage.twin.viewpoints import STUDIES, Study

_SHIPPED_RIGS = "sim", "sim4"


def rig_for(card: Card, path: Path, rig: str | None, views: Sequence[str] = ()) -> str:
    """The one that is named, or else the shipped one that the policy was made for."""
    for name in _SHIPPED_RIGS if rig is None else ():
        with contextlib.suppress(RefusedError):
            lab = load_lab(name)
            if [camera.name for camera in cameras_for(card, lab, lab.rig.all_cameras)] == [
                view.name for view in card.views
            ]:
                return name
    if not (lab := load_lab(rig or _SHIPPED_RIGS[0])).rig.simulated:
        raise RefusedError(f"{rig} is a real rig. `robostage trials` compares policies on one")
    try:
        cameras_for(card, lab, lab.rig.all_cameras, views)
    except RefusedError as error:
        raise RefusedError(f"{path} doesn't fit the rig {lab.path.stem}: {error}. Name its rig with --rig") from error
    return str(lab.path)


def task_for(texts: Sequence[str]) -> TaskName:
    """The one that a policy learned, by its takes' texts."""
    names: list[TaskName] = [name for name in get_args(TaskName) if TASKS[name].text in texts]
    if len(names) != 1:
        raise RefusedError(f"name the task with --task: one of {', '.join(names or get_args(TaskName))}")
    return names[0]


def series(first: Trial, count: int, study: Study | None = None) -> list[Trial]:
    """From its start on. A study's cells each get as many, so there may be more."""
    cells = STUDIES[study] if study else [first.viewpoint]
    places = cells * math.ceil(count / len(cells))
    return [first._replace(seed=first.seed + number, viewpoint=place) for number, place in enumerate(places)]


def as_they_end(
    wanted: Sequence[Trial], workers: int | None = None, cluster: str | None = None
) -> Iterator[tuple[Trial, Outcome]]:
    """Shows its progress."""
    for done, (trial, outcome) in enumerate(pool.each(trials.run, wanted, workers, cluster), 1):
        if isinstance(outcome, RefusedError):
            raise outcome
        how = f"{outcome.stage}, after {outcome.duration_s:.1f} s"
        print(f"{done}/{len(wanted)} start {trial.seed}: {how}", file=sys.stderr)
        yield trial, outcome


def run_all(wanted: Sequence[Trial], workers: int | None = None, cluster: str | None = None) -> list[Outcome]:
    """In their order."""
    outcomes = dict(as_they_end(wanted, workers, cluster))
    return [outcomes[trial] for trial in wanted]
