"""The shipped stereo model on a real pair and on the twin, and the speed of it and of its generator."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from robostage.bench.row import Row
from robostage.geometry.arrays import Pixels
from robostage.stereo import generation, pairs, scoring, trials, twin_scenes
from robostage.stereo.examples import Example, Map
from robostage.stereo.model import SHIPPED, StereoModel
from robostage.stereo.schooling import Recipe

_SCENES, _PAIRS, _TRIALS, _RANGE_PX = 200, 1000, 30, 64


def semi_global(left: Pixels, right: Pixels, block_px: int, smoothness: int, mode: int) -> Map:
    """With room to match at the left edge, and each hole filled from the further of its two sides."""
    area = 3 * block_px**2
    matcher = cv2.StereoSGBM.create(
        0, _RANGE_PX, block_px, smoothness * area, 4 * smoothness * area, 1, 15, 10, 100, 2, mode
    )
    widened = (cv2.copyMakeBorder(each, 0, 0, _RANGE_PX, 0, cv2.BORDER_REPLICATE) for each in (left, right))
    made_px = matcher.compute(*widened)[:, _RANGE_PX:].astype(np.float32) / 16
    sides = []
    for step in 1, -1:
        own_px = np.where(made_px > 0, made_px, np.nan)[:, ::step]
        last = np.maximum.accumulate(np.isfinite(own_px) * np.arange(own_px.shape[1]), axis=1)
        sides.append(np.take_along_axis(own_px, last, 1)[:, ::step])
    return np.asarray(np.fmin(*sides), np.float32)


def real_error_ratio(model: StereoModel) -> Row:
    from skimage import data

    left, right, true_px = data.stereo_motorcycle()
    settings = itertools.product((1, 3, 5, 7), (2, 4, 8, 16), (cv2.STEREO_SGBM_MODE_SGBM_3WAY, cv2.STEREO_SGBM_MODE_HH))
    theirs = min(scoring.wrong_share(semi_global(left, right, *each), true_px) for each in settings)
    ours = scoring.wrong_share(made_px := pairs.disparity(model, left, right), true_px)
    how = f"{ours:.2%} of Middlebury's motorcycle, with {np.isnan(made_px[np.isfinite(true_px)]).mean():.2%} invalid"
    return Row(
        "stereo.real_error_ratio", ours / theirs, "ratio", f"{how}, against {theirs:.2%} by the best of 32 SGBMs"
    )


def fps(model: StereoModel, scenes: list[Example]) -> Row:
    times_s = [time.perf_counter()]
    for left, right, geometry, *_ in scenes:
        assert geometry
        model.perceive(left, right, geometry, model.range_px)
        times_s.append(time.perf_counter())
    how = (
        f"pictures in, disparity, masks and boxes out, at 320x240 over {model.range_px:g} px; the mean of {len(scenes)}"
    )
    return Row("stereo.fps", len(scenes) / (times_s[-1] - times_s[0]), "Hz", how)


def pairs_per_hour(scratch: Path) -> Row:
    generation.generate(scratch / "compiled", 1, Recipe())
    start_s = time.perf_counter()
    generation.generate(scratch / "timed", _PAIRS, Recipe())
    how = f"{_PAIRS:,} tabletop pairs at 320x240, with their labels, on disk"
    return Row("stereo.pairs_per_hour", 3600 * _PAIRS / (time.perf_counter() - start_s), "pairs", how)


def measure(scratch: Path) -> Iterator[Row]:
    model, scenes = StereoModel(device="cpu"), list(twin_scenes.scenes(_SCENES))
    yield real_error_ratio(model)
    scores = scoring.score(model, scenes)
    how = f"{scores['objects']} objects in {_SCENES} scenes of the twin"
    yield Row(
        "stereo.map_3d", scores["map_3d"], "", f"at an IoU of 0.25, on {how}. In 2D at 0.5: {scores['map_2d']:.3f}"
    )
    yield Row(
        "stereo.surface_iou", scores["surface_iou"], "", f"the same scenes. Of objects: {scores['object_iou']:.3f}"
    )
    yield pairs_per_hour(scratch)
    yield fps(model, scenes)
    rows = trials.attempt_all(SHIPPED, range(_TRIALS))
    how = f"{_TRIALS} tables with 1 to 3 objects, of which {sum(row['cleared'] for row in rows)} were cleared"
    yield Row("stereo.wipe_success", sum(row["succeeded"] for row in rows) / _TRIALS, "share", how)
