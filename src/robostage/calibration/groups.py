"""Joins cameras by a moving board, and finds those that are late or don't belong."""

import numpy as np

from robostage.calibration import bundle, from_board, judge, noise
from robostage.calibration.from_board import Alone
from robostage.calibration.job import Job
from robostage.calibration.model import Model
from robostage.calibration.watching import Watch
from robostage.jobs import threads

_LATE_S, _LATEST_S = 0.025, 0.5
_SUSPECTS = 4
_TIMES_OWN_ERROR, _LEAST_PX = 7.0, 0.5


def best_seen(model: Model) -> int:
    return int(np.bincount(model.seen.body, 1 / model.seen.doubt).argmax())


def _joined(job: Job, cameras: list[Alone]) -> list[Model]:
    models = []
    for group in from_board.groups_of(cameras):
        model = from_board.join(group, job.corners_m, len(job.instants_s))
        adjusted = bundle.pinned(model, best_seen(model))
        for _ in range(3 if model.seen.velocity_px_s.any() else 0):
            adjusted = noise.with_jitter(bundle.adjust(adjusted, 8, enough=3e-3))
        adjusted = bundle.adjust(adjusted, enough=1e-3)
        models.append(Model(adjusted.eyes, adjusted.world_from_body, model.kinds, adjusted.seen))
    return models


def _misfits(job: Job, cameras: list[Alone], models: list[Model]) -> dict[str, tuple[float, float]]:
    """Each camera's error on the boards that it shares, as a multiple of what is allowed and in pixels."""
    alone_px, found = {camera.eye.name: camera.error_px for camera in cameras}, {}
    for model in (model for model in models if len(model.eyes) > 1):
        errors_px, seers = model.errors_px(), np.bincount(np.unique(model.seen.indices, axis=0)[:, 2])
        # With no background to show stabilisation, only fitting far worse together than alone can.
        is_strict = not all(job.watches[eye.name].was_seen_steady for eye in model.eyes)
        for index, eye in enumerate(model.eyes):
            error_px = float(np.percentile(errors_px[(model.seen.eye == index) & (seers[model.seen.body] > 1)], 85))
            own_px = max(_TIMES_OWN_ERROR * alone_px[eye.name], _LEAST_PX) if is_strict else np.inf
            found[eye.name] = error_px / min(judge.most_error_px(eye), own_px), error_px
    return found


def _alone(job: Job, watches: list[Watch]) -> list[Alone]:
    running = [watch for watch in watches if watch.name in job.watches and watch.spotted]
    return threads.each(lambda watch: from_board.alone(watch, job.corners_m), running)


def _follow(job: Job, delays_s: dict[str, float]) -> None:
    watches = [job.watches[name] for name in delays_s if name in job.watches]
    job.each(lambda watch: watch.follow((job.instants_s + delays_s[watch.name]).tolist(), job.is_posed), watches)


def settled(job: Job, watches: list[Watch]) -> list[Model]:
    """A model for each group, whose bodies are the instants.

    A camera that doesn't fit bends the others' lenses and may seem the best, so each suspect is tried by its absence.
    """
    while True:
        models = _joined(job, cameras := _alone(job, watches))
        on_time = cameras
        # A corner's velocity carries it only so far, so a camera that is far off time is followed again.
        if late := {eye.name: eye.delay_s for m in models for eye in m.eyes if _LATE_S < abs(eye.delay_s) < _LATEST_S}:
            _follow(job, late)
            models = _joined(job, cameras := _alone(job, watches))
        misfits = _misfits(job, cameras, models)
        if max(misfits.values(), default=(0, 0))[0] <= 1:
            job.notes += [
                f"{name}'s frames are {1000 * abs(s):.0f} ms {'late' if s > 0 else 'early'}, which was allowed for"
                for name, s in late.items()
            ]
            return models
        worst = max(misfits, key=lambda name: misfits[name])
        members = next(names for model in models if worst in (names := [eye.name for eye in model.eyes]))

        def without(name: str, cameras: list[Alone] = on_time, members: list[str] = members) -> tuple[int, float]:
            rest = [camera for camera in cameras if camera.eye.name in members and camera.eye.name != name]
            excess = max(_misfits(job, rest, models := _joined(job, rest)).values(), default=(np.inf, 0))[0]
            return len(models) if excess <= 1 else len(members), excess

        suspects = sorted(members, key=lambda name: misfits[name], reverse=True)[:_SUSPECTS]
        if len(members) > 2:
            culprit = min(suspects, key=without)
            job.give_up_on(culprit, judge.disagreement(job, "the other cameras", misfits[worst][1]))
        for name, other in (members, members[::-1]) if len(members) == 2 else ():
            job.give_up_on(name, judge.disagreement(job, f"{other}, and either may be at fault,", misfits[worst][1]))
        _follow(job, dict.fromkeys(late, 0.0))
