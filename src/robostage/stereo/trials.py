"""The chore on the twin, through the safety filter, scored by the twin's truth."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from robostage.control.reach import Reach
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.jobs import workers as pool
from robostage.rig.loader import Lab, load_lab
from robostage.stereo.model import StereoModel
from robostage.stereo.rectifying import Eye
from robostage.stereo.seeing import Frames, Seer
from robostage.stereo.table import outlook_of
from robostage.stereo.twin_scenes import RIG
from robostage.stereo.wiping import SETTLE_S, Chore
from robostage.twin.history import History
from robostage.twin.rehearsal import Rehearsal
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor
from robostage.twin.tasks.wipe import AREA_M, SPONGE, SPONGE_AT_M, SPONGE_M, Wipe
from robostage.twin.world import World

WIPED_SHARE = 0.9
_TOUCH_M = 0.002


class _Run(Rehearsal):
    def __init__(self, lab: Lab, seed: int, task: Wipe) -> None:
        super().__init__(lab, World(lab, seed, task=task))
        self._dirt_m = np.random.default_rng(0).uniform((*AREA_M[0], 0), (*AREA_M[1], 0), (1000, 3))
        self.is_wiped = np.zeros(len(self._dirt_m), bool)

    def follow(self, wish: Floats) -> None:
        super().follow(wish)
        if self.steps % 8 == 0:
            under_m = abs(poses.apply(poses.inverse(self.world.truth.world_from(SPONGE)), self._dirt_m))
            self.is_wiped |= (under_m < (SPONGE_M[0] / 2, SPONGE_M[1] / 2, _TOUCH_M)).all(axis=1)


def attempt(model_name: str, seed: int) -> dict[str, Any]:
    """One to three things stand in the way."""
    lab, task, model = load_lab(RIG), Wipe(seed, 1 + seed % 3), StereoModel(model_name)
    model.require(heads=True)
    run, renderer, cameras = _Run(lab, seed, task), Renderer(lab, lab.rig.cameras, task), lab.calibration().cameras
    left, right = (Eye(name, each.lens, np.array(each.link_from_camera)) for name, each in cameras.items())
    seer = Seer(model, left, right, model.zoom_for(left.lens))
    chore = Chore(Reach(lab), AREA_M, np.array(SPONGE_AT_M))
    why = ""
    try:
        while not chore.is_done:
            run.rest(SETTLE_S)
            (history := History()).add(0.0, run.world.state())
            pictures = [Sensor(renderer, each, seed=run.steps).expose(history, 0.0) for each in lab.rig.cameras]
            _, depth_m, percept = seer.see(Frames(pictures[0], pictures[1]))
            outlook = outlook_of(
                seer.rectifier.geometry.points_m(depth_m), percept.kinds, percept.boxes, seer.rectifier.pose
            )
            for leg in chore.next_legs(outlook, run.world.target, run.measured.position):
                while (wish := leg.wish(run.world.target)) is not None:
                    if run.now_s > task.longest_s:
                        raise RefusedError(f"it ran out of time while {chore.doing}")
                    run.follow(wish)
    except RefusedError as error:
        why = str(error)
    is_clear, share = run.world.succeeded, float(run.is_wiped.mean())
    scores = {"succeeded": is_clear and share >= WIPED_SHARE, "cleared": is_clear, "wiped_share": share}
    return {"seed": seed, "objects": len(task.things), "duration_s": round(run.now_s, 1), "problem": why} | scores


def attempt_all(model_name: str, seeds: Sequence[int], workers: int | None = None) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for seed, row in pool.each(partial(attempt, model_name), seeds, workers):
        if isinstance(row, RefusedError):
            raise row
        rows.append(row)
        said = f"{'success' if row['succeeded'] else 'failure'}, {row['wiped_share']:.0%} wiped. {row['problem']}"
        print(f"{len(rows)}/{len(seeds)} start {seed}: {said}", file=sys.stderr)
    return sorted(rows, key=lambda row: row["seed"])
