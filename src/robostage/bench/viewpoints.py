"""The calibration-aware policy from cameras that it has never seen. Its takes and models are made once, and kept."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from robostage import extras
from robostage.bench.row import Row
from robostage.experiments.campaign import Model, train_all
from robostage.files import cache_folder
from robostage.learning.settings import Settings
from robostage.policy.runtime import find_policy
from robostage.policy.tally import tally
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.evaluation import run_all, series
from robostage.twin.trials import Trial
from robostage.twin.viewpoints import Study

_RIG, _TAKES, _TRIALS = "sim4", 80, 50  # with no DSLRs, which would have seen most of the rotation cap
_FIRST_START = 1000  # past those on which the recipe was chosen
_PAPERS_TASKS = "towel", "slippers", "bottle", "cable", "rope"
_STEPS = dict.fromkeys(_PAPERS_TASKS, 2000)  # half of the default, since there are five to train


def _tried(task: str, study: Study | None = None, **conditions: Any) -> dict[str, Any]:
    folder = cache_folder("viewpoints") / task
    takes = Demonstrations(task, _TAKES, folder / "takes", _RIG)
    train_all(
        takes, [model := Model(folder / "keypoints.onnx", takes, Settings(encoder="keypoints", steps=_STEPS.get(task)))]
    )
    first = Trial(str(model.path), _RIG, task, _FIRST_START, **conditions)
    return tally(each.stage for each in run_all(series(first, _TRIALS, study)))


def _row(name: str, result: dict[str, Any], how: str) -> Row:
    low, high = result["interval"]
    method = f"pick_place {how}, {result['trials']} trials (95% interval {low:.2f} to {high:.2f})"
    return Row(f"viewpoints.{name}_success", result["success_rate"], "share", method)


def measure(scratch: Path) -> Iterator[Row]:
    extras.require("train")
    yield _row("novel3", _tried("pick_place", novel_views=3), "with 3 of 4 views novel")
    yield _row("rotation", _tried("pick_place", "rotation"), "with all four cameras at each place of the rotation cap")
    errors: dict[str, Any] = {"error_m": 0.005, "error_rad": math.radians(0.5), "lost_views": 1}
    how = "with each camera out by 5 mm and 0.5 degrees, and one lost"
    yield _row("miscalibrated", _tried("pick_place", **errors), how)
    yield _row("worst", _tried("pick_place", novel_views=3, **errors), f"{how}, and 3 of the 4 novel")
    shipped = Trial(str(find_policy("pick_place")), "sim", "pick_place", _FIRST_START, novel_views=3)
    result = tally(each.stage for each in run_all(series(shipped, _TRIALS)))
    yield _row("wrist", result, "by the shipped policy, with both fixed cameras and the wrist's novel")
    rates = {task: [_tried(task, novel_views=count)["success_rate"] for count in (0, 3)] for task in _PAPERS_TASKS}
    usual, novel = map(sum, zip(*rates.values(), strict=True))
    each = ", ".join(f"{task} {after:.2f} of {before:.2f}" for task, (before, after) in rates.items())
    how = f"mean success with 3 novel views over that with training views, {_TRIALS} trials each: {each}"
    yield Row("viewpoints.retention", novel / usual if usual else 0.0, "ratio", how)
    least = min(before for before, _ in rates.values())
    yield Row("viewpoints.least_success", least, "share", "the worst of those tasks on its training views")
