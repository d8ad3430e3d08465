"""Fills a folder with scripted demonstrations, over the cores."""

import contextlib
import shutil
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.jobs import workers as pool
from robostage.rig.loader import load_lab
from robostage.takes import disk
from robostage.takes.catalogue import Summary, number_of
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.twin import simulation
from robostage.twin.hand_takes import simulate_hand
from robostage.twin.tasks.task import Side
from robostage.twin.viewpoints import TRAINING_SETS, TrainingSet


def _make(bare_hand: bool, order: simulation.Order) -> Summary:
    if problem := disk.shortage(load_lab(order.rig).rig, order.path):
        raise RefusedError(problem)
    (simulate_hand if bare_hand else simulation.simulate)(order)
    process(take := Take(order.path))
    return take.summary()


@dataclass(frozen=True)
class Demonstrations:
    task: str
    count: int
    folder: Path
    rig: str = "sim"
    seed: int = 0
    dslrs: int = 0
    viewpoints: TrainingSet = "one"
    side: Side | None = None
    bare_hand: bool = False

    def _order(self, rig: str, path: Path) -> simulation.Order:
        seed, places = self.seed + (number_of(path.name) or 1) - 1, TRAINING_SETS[self.viewpoints]
        return simulation.Order(rig, self.task, path, seed, self.dslrs, places[seed % len(places)], self.side)

    def fill(self) -> None:
        """Add those that the folder lacks."""
        if (lacking := self.count - (len(Store(self.folder).takes()) if self.folder.exists() else 0)) > 0:
            replace(self, count=lacking).add()

    def add(self, workers: int | None = None, cluster: str | None = None) -> list[Summary]:
        """Shows its progress."""
        lab, store, summaries = load_lab(self.rig, task=self.task), Store(self.folder), list[Summary]()
        if not lab.rig.simulated or not all(camera.simulated for camera in lab.rig.all_cameras):
            raise RefusedError(f"{self.rig} has real devices, and only the twin's can be simulated")
        if not 0 <= self.dslrs <= (most := len(lab.rig.dslrs) if lab.rig.light else 0):
            raise RefusedError(f"--dslrs is from 0 to {most} on {self.rig}. DSLRs need a rig with a light")
        with store.claim():
            paths, started_s = [store.new_take(time.time_ns()).path for _ in range(self.count)], time.monotonic()
            try:
                orders = [self._order(str(lab.path), path) for path in paths]
                for order, result in pool.each(partial(_make, self.bare_hand), orders, workers, cluster):
                    if isinstance(result, RefusedError):
                        raise RefusedError(f"{order.path.name}: {result}")
                    summaries.append(result)
                    speed = sum(each["duration_s"] for each in summaries) / (time.monotonic() - started_s)
                    done = f"{len(summaries)}/{self.count} {result['id']} {result['label']}"
                    print(f"{done}, {speed:.1f} times real time", file=sys.stderr)
            finally:
                shutil.rmtree(store.path / simulation.UNFINISHED, ignore_errors=True)
                for path in paths:
                    with contextlib.suppress(OSError):
                        path.rmdir()  # only if it is still empty
        return sorted(summaries, key=lambda each: each["id"])
