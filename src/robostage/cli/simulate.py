"""robostage simulate"""

from pathlib import Path

from robostage.cli import terminal
from robostage.rig.schema import TaskName
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.tasks.task import Side
from robostage.twin.viewpoints import TrainingSet

MAX_TAKES = 100_000


def check_counts(command: str, count: int, seed: int, workers: int | None) -> None:
    if not (1 <= count <= MAX_TAKES and 0 <= seed < 10**9 - MAX_TAKES and 1 <= (workers or 1) <= 1024):
        limits = f"1 to {MAX_TAKES:,}, --seed from 0 to 999,000,000 and --workers from 1 to 1024"
        terminal.bad_usage(command, f"--takes or --trials is from {limits}")


def simulate(
    task: TaskName,
    /,
    takes: int = 100,
    out: Path = Path("takes"),
    rig: str = "sim",
    seed: int = 0,
    dslrs: int = 0,
    viewpoints: TrainingSet = "one",
    side: Side | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    json: bool = False,
) -> None:
    """Add scripted demonstrations of a task to a folder, faster than real time. It needs no ROS.

    Args:
        task: What to demonstrate.
        takes: How many.
        out: The folder to add them to.
        rig: A rig whose devices are the twin's. sim4 has the four fixed views of the Robo360 paper.
        seed: The start of a folder's first take. Each later number adds one, so no two are alike.
        dslrs: How many of the rig's DSLRs film each take too, chosen anew for each.
        viewpoints: Where the fixed live cameras are, from take to take: as the rig has them, at five positions, or at
            the 64 of the rotation cap.
        side: Of the arm, on which the object starts. Without it, either.
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, whose workers have RoboStage and see the folder at the same path.
        json: Print the takes as JSON, and nothing else.
    """
    check_counts("simulate", takes, seed, workers)
    summaries = Demonstrations(task, takes, out, rig, seed, dslrs, viewpoints, side).add(workers, cluster)
    if json:
        terminal.print_json(summaries)
    else:
        print(f"{takes} take(s) in {out}, {sum(each['label'] == 'success' for each in summaries)} of them successes")


def main(arguments: list[str]) -> None:
    terminal.run("simulate", simulate, arguments)
