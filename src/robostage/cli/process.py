"""robostage process"""

import sys
import time
from functools import partial
from pathlib import Path

from robostage import files
from robostage.cli import terminal
from robostage.cli.takes import print_takes
from robostage.dataset import processing
from robostage.errors import RefusedError
from robostage.jobs import workers as pool
from robostage.takes import catalogue
from robostage.takes.catalogue import Selection, Summary
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.takes.verdicts import GRADES

_MOST_LISTED = 30


def _process(path: str, again: bool) -> bool:
    take = Take(Path(path))
    if not take.record_path.exists():
        raise RefusedError("this worker can't see it. Each must have the takes at the same path")
    # While a graph records into the folder, it draws the twin's movies itself.
    if take.lacks_twin_movies() and (lock := files.try_lock(take.path / "twin" / ".drawing")):
        from robostage.twin import dslr

        with lock:
            if not Store(take.path.parent).has_a_recorder():
                dslr.develop(take)
                dslr.mark_developed(take)
    return processing.process(take, again)


def bring_up_to_date(
    takes: list[Summary], workers: int | None, cluster: str | None, again: bool = False
) -> dict[str, str]:
    """Shows its progress. Returns what went wrong, by each take's path."""
    closed = [Take(Path(take["path"])) for take in takes if take["status"] != "recording"]
    paths = [str(take.path) for take in closed if again or not processing.is_current(take) or take.lacks_twin_movies()]
    problems, start_s = {}, time.monotonic()
    for done, (path, result) in enumerate(pool.each(partial(_process, again=again), paths, workers, cluster), 1):
        if isinstance(result, RefusedError):
            problems[path] = str(result)
        left_s = (time.monotonic() - start_s) / done * (len(paths) - done)
        outcome = "failed" if path in problems else "processed"
        print(
            f"{done}/{len(paths)} {outcome} {Path(path).name}" + f", about {left_s / 60:.0f} min left" * (left_s > 60),
            file=sys.stderr,
        )
    return problems


def process(
    folder: Path,
    /,
    selection: terminal.Flat[Selection] = Selection(),  # noqa: B008
    workers: int | None = None,
    cluster: str | None = None,
    again: bool = False,
    json: bool = False,
) -> None:
    """Recover, index, sync, check and judge each take that needs it.

    Args:
        folder: A folder of takes, or one take.
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, whose workers have RoboStage and see the takes at the same path.
        again: Make everything afresh, also where it is up to date.
        json: Print the takes as JSON, and nothing else.
    """
    if workers is not None and not 1 <= workers <= 1024:
        terminal.bad_usage("process", "--workers is from 1 to 1024")
    chosen, _ = catalogue.chosen_takes([folder], selection)
    failed = bring_up_to_date(chosen, workers, cluster, again)
    paths = {take["path"] for take in chosen}
    summaries, problems = catalogue.chosen_takes([folder], Selection())
    summaries = [take for take in summaries if take["path"] in paths]
    if json:
        terminal.print_json(summaries)
    else:
        if (
            listed := summaries
            if len(summaries) <= _MOST_LISTED
            else [t for t in summaries if t["verdict"] != "good"][-_MOST_LISTED:]
        ):
            print_takes(listed)
        counts = [f"{sum(take['verdict'] == grade for take in summaries)} {grade}" for grade in GRADES]
        print(f"{len(summaries)} take(s): {', '.join(counts)}")
    if problems := [*problems, *(why if path in why else f"{path}: {why}" for path, why in sorted(failed.items()))]:
        raise RefusedError("\n".join(problems))


def main(arguments: list[str]) -> None:
    terminal.run("process", process, arguments)
