"""Streaming against per-frame fits, on three takes of the 86-camera twin, and the speed of one iteration."""

import contextlib
import dataclasses
import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robostage import extras
from robostage.bench.row import Row
from robostage.bench.splat_takes import take_of
from robostage.dataset.episode import Episode
from robostage.jobs import threads
from robostage.media.reframing import Reframer, centred
from robostage.splats import job, scoring
from robostage.splats.cloud import Cloud
from robostage.splats.footage import Footage
from robostage.splats.ply import write_ply
from robostage.splats.raster import picture_of
from robostage.splats.sequence import Sequence
from robostage.splats.settings import Settings

_TASKS, _CLIP_S, _DEGREE = ("pick_place", "drop", "rope"), 5.0, 1
_BUDGETS = 250, 500, 1000, 2000, 4000
_AFTER_RELEASE_S, _FALLING_S, _OPENING_M_S = 1.0, 0.17, 0.02
_GAUSSIANS, _SIZE_PX, _ITERATIONS = 20_000, (320, 240), 200


class _Match(NamedTuple):
    spent_s: float
    moving_gain_db: float
    is_reached: bool


def release_s(take: Path) -> float:
    """When the gripper first opens, after the opening flash."""
    episode = Episode(take)
    opening_m = episode.position[:, episode.joint_names.index("gripper")]
    is_opening = (np.diff(opening_m) * episode.rate_hz > _OPENING_M_S) & (opening_m[1:] < opening_m[0] - 0.02)
    return int(np.flatnonzero(is_opening)[0]) / episode.rate_hz


def _marks(cloud: Cloud, footage: Footage, row: int) -> dict[str, Any]:
    before, now, after = (footage.pictures(footage.held_out, row + step) for step in (-1, 0, 1))
    made = [picture_of(cloud, footage.view(name, row)) for name in footage.held_out]
    return scoring.mean_of(
        [scoring.marks_of(a, b, others) for a, b, *others in zip(made, now, before, after, strict=True)]
    )


def _match(footage: Footage, settings: Settings, streamed: Cloud, row: int) -> _Match:
    """Each budget is a whole run, with its own schedule. Only the fitting of one that just matches is timed."""
    from robostage.splats.afresh import Afresh

    wanted, runs = _marks(streamed, footage, row), list[tuple[float, float, float]]()
    for iterations in reversed(_BUDGETS):  # since the longest often falls short, and then settles it
        alike = dataclasses.replace(settings, mode="per-frame", iterations=iterations, degree=_DEGREE)
        fit, started_s = Afresh(footage, row, alike, "cpu"), time.perf_counter()
        list(fit.run())
        cloud, spent_s = fit.result(), time.perf_counter() - started_s
        marks = _marks(cloud, footage, row)
        runs.insert(0, (marks["psnr"], math.log(spent_s), marks["moving_psnr"] or math.nan))
        if marks["psnr"] < wanted["psnr"]:
            break
    psnrs_db, logs, moving_db = np.transpose(runs[:2])
    share = (
        np.interp(wanted["psnr"], psnrs_db, np.arange(len(logs))) if psnrs_db[-1] >= wanted["psnr"] else len(logs) - 1
    )
    log, moving = (float(np.interp(share, np.arange(len(logs)), each)) for each in (logs, moving_db))
    return _Match(math.exp(log), (wanted["moving_psnr"] or math.nan) - moving, bool(psnrs_db[-1] >= wanted["psnr"]))


def _iteration_ms(footage: Footage, cloud: Cloud) -> float:
    """A fitted scene, thinned evenly, with the rest widened to cover it."""
    import av

    from robostage.splats.afresh import recipe_for
    from robostage.splats.fitting import Fit, Shot, device_for

    some = cloud.only(np.random.default_rng(0).permutation(cloud.size)[:_GAUSSIANS])
    some = some._replace(log_scales=some.log_scales + math.log(cloud.size / _GAUSSIANS) / 2)
    some, shots = some._replace(sheens=np.zeros((_GAUSSIANS, 3, 15), np.float32)), []
    for name, rgb in zip(footage.trained, footage.pictures(footage.trained, 0), strict=True):
        view = footage.view(name, 0)
        lens = centred(_SIZE_PX, view.lens.focal_px * _SIZE_PX[1] / view.lens.size_px[1])
        small = Reframer(view.lens, pinhole=lens).rgb(av.VideoFrame.from_ndarray(rgb, format="rgb24"))
        shots.append(Shot(view := view._replace(lens=lens), small, view.whole))
    fit = Fit(some, recipe_for(_ITERATIONS, 0), footage.size_m, device_for("cpu", print))
    times_s = [time.perf_counter() for _ in fit.steps(shots)]
    return 1000 * float(np.diff(times_s).mean())


