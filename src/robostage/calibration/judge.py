"""The last adjustment, and whether each camera's result can be believed.

A small error proves little: a board that never tilts fits any focal length. So each camera must also be pinned down,
by the deviations that the adjustment's own normal equations give it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from robostage.calibration import bundle, holdout, noise, tracks
from robostage.calibration.bundle_kernels import FOCAL
from robostage.calibration.hand_eye import ARM
from robostage.calibration.job import Job
from robostage.calibration.model import FIXED, Eye, Model
from robostage.geometry import poses
from robostage.geometry.arrays import Floats

_MOST_ERROR, _MOST_ERROR_PX = 0.002, 1.2  # of the image's longer side, and at least
_MOST_FOCAL, _MOST_POSITION, _MOST_ROTATION_DEG = 0.03, 0.03, 2.0  # two deviations. Position is a share of distance
_LEAST_TILT_DEG = 10.0
_LEAST_POINTS = 30
_OUTLIER_DEVIATIONS = 6.0


class Score(NamedTuple):
    rms_px: float
    is_held_out: bool
    focal: float
    position_m: float
    rotation_deg: float


def _scores(model: Model, held_out_px: Floats) -> list[Score]:
    deviations, errors_px, scores = 2 * bundle.deviations(model), model.errors_px(), []
    for index, (eye, own, rms_px) in enumerate(zip(model.eyes, deviations, held_out_px, strict=True)):
        own_px = errors_px[model.seen.eye == index]
        fitted_px = float(np.sqrt(np.mean(own_px**2))) if len(own_px) else np.inf
        spreads = own[6 + FOCAL] / eye.lens.focal_px, np.linalg.norm(own[:3]), np.degrees(np.linalg.norm(own[3:6]))
        is_held_out = bool(np.isfinite(rms_px))
        scores.append(Score(float(rms_px) if is_held_out else fitted_px, is_held_out, *map(float, spreads)))
    return scores


def finish(job: Job, model: Model) -> tuple[Model, dict[str, Score]]:
    """Cameras that fail are given up on, and the rest adjusted again without them."""
    while True:
        _drop_adrift(job, _in_the_running(job, model))
        model = _in_the_running(job, model)
        if not job.watches:
            return model, {}
        train, held = holdout.split(model)
        train = bundle.adjust(train)
        if (chosen := holdout.choose_lenses(train, held)) is not train:
            train = bundle.adjust(chosen)
        held_out_px = holdout.errors_px(train, held)
        model = bundle.adjust(replace(train, seen=model.seen), 4, hold_eyes=True, enough=1e-2)
        model = tracks.well_seen(model.only(noise.inliers(model, _OUTLIER_DEVIATIONS) | ~model.of_points))
        model = bundle.adjust(model)
        scores = dict(zip((eye.name for eye in model.eyes), _scores(model, held_out_px), strict=True))
        running = {index: eye.name for index, eye in enumerate(model.eyes) if eye.name in job.watches}
        if _drop_misfits(job, {model.eyes[index]: scores[name].rms_px for index, name in running.items()}):
            continue
        faults = {
            name: fault for index, name in running.items() if (fault := _looseness(job, model, index, scores[name]))
        }
        if not faults:
            return model, scores
        for name, fault in faults.items():
            job.give_up_on(name, fault)


def _in_the_running(job: Job, model: Model) -> Model:
    running = [index for index, eye in enumerate(model.eyes) if eye.name == ARM or eye.name in job.watches]
    return tracks.well_seen(model.only(np.isin(model.seen.eye, running)))


def _drop_adrift(job: Job, model: Model) -> None:
    """Those that no chain of shared sights joins to a fixed board or to the arm."""
    eyes, seen = len(model.eyes), model.seen
    size = eyes + len(model.kinds)
    labels = connected_components(
        coo_array((np.ones(len(seen)), (seen.eye, eyes + seen.body)), (size, size)), directed=False
    )[1]
    held = labels[seen.eye[(model.kinds[seen.body] == FIXED) | (seen.link > 0)]]
    for index, eye in enumerate(model.eyes):
        if eye.name in job.watches and labels[index] not in held:
            alone = "too little of its view matches any other camera's"
            adrift = "it is disconnected: only cameras that could not be placed joined it to the board"
            job.give_up_on(eye.name, adrift if index in seen.eye else alone)


def most_error_px(eye: Eye) -> float:
    return max(_MOST_ERROR * max(eye.lens.size_px), _MOST_ERROR_PX)


def disagreement(job: Job, whom: str, error_px: float) -> str:
    cause = "It may have moved, zoomed or refocused, or its footage may be of another day"
    if job.method != "scene":
        fix = "start the videos together, or with a flash"
        if not any(source.is_filmed for source in job.footage.sources.values()):
            fix = "give the photos of each pose one name, in every camera's folder"
        cause = (
            f"Its frames may not be from the same moments: {fix}. Or it moved, zoomed or stabilises its footage, "
            "or the board bends"
        )
    return f"it disagrees with {whom} by {error_px:.1f} px. {cause}"


def _drop_misfits(job: Job, errors_px: dict[Eye, float]) -> bool:
    """Whether there were any. One that doesn't fit spoils others' errors, so only the worst go."""
    excess = {eye: error_px / most_error_px(eye) for eye, error_px in errors_px.items()}
    for eye in (worst := [eye for eye, own in excess.items() if own >= max(0.9 * max(excess.values()), 1)]):
        job.give_up_on(eye.name, disagreement(job, "the other cameras", errors_px[eye]))
    return bool(worst)


def _looseness(job: Job, model: Model, index: int, score: Score) -> str:
    eye, own = model.eyes[index], model.only(model.seen.eye == index)
    cameras, points = own.world_from_cameras(), int(own.of_points.sum())
    if points == len(own.seen) and points < _LEAST_POINTS:
        return f"only {points} points of its view match the other cameras'"
    distance_m = np.median(np.linalg.norm(own.in_world_m() - cameras[:, :3, 3], axis=1))
    normals = (poses.inverse(cameras) @ own.world_from_body[own.seen.body])[~own.of_points, :3, 2]
    tilt_deg = (
        2 * np.degrees(np.arccos((normals @ normals.mean(0) / np.linalg.norm(normals.mean(0))).min().clip(-1, 1)))
        if len(normals)
        else 0
    )
    is_flat = not eye.knows_lens and points < _LEAST_POINTS and tilt_deg < _LEAST_TILT_DEG
    is_tight = (
        score.focal < _MOST_FOCAL
        and score.position_m < _MOST_POSITION * distance_m
        and score.rotation_deg < _MOST_ROTATION_DEG
    )
    if is_tight and not is_flat:
        return ""
    by = f"±{score.focal:.0%} in focal length, ±{1000 * score.position_m:.0f} mm and ±{score.rotation_deg:.1f} degrees"
    loose = f"its error is only {score.rms_px:.2f} px, but " + (
        "it is" if is_tight or np.isinf(score.position_m) else f"with {by} it is"
    )
    if points >= _LEAST_POINTS:
        return (
            f"{loose} not pinned down. The scene is too flat, or fills too little of its view. Add textured "
            "things at several depths"
        )
    views = len(np.unique(own.seen.indices, axis=0))
    fix = (
        "Bring the board nearer to it"
        if eye.knows_lens
        else "Tilt the board each way, near it and into its corners, or give its lens with --lenses"
    )
    if views == 1 and job.method == "scene":
        return (
            f"too little of its view matches any other camera's, and one view of the board doesn't pin it down. {fix}"
        )
    return (
        f"{loose} not pinned down. The board's poses have too little variety: it saw {views}, within "
        f"{tilt_deg:.0f} degrees of tilt. {fix}"
    )
