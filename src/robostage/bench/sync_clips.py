"""Loose clips from every kind of camera, with every mishap."""

import functools
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from robostage.bench.row import Row
from robostage.files import share_dir
from robostage.geometry.arrays import Pixels
from robostage.rig.loader import load_lab
from robostage.sync.clocks import Shutter
from robostage.sync.loose import align_videos
from robostage.sync.result import Video
from robostage.twin import clips
from robostage.twin.renderer import Renderer
from robostage.twin.world import World

FOOTAGE = "ROBOSTAGE_FOOTAGE"
_SEEDS, _BLANK_SEEDS = range(300_000, 301_000), range(400_000, 400_200)
_SIZE_PX = 320, 180
_TWIN_VIEWS, _MOST_REAL = 6, 6


def _real_files() -> list[Path]:
    """The project ships none. A checkout may have the tests' beside it."""
    return sorted(Path(os.environ.get(FOOTAGE) or share_dir().parent / "shared/data").rglob("*.mp4"))[:_MOST_REAL]


@functools.cache
def _footage() -> list[list[Pixels]]:
    """The twin's arm swinging before some of its cameras, and then any real footage."""
    lab = load_lab("sim")
    renderer, home = Renderer(lab, cameras := lab.rig.dslrs[:_TWIN_VIEWS]), World(lab).state()
    states = [home + np.eye(len(home))[0] * angle_rad for angle_rad in np.linspace(-0.6, 0.6, 45)]
    greys = [[cv2.cvtColor(renderer.colour(c, state, True), cv2.COLOR_RGB2GRAY) for state in states] for c in cameras]
    return [*greys, *(clips.read_footage(path, _SIZE_PX) for path in _real_files())]  # type: ignore[list-item]


def _clip(seed: int) -> clips.Clip:
    return replace(clips.varied_clip(seed), pulses_s=()) if seed in _BLANK_SEEDS else clips.varied_clip(seed)


def _answer(scratch: Path, seed: int) -> Video:
    clip = _clip(seed)
    path = clips.write_clip(scratch / str(seed), clip, _footage()[seed % len(_footage())])
    (video,) = align_videos([path], Shutter(clip.readout_s, clip.exposure_s) if seed // 20 % 2 else Shutter()).videos
    path.unlink()
    return video


def measure(scratch: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        answers, blanks = (
            list(pool.map(functools.partial(_answer, scratch), s, chunksize=10)) for s in (_SEEDS, _BLANK_SEEDS)
        )
    truths = [_clip(seed) for seed in _SEEDS]
    real = sum(seed % (_TWIN_VIEWS + len(_real_files())) >= _TWIN_VIEWS for seed in _SEEDS)
    wrong = sum(video.keyframe not in clip.keyframes() for video, clip in zip(answers, truths, strict=True))
    method = f"wrong or refused, of {len(answers)} clips, {real} of them over real footage (${FOOTAGE})"
    yield Row("sync.wrong_keyframes", wrong, "clips", method)
    yield Row(
        "sync.guesses", sum(not video.problem for video in blanks), "clips", f"of {len(blanks)} more with no flash"
    )
    timed = [(clip, video) for clip, video in zip(truths, answers, strict=True) if video.light_on_s is not None]
    errors_s = np.array([abs((video.light_on_s or 0) - clip.pulses_s[0][0]) for clip, video in timed])
    covered = errors_s <= [video.uncertainty_s or 0 for _, video in timed]
    yield Row("sync.covered", 100 * covered.mean(), "%", "of those clips are within their stated uncertainty")
    sharp = [c.seed // 20 % 2 == 1 and not c.ramp_s and not video.in_blind_gap for c, video in timed]
    method = "median of those with a sharp edge inside a frame, given the readout and the exposure"
    yield Row("sync.single_pulse_ms", 1000 * np.median(errors_s[sharp]), "ms", method)