def measure(scratch: Path) -> Iterator[Row]:
    extras.require("splats")
    results, matches, frame_s, ratios, iteration_ms = [], list[_Match](), [], [], []
    for task in _TASKS:
        take = take_of(task, scratch)
        from_s = max((let_go_s := release_s(take)) + _AFTER_RELEASE_S - _CLIP_S, 0.0)
        order = job.Job(
            take, scratch / task, Settings(from_s=from_s, to_s=from_s + _CLIP_S, degree=_DEGREE), device="cpu"
        )
        results.append(made := job.reconstruct(order))
        sequence, count = Sequence(order.out), made["frames"]
        frame_s.append(made["fit_s"] / count)
        ply_bytes = 0
        for row in range(count):
            write_ply(scratch / "frame.ply", sequence.cloud(row))
            ply_bytes += (scratch / "frame.ply").stat().st_size
        ratios.append(made["bytes"] / ply_bytes)
        with contextlib.closing(job.footage_of(order)) as footage:
            falling = round((let_go_s + _FALLING_S - from_s) * order.settings.fps)
            matches += [
                _match(footage, order.settings, sequence.cloud(r), r) for r in (count // 4, count // 2, falling)
            ]
            with threads.at_most(2):
                iteration_ms.append(_iteration_ms(footage, sequence.cloud(0)))

    def each(values: Any, digits: int = 1) -> str:
        return ", ".join(f"{task} {value:.{digits}f}" for task, value in zip(_TASKS, values, strict=True))

    psnrs_db, gains_db = [made["psnr"] for made in results], np.reshape([m.moving_gain_db for m in matches], (-1, 3))
    how = f"5 s of each take at 480x270, {len(footage.held_out)} views held out and {len(footage.trained)} trained"
    moving = f"On moving pixels: {each(made['moving_psnr'] for made in results)}"
    yield Row("splats.psnr_db", statistics.fmean(psnrs_db), "dB", f"{how}: {each(psnrs_db)}. {moving}")
    unmatched = (
        f"{sum(not m.is_reached for m in matches)} of {len(matches)} had not matched after {_BUDGETS[-1]:,} iterations"
    )
    how = (
        f"against per-frame at the same PSNR, at a quarter and half of each clip and just after the release: "
        f"{each(np.nanmean(gains_db, axis=1), 2)}. The worst frame: {np.nanmin(gains_db):.2f}. "
        f"{np.isnan(gains_db).sum()} had nothing moving, and {unmatched}"
    )
    yield Row("splats.moving_gain_db", float(np.nanmean(gains_db)), "dB", how)
    ours_s, theirs_s = statistics.fmean(frame_s), statistics.fmean(m.spent_s for m in matches)
    how = (
        f"{ours_s:.2f} s a frame, with decoding and the first frame's fit, against {theirs_s:.1f} s of fitting alone, "
        f"from the same seeds and at the same degree, on {threads.cores()} core(s). {unmatched}"
    )
    yield Row("splats.streaming_speedup", theirs_s / ours_s, "x", how)
    how = (
        f"{_GAUSSIANS:,} Gaussians of degree 3 at 320x240 on {min(threads.cores(), 2)} core(s), with the loss and Adam"
    )
    yield Row("splats.iteration_ms", statistics.fmean(iteration_ms), "ms", f"{how}: {each(iteration_ms)}")
    yield Row("splats.size_ratio", max(ratios), "ratio", f"the largest of {each(ratios, 3)}")
