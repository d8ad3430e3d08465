"""The grasp world model, on generated objects that it has never seen. Its dataset and model are made once, and kept."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robostage import extras
from robostage.bench.row import Row, code_digest
from robostage.errors import RefusedError
from robostage.files import cache_folder
from robostage.grasps import checking, ranking, scoring, shapes
from robostage.grasps.generation import Recipe, generate
from robostage.grasps.gripper import Gripper
from robostage.grasps.model import STEPS, WorldModel
from robostage.grasps.simulation import Bench, at_rest
from robostage.rig.loader import load_lab

_OBJECTS, _RANKED = 200, 256


def speedup(model: WorldModel) -> Row:
    gripper, spent_s, counts = Gripper(load_lab(Recipe().rig).robot), np.zeros(3), []
    for number in range(5):
        thing, times_s = at_rest(shapes.generated(1, number)), [time.perf_counter()]
        tools = [each.object_from_tool for each in gripper.grasps_of(thing.mesh, _RANKED, np.random.default_rng(0))]
        times_s.append(time.perf_counter())
        ranked = ranking.rank(model, gripper, thing, tools)
        times_s.append(time.perf_counter())
        Bench(gripper, ranked.solid).run(tools).labels()
        spent_s += np.diff([*times_s, time.perf_counter()]) * _RANKED / len(tools) / 5
        counts.append(len(tools))
    finding_s, ranking_s, simulating_s = spent_s
    how = f"{1000 * ranking_s:.0f} ms against {simulating_s:.1f} s on one core, for one new object of each class"
    return Row(
        "grasps.speedup",
        simulating_s / ranking_s,
        "ratio",
        f"{how}. Finding the {_RANKED} takes {finding_s:.1f} s either way",
    )


def measure(scratch: Path) -> Iterator[Row]:
    extras.require("grasps")
    extras.require("train")
    from robostage.grasps.training import train

    folder = cache_folder("grasps") / code_digest("grasps")
    dataset, path = folder / "dataset", folder / "model.onnx"
    rows, _ = generate(dataset, range(_OBJECTS), Recipe())
    if (report := checking.check(dataset)).problems:
        raise RefusedError(f"{dataset} is damaged: {report.problems[0]}")
    counts = sum((Counter[str](row["outcomes"]) for row in rows), Counter[str]())
    each = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    how = f"the larger of checks A and B, on {counts.total():,} grasps of {len(rows)} objects: {each}"
    yield Row("grasps.roundtrip_error", max(report.target_error, report.pose_error), "", how)
    if not path.exists():
        train(dataset, path, STEPS)
    scores = scoring.score(model := WorldModel(path, "cpu"), dataset, "heldout_object")
    how = f"{scores['tilting_error_deg']:.1f} degrees on {scores['tilting']} grasps that held and tilted"
    yield Row(
        "grasps.tilt_error_ratio",
        scores["tilt_error_ratio"],
        "ratio",
        f"{how}. On all that held, {scores['held_error_ratio']:.2f}",
    )
    yield Row(
        "grasps.outcome_auroc",
        scores["outcome_auroc"],
        "",
        f"{scores['grasps']:,} grasps, of which {scores['held']:,} held",
    )
    ours, theirs = scores["top_ranked_failures"], scores["centroid_failures"]
    yield Row(
        "grasps.failure_ratio",
        ours / max(theirs, 1),
        "ratio",
        f"{ours} against {theirs} of {scores['objects']} objects, and {scores['random_failures']:.1f} at random",
    )
    yield speedup(model)
