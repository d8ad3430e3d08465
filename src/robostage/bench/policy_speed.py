"""Inference against eager torch, and the loader against decoding videos. What they need is made once, and kept."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
import torch

from robostage.bench.row import Row
from robostage.dataset.episode import Episode
from robostage.files import cache_folder
from robostage.learning.imitation import Imitation
from robostage.learning.settings import Settings
from robostage.learning.syllabus import Syllabus, gather
from robostage.policy.optics import Optics
from robostage.policy.runtime import Policy
from robostage.policy.shrinking import shrink
from robostage.takes.catalogue import Selection
from robostage.twin.demonstrations import Demonstrations
from robostage.twin.evaluation import run_all
from robostage.twin.trials import Trial

_TAKES, _STARTS, _RUNS, _BASELINE_STEPS = 150, 50, 500, 10
_FIRST_START = 5000
_EXPORTED_TAKES, _LOADING_S, _BATCH = 20, 10.0, 32


def _robostage(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "robostage", *map(str, arguments)], check=True, stdout=sys.stderr)


def measure(scratch: Path) -> Iterator[Row]:
    cache = cache_folder("pick_place")
    Demonstrations("pick_place", _TAKES, cache / "demos").fill()
    rates: list[np.floating] = []
    for steps in [], ["--sampling-steps", _BASELINE_STEPS]:  # the second only exports the first's checkpoint
        _robostage("train", cache / "demos", "--out", cache / "policy.onnx", "--rollouts", 0, *steps)
        path = (cache / "policy.onnx").rename(cache / f"policy-{len(rates)}.onnx")
        rates.append(
            np.mean(
                [
                    o.stage == "place"
                    for o in run_all(
                        [Trial(str(path), "sim", "pick_place", s) for s in range(_FIRST_START, _FIRST_START + _STARTS)]
                    )
                ]
            )
        )
    syllabus = gather([cache / "demos"], Selection(), Settings().completed(), None)
    yield from _inference(
        cache, syllabus, f"Of {_STARTS} starts, {rates[0]:.2f} succeed, and {rates[1]:.2f} with {_BASELINE_STEPS} steps"
    )
    yield from _loading(cache, scratch)


def _times_ms(job: Callable[[], object], runs: int) -> list[float]:
    times_ms = []
    for _ in range(runs + 5):
        started_s = time.perf_counter()
        job()
        times_ms.append(1000 * (time.perf_counter() - started_s))
    return times_ms[5:]


def _inference(cache: Path, syllabus: Syllabus, successes: str) -> Iterator[Row]:
    policy, subject = Policy(cache / "policy-0.onnx", "cpu", threads=1), Imitation(syllabus)
    subject.load_state_dict(torch.load(cache / "policy.training/checkpoint.pt", "cpu")["subject"])
    eager = subject.network.eval()
    with Episode(syllabus.first.source.take) as episode:
        frames = [
            [np.asarray(episode.frame(view.name, row).pixels, np.uint8) for row in (60, 61)]
            for view in policy.card.views
        ]
        joints = episode.position[60:62]

    told = policy.optics([view.calibration for view in policy.card.views if view.calibration])
    optics = told and Optics(*(torch.from_numpy(part)[None] for part in told))

    def in_torch() -> object:
        small = torch.from_numpy(np.array([[shrink(frame, policy.card.size_px) for frame in own] for own in frames]))
        state, noise = torch.tensor(joints, dtype=torch.float32), torch.from_numpy(policy.noise)
        return eager(small[None], state[None], noise[None], _BASELINE_STEPS, optics).numpy()

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.inference_mode():
        ours_ms, theirs_ms = _times_ms(lambda: policy.targets(frames, joints), _RUNS), _times_ms(in_torch, _RUNS // 2)
    torch.set_num_threads(threads)
    what = (
        f"two frames of {len(frames)} views at {frames[0][0].shape[1]}x{frames[0][0].shape[0]} in, and a chunk "
        "out, on one core"
    )
    yield Row(
        "policy.inference_p99_ms",
        float(np.percentile(ours_ms, 99)),
        "ms",
        f"{what}, of {_RUNS} runs. The shipped policy's recipe, trained here",
    )
    how = (
        f"the median, {np.median(ours_ms):.1f} ms with {policy.card.sampling_steps} DDIM steps, against that "
        f"network in eager torch with {_BASELINE_STEPS}. {successes}"
    )
    yield Row("policy.inference_speedup", float(np.median(theirs_ms) / np.median(ours_ms)), "x", how)


def _rate_hz(load: Callable[[int], int]) -> float:
    """`load` is given a seed, and returns how many samples it read."""
    count, started_s = 0, time.perf_counter()
    while (spent_s := time.perf_counter() - started_s) < _LOADING_S:
        count += load(count)
    return count / spent_s


def _loading(cache: Path, scratch: Path) -> Iterator[Row]:
    options = "--format", "lerobot", "--last", _EXPORTED_TAKES, "--size", 128, 128
    _robostage("export", cache / "demos", "--out", scratch / "set", *options)
    samples = gather(
        [cache / "demos"], Selection(last=_EXPORTED_TAKES), Settings(validation=0).completed(), None
    ).training
    videos = [av.open(str(min(folder.rglob("*.mp4")))) for folder in sorted((scratch / "set/videos").iterdir())]
    for video in videos:
        video.streams.video[0].cctx.thread_count = 1

    def decode(seed: int) -> int:
        for video in videos:
            stream = video.streams.video[0]
            step = (stream.duration or 0) // stream.frames
            first = int(np.random.default_rng(seed).integers(stream.frames - 2)) * step
            video.seek(first, stream=stream)
            wanted = (frame for frame in video.decode(stream) if (frame.pts or 0) >= first)
            np.stack([next(wanted).to_ndarray(format="rgb24") for _ in range(2)])
        return 1

    ours_hz, theirs_hz = _rate_hz(lambda seed: len(samples.batch([seed], _BATCH).frames)), _rate_hz(decode)
    how = (
        f"{ours_hz:,.0f} random samples a second of two frames of {len(videos)} views, against {theirs_hz:,.0f} "
        "decoded with PyAV from their open 128x128 LeRobot videos. One thread each"
    )
    yield Row("policy.loader_speedup", ours_hz / theirs_hz, "x", how)
