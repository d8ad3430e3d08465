"""robostage evaluate"""

import dataclasses
import math
from pathlib import Path
from typing import Annotated, Any

import tyro

from robostage.cli import terminal
from robostage.errors import out_of_range
from robostage.policy.runtime import MOST_AVERAGED, Policy
from robostage.policy.tally import tally
from robostage.rig.schema import TaskName
from robostage.twin import evaluation
from robostage.twin.tasks.task import Side
from robostage.twin.trials import Trial
from robostage.twin.viewpoints import Study

_RANGES = {
    "trials": (1, 100_000),
    "seed": (0, 2**30),
    "delay_ms": (0, 10_000),
    "novel_views": (0, 256),
    "lost_views": (0, 256),
    "error_mm": (0, 1000),
    "error_deg": (0, 90),
    "averaged": (1, MOST_AVERAGED),
    "workers": (1, 1024),
}


@dataclasses.dataclass(frozen=True)
class Conditions:
    """What the policy is up against."""

    novel_views: int = 0
    """How many of its views are moved, in each trial, to where it has never looked from."""
    study: Study | None = None
    """Move all fixed cameras over a 5x5 grid of slides, an 8x8 cap of swings, or both, with equal trials a cell."""
    side: Side | None = None
    """Of the arm, on which the object starts."""
    views: tuple[str, ...] = ()
    """The rig's cameras to use. Without it, the policy's own."""
    lost_views: int = 0
    """How many of them send nothing."""
    error_mm: float = 0.0
    """By which the position that the policy is told of each camera is wrong."""
    error_deg: float = 0.0
    """And its rotation."""
    delay_ms: float = 0.0
    """Added to each inference."""
    averaged: int = 1
    """How many inferences make each chunk. All but one see warped pictures."""


def evaluate(
    policy: str,
    /,
    task: TaskName | None = None,
    trials: int = 50,
    conditions: terminal.Flat[Conditions] = Conditions(),
    seed: int = 0,
    rig: str | None = None,
    videos: Path | None = None,
    map_path: Annotated[Path | None, tyro.conf.arg(name="map")] = None,
    workers: int | None = None,
    cluster: str | None = None,
    json: bool = False,
) -> None:
    """Run a policy's closed-loop trials on the twin, through the safety filter. It needs neither ROS nor torch.

    Args:
        policy: An ONNX file, or the name of a shipped policy.
        task: Without it, the one that the policy learned.
        trials: How many. No start is one of `simulate`'s.
        seed: The first start. Each trial adds one.
        rig: A rig of the twin. Without it, the shipped one that the policy fits.
        videos: A folder for a movie of each trial. Those of an earlier run with the same starts are replaced.
        map_path: A PNG, PDF or SVG file for the map of misses, grasps and successes.
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, whose workers have RoboStage and see the files at the same paths.
        json: Print JSON and nothing else.
    """
    asked = dataclasses.asdict(conditions)
    if why := out_of_range(asked | {"trials": trials, "seed": seed, "workers": workers}, _RANGES):
        terminal.bad_usage("evaluate", why)
    if map_path and (
        map_path.suffix.lower() not in (".png", ".pdf", ".svg") or not map_path.absolute().parent.is_dir()
    ):
        terminal.bad_usage("evaluate", "--map is a .png, .pdf or .svg file in a folder that exists")
    loaded = Policy(policy, "cpu")
    task = task or evaluation.task_for(loaded.card.tasks)
    first = Trial(
        str(loaded.path.absolute()),
        evaluation.rig_for(loaded.card, loaded.path, rig, conditions.views),
        task,
        seed,
        delay_s=conditions.delay_ms / 1000,
        error_m=conditions.error_mm / 1000,
        error_rad=math.radians(conditions.error_deg),
        **{name: asked[name] for name in ("novel_views", "side", "views", "lost_views", "averaged")},
    )
    wanted = evaluation.series(first, trials, conditions.study)
    if videos:
        videos.mkdir(parents=True, exist_ok=True)
        wanted = [each._replace(video=videos.absolute() / f"{task}-{each.seed:04}.mp4") for each in wanted]
    results = list(zip(wanted, evaluation.run_all(wanted, workers, cluster), strict=True))
    if map_path:
        from robostage.twin.stage_maps import draw_map

        draw_map(map_path, f"{loaded.path.stem} at {task}", results)
    result: dict[str, Any] = tally(outcome.stage for _, outcome in results)
    if json:
        each = [{"seed": t.seed, "viewpoint": t.viewpoint._asdict(), **outcome._asdict()} for t, outcome in results]
        terminal.print_json(result | asked | {"task": task, "device": loaded.device, "each": each})
        return
    (low, high), stages = result["interval"], result["stages"]
    rate = f"{result['success_rate']:.2f} (95% interval {low:.2f} to {high:.2f})"
    print(f"{stages['place']} of {len(wanted)} succeeded at {task}: {rate}.")
    print(f"{stages['grasp']} more grasped it, and {stages['miss']} missed. The policy ran on the CPU.")


def main(arguments: list[str]) -> None:
    terminal.run("evaluate", evaluate, arguments)
