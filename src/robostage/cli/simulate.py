"""robostage simulate"""

import contextlib
import shutil
import sys
import time
from pathlib import Path

from robostage.cli import terminal
from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.jobs import workers as pool
from robostage.rig.loader import load_lab
from robostage.rig.schema import TaskName
from robostage.takes import disk
from robostage.takes.catalogue import Summary, number_of
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.twin import simulation

MAX_TAKES = 100_000


def _make(order: simulation.Order) -> Summary:
    if problem := disk.shortage(load_lab(order.rig).rig, order.path):
        raise RefusedError(problem)
    simulation.simulate(order)
    process(take := Take(order.path))
    return take.summary()


def add_takes(
    task: str,
    count: int,
    out: Path,
    rig: str,
    seed: int = 0,
    dslrs: int = 0,
    workers: int | None = None,
    cluster: str | None = None,
) -> list[Summary]:
    """Shows its progress."""
    lab, store, summaries, started_s = load_lab(rig, task=task), Store(out), list[Summary](), time.monotonic()
    if not lab.rig.simulated or not all(camera.simulated for camera in lab.rig.all_cameras):
        raise RefusedError(f"{rig} has real devices, and only the twin's can be simulated")
    if not 0 <= dslrs <= (most := len(lab.rig.dslrs) if lab.rig.light else 0):
        raise RefusedError(f"--dslrs is from 0 to {most} on {rig}. DSLRs need a rig with a light")
    with store.claim():
        paths = [store.new_take(time.time_ns()).path for _ in range(count)]
        try:
            orders = [
                simulation.Order(str(lab.path), task, p, seed + (number_of(p.name) or 1) - 1, dslrs) for p in paths
            ]
            for order, result in pool.each(_make, orders, workers, cluster):
                if isinstance(result, RefusedError):
                    raise RefusedError(f"{order.path.name}: {result}")
                summaries.append(result)
                speed = sum(each["duration_s"] for each in summaries) / (time.monotonic() - started_s)
                print(
                    f"{len(summaries)}/{count} {result['id']} {result['label']}, {speed:.1f} times real time",
                    file=sys.stderr,
                )
        finally:
            shutil.rmtree(store.path / simulation.UNFINISHED, ignore_errors=True)
            for path in paths:
                with contextlib.suppress(OSError):
                    path.rmdir()  # only if it is still empty
    return sorted(summaries, key=lambda each: each["id"])


def simulate(
    task: TaskName,
    /,
    takes: int = 100,
    out: Path = Path("takes"),
    rig: str = "sim",
    seed: int = 0,
    dslrs: int = 0,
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
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, whose workers have RoboStage and see the folder at the same path.
        json: Print the takes as JSON, and nothing else.
    """
    if not (1 <= takes <= MAX_TAKES and 0 <= seed < 10**9 - MAX_TAKES and 1 <= (workers or 1) <= 1024):
        terminal.bad_usage(
            "simulate", f"--takes is from 1 to {MAX_TAKES:,}, --seed from 0 to 999,000,000 and --workers from 1 to 1024"
        )
    summaries = add_takes(task, takes, out, rig, seed, dslrs, workers, cluster)
    if json:
        terminal.print_json(summaries)
    else:
        print(f"{takes} take(s) in {out}, {sum(each['label'] == 'success' for each in summaries)} of them successes")


def main(arguments: list[str]) -> None:
    terminal.run("simulate", simulate, arguments)
