"""Scores on the twin: of a voxel agent, and of a retargeted demonstration that the arm repeats."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robostage.control.reach import Reach
from robostage.control.safety import RATE_HZ
from robostage.dataset.index import index_of
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.hands.agent import SETTLE_S, Agent, Errand
from robostage.hands.recording import Shot
from robostage.jobs import workers as pool
from robostage.rig.frames import world_from_links
from robostage.rig.loader import Lab, load_lab
from robostage.rig.schema import Rig
from robostage.takes.take import Take
from robostage.takes.timed import read_arm
from robostage.twin.history import History
from robostage.twin.optics import true_lens
from robostage.twin.rehearsal import Rehearsal
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor
from robostage.twin.tasks.catalogue import Score, Stage
from robostage.twin.trials import FIRST_START
from robostage.twin.world import World

_LONGEST_S, _LAST_S = 60.0, 0.7


class Attempt(NamedTuple):
    agent: str
    rig: str
    task: str
    seed: int


class _Run(Rehearsal):
    def __init__(self, lab: Lab, seed: int) -> None:
        super().__init__(lab, World(lab, seed))
        self.score = Score(self.world.task)

    def follow(self, wish: Floats) -> None:
        super().follow(wish)
        if self.steps % 16 == 0:
            self.score.update(self.now_s, self.world.truth)


@functools.lru_cache(maxsize=1)
def _studio(agent: str, rig: str, task: str, _: int) -> tuple[Agent, Reach, Renderer]:
    if not (lab := load_lab(rig, task=task)).rig.simulated or not all(each.simulated for each in lab.rig.live_cameras):
        raise RefusedError(f"{rig} has real devices. `robostage launch agent` runs an agent on those")
    if not lab.rig.live_cameras:
        raise RefusedError(f"{rig} has no live camera")
    return Agent(Path(agent), "cpu"), Reach(lab), Renderer(lab, lab.rig.live_cameras)


def _look(run: _Run, lab: Lab, renderer: Renderer) -> list[Shot]:
    (history := History()).add(0.0, run.world.state())
    world_from = world_from_links(lab.robot, run.measured.position[None])
    return [
        Shot(
            each.name,
            true_lens(each),
            world_from[each.link][0] @ lab.mount(each),
            Sensor(renderer, each, seed=run.steps).expose(history, 0.0),
            renderer.last_depth(each),
        )
        for each in lab.rig.live_cameras
    ]


def attempt(asked: Attempt) -> tuple[Stage, str]:
    """And why it stopped early, if it did."""
    agent, reach, renderer = _studio(*asked[:3], Path(asked.agent).stat().st_mtime_ns)
    run, why = _Run(reach.lab, FIRST_START + asked.seed), ""
    errand = Errand(agent, reach, run.world.task.text)
    try:
        while not errand.is_done and run.score.stage != "place" and run.now_s < _LONGEST_S:
            run.rest(SETTLE_S)
            leg = errand.next_leg(_look(run, reach.lab, renderer), run.world.target, run.measured.position)
            while (wish := leg.wish(run.world.target)) is not None and run.now_s < _LONGEST_S:
                run.follow(wish)
    except RefusedError as error:
        why = str(error)
    run.rest(_LAST_S)
    return run.score.stage, why


def replay(path: Path) -> tuple[Stage, str]:
    record = (take := Take(path)).record()
    rig, seed, robot = Rig.model_validate(record.rig), getattr(record, "seed", None), index_of(take).robot
    if seed is None or robot is None or not rig.is_varied:
        raise RefusedError(f"{path} was not made on the twin, so its scene can't be laid out again")
    run, commands = _Run(Lab(take.record_path, rig, robot), seed), read_arm(take)[1]
    if not len(commands.times_s):
        raise RefusedError(f"{path} holds no commands. `robostage hands convert` makes a take that does")
    for wish in commands.at(np.arange(commands.times_s[0], commands.times_s[-1], 1 / RATE_HZ)):
        run.follow(wish)
    run.rest(_LAST_S)
    return run.score.stage, ""


def _all[ItemT](job: Callable[[ItemT], tuple[Stage, str]], names: dict[ItemT, str], workers: int | None) -> list[Stage]:
    stages = {}
    for item, result in pool.each(job, list(names), workers):
        if isinstance(result, RefusedError):
            raise result
        stages[item], why = result
        said = "success" if stages[item] == "place" else f"failure{why and ', at '}{why}"
        print(f"{len(stages)}/{len(names)} {names[item]}: {said}", file=sys.stderr)
    return [stages[item] for item in names]


def attempt_all(attempts: Sequence[Attempt], workers: int | None = None) -> list[Stage]:
    return _all(attempt, {each: f"start {each.seed}" for each in attempts}, workers)


def replay_all(takes: Sequence[Path], workers: int | None = None) -> list[Stage]:
    return _all(replay, {each: each.name for each in takes}, workers)
