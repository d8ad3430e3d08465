"""robostage evaluate"""

from pathlib import Path
from typing import Any

from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.policy.runtime import Policy
from robostage.policy.tally import tally
from robostage.rig.schema import TaskName
from robostage.twin import evaluation
from robostage.twin.trials import Trial

_MAX_TRIALS = 100_000


def evaluate(
    policy: str,
    /,
    task: TaskName | None = None,
    trials: int = 50,
    novel_views: int = 0,
    seed: int = 0,
    rig: str | None = None,
    delay_ms: float = 0.0,
    videos: Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    json: bool = False,
) -> None:
    """Run a policy's closed-loop trials on the twin, through the safety filter. It needs neither ROS nor torch.

    Args:
        policy: An ONNX file, or the name of a shipped policy.
        task: Without it, the one that the policy learned.
        trials: How many. No start is one of `simulate`'s.
        novel_views: How many of its views are moved, in each trial, to where it has never looked from.
        seed: The first start. Each trial adds one.
        rig: A rig of the twin. Without it, the shipped one that the policy fits.
        delay_ms: Added to each inference.
        videos: A folder for a movie of each trial.
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, whose workers have RoboStage and see the files at the same paths.
        json: Print JSON and nothing else.
    """
    if not (
        1 <= trials <= _MAX_TRIALS
        and 0 <= seed < 2**31
        and 0 <= delay_ms <= 10_000
        and novel_views >= 0
        and 1 <= (1 if workers is None else workers) <= 1024
    ):
        terminal.bad_usage(
            "evaluate",
            f"--trials is from 1 to {_MAX_TRIALS:,}, --delay-ms up to 10,000, --workers up to 1024, and "
            "nothing is negative",
        )
    loaded = Policy(policy, "cpu")
    if novel_views > len(loaded.card.views):
        raise RefusedError(f"{loaded.path} has {len(loaded.card.views)} views, so {novel_views} can't be novel")
    task, rig = task or evaluation.task_for(loaded.card), evaluation.rig_for(loaded.card, loaded.path, rig)
    if videos:
        videos.mkdir(parents=True, exist_ok=True)
    wanted = [
        Trial(
            str(loaded.path.absolute()),
            rig,
            task,
            start,
            novel_views,
            delay_ms / 1000,
            videos and videos.absolute() / f"{task}-{start:04}.mp4",
        )
        for start in range(seed, seed + trials)
    ]
    outcomes = evaluation.run_all(wanted, workers, cluster)
    result: dict[str, Any] = tally(each.stage for each in outcomes) | {
        "task": task,
        "novel_views": novel_views,
        "device": loaded.device,
    }
    if json:
        terminal.print_json(
            result | {"each": [{"seed": t.seed, **o._asdict()} for t, o in zip(wanted, outcomes, strict=True)]}
        )
        return
    (low, high), stages = result["interval"], result["stages"]
    print(
        f"{stages['place']} of {trials} succeeded at {task}: {result['success_rate']:.2f} (95% interval "
        f"{low:.2f} to {high:.2f})."
    )
    print(f"{stages['grasp']} more grasped it, and {stages['miss']} missed. The policy ran on the CPU.")


def main(arguments: list[str]) -> None:
    terminal.run("evaluate", evaluate, arguments)
