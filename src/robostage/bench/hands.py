"""Bare-hand demonstrations. Its takes and agents are made once, and kept."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import av
import numpy as np

from robostage import extras
from robostage.bench.hand_truth import NoisyTruth
from robostage.bench.row import Row, code_digest
from robostage.control.reach import Reach
from robostage.errors import RefusedError
from robostage.files import cache_folder, share_dir
from robostage.hands.conversion import Options, convert, lacking
from robostage.hands.landmarks import Landmarker
from robostage.hands.masks import hand_mask
from robostage.hands.retargeting import retarget
from robostage.hands.schooling import Schooling
from robostage.hands.survey import ModelFinder, Survey
from robostage.hands.take_recording import TakeRecording
from robostage.hands.tracking import Tracker
from robostage.hands.trials import Attempt, attempt_all, replay_all
from robostage.jobs import threads, workers
from robostage.learning.settings import Settings
from robostage.policy.tally import tally
from robostage.rig.loader import load_lab
from robostage.takes.catalogue import Selection
from robostage.takes.store import Store
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.evaluation import run_all, series
from robostage.twin.trials import Trial

VIDEO = "ROBOSTAGE_HAND_VIDEO"
_RIG, _TASKS, _TAKES, _TRIALS = "sim_hands", ("press", "push", "pick_up"), 10, 30
_KINDS = {
    "converted": (Options(), False),
    "keys": (Options("keys"), False),
    "model": (Options(), True),
    "one_camera": (Options(cameras=("right",)), True),
}
"""How each is converted, and whether on the real model."""
_NOISY = "landmarks from the twin's truth with noise"
_FIRST_START = 1000  # past those on which the recipe was chosen


def _folder(task: str, kind: str) -> Path:
    """What is made of the twin's takes is kept only for as long as the code that made it stays the same."""
    is_given = kind in ("hand", "teleoperated")
    return cache_folder("hands") / "bench" / ("" if is_given else code_digest("hands")) / task / kind


def _row(name: str, stages: dict[str, Sequence[str]], how: str) -> Row:
    result = tally(stage for own in stages.values() for stage in own)
    each = ", ".join(f"{task} {own.count('place')} of {len(own)}" for task, own in stages.items())
    low, high = result["interval"]
    return Row(
        f"hands.{name}", result["success_rate"], "share", f"{how}: {each} (95% interval {low:.2f} to {high:.2f})"
    )


def real_video() -> Iterator[Row]:
    if not (
        path := Path(os.environ.get(VIDEO) or share_dir().parent / "shared/data/hand/human_hand_video.mp4")
    ).exists():
        print(f"hands.real_tracked is left out. Name a video of one hand in {VIDEO}", file=sys.stderr)
        return
    landmarker, counts, spent_s = Landmarker(threads=threads.cores()), [], 0.0
    with av.open(path) as movie:
        for frame in movie.decode(video=0):
            rgb, started_s = np.asarray(frame.to_ndarray(format="rgb24"), np.uint8), time.perf_counter()
            counts.append(len(landmarker(rgb)))
            spent_s += time.perf_counter() - started_s
    how = (
        f"of {len(counts)} frames of a real hand, those with exactly one found, at {len(counts) / spent_s:.0f} a second"
    )
    yield Row("hands.real_tracked", counts.count(1) / len(counts), "share", how)


def speed() -> Iterator[Row]:
    lab, finder, frames, spent_s = load_lab(_RIG), ModelFinder(), 0, 0.0
    reach = Reach(lab)
    for take in Store(_folder("pick_up", "hand")).takes()[:3]:
        recording, started_s = TakeRecording(take.path, ["right"]), time.perf_counter()
        survey = Survey(recording, Tracker(finder), hand_mask)
        retarget(reach, survey.path(), partial(survey.scan_near, lab.rig.fence), False, False)
        frames, spent_s = frames + len(survey.times_s), spent_s + time.perf_counter() - started_s
    how = f"{frames} frames of one 480x360 camera: decoding, the real model, depth, IK, collisions and the filter"
    yield Row("hands.fps", frames / spent_s, "frames/s", how)


def _convert(store: Store, kind: str, source: Path) -> None:
    options, is_real = _KINDS[kind]
    convert(source, store, options, None if is_real else NoisyTruth(source))


def _replayed(task: str, kind: str) -> Sequence[str]:
    """A recording that is refused counts as a failure."""
    sources, store = [take.path for take in Store(_folder(task, "hand")).takes()], Store(_folder(task, kind))
    with store.claim():
        for source, result in workers.each(partial(_convert, store, kind), lacking(sources, store, _KINDS[kind][0])):
            if isinstance(result, RefusedError):
                print(f"{source.name}: {result}", file=sys.stderr)
    stages = replay_all([take.path for take in store.takes()])
    return [*stages, *["miss"] * (len(sources) - len(stages))]


def replays(kinds: Sequence[str] = tuple(_KINDS)) -> Iterator[Row]:
    for task in _TASKS:
        Demonstrations(task, _TAKES, _folder(task, "hand"), _RIG, _FIRST_START, bare_hand=True).fill()
    for kind in kinds:
        how = "landmarks from the real model" if _KINDS[kind][1] else _NOISY
        stages = {task: _replayed(task, kind) for task in _TASKS}
        yield _row(f"{kind}_replay_success".removeprefix("converted_"), stages, how)


def _train(kind: str) -> None:
    from robostage.hands.agent_training import train_agent
    from robostage.learning import job

    folders, out = (
        [_folder(task, "teleoperated" if kind == "teleoperated" else "converted") for task in _TASKS],
        _model(kind),
    )
    if kind == "images":
        job.train(job.Job(folders, out, Settings(head="bc", encoder="fixed", steps=Schooling().steps)))
    else:
        train_agent(folders, Selection(), out, Schooling())


def _model(kind: str) -> Path:
    return _folder("models", f"{kind}.onnx")


def agents() -> Iterator[Row]:
    for task in _TASKS:
        Demonstrations(task, _TAKES, _folder(task, "teleoperated"), _RIG, _FIRST_START).fill()
    for _, result in workers.each(
        _train, [each for each in ("hand", "teleoperated", "images") if not _model(each).exists()]
    ):
        if isinstance(result, RefusedError):
            raise result
    starts = range(_FIRST_START, _FIRST_START + _TRIALS)
    for name, kind in ("agent_success", "hand"), ("teleoperated_success", "teleoperated"):
        stages = {
            task: attempt_all([Attempt(str(_model(kind)), _RIG, task, seed) for seed in starts]) for task in _TASKS
        }
        yield _row(
            name,
            dict(stages),
            f"one voxel agent from {_TAKES} {kind} demonstrations a task" + f", {_NOISY}" * (kind == "hand"),
        )
    trials = {task: series(Trial(str(_model("images")), _RIG, task, _FIRST_START), _TRIALS) for task in _TASKS}
    stages = {task: [each.stage for each in run_all(own)] for task, own in trials.items()}
    yield _row(
        "images_success",
        dict(stages),
        f"behaviour cloning on the same hand demonstrations, {_NOISY}",
    )


def measure(scratch: Path) -> Iterator[Row]:
    extras.require("train")
    yield from real_video()
    yield from replays()
    yield from speed()
    yield from agents()
