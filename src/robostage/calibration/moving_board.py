"""The cameras that stand still, where the board is waved by hand or carried by the arm."""

import numpy as np

from robostage.calibration import bundle, groups, hand_eye, wrong_board
from robostage.calibration.job import Job
from robostage.calibration.model import Model
from robostage.calibration.watching import Watch, moved_px
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.urdf import TOOL, WORLD

_AT_REST_PX = 0.5
_HELD_ASTRAY_M = 0.01


def place(job: Job, watches: list[Watch]) -> Model:
    """Its bodies are the instants."""
    declared = job.board.place
    for watch in watches:
        if not watch.spotted:
            job.give_up_on(watch.name, f"it never saw the board: {wrong_board.explain(job.board, [watch.sample])}")
    models = groups.settled(job, [watch for watch in watches if watch.spotted])
    is_carried = declared is not None and job.is_on_arm(declared.link)
    if job.arm_moves and (
        model := _by_arm(job, models, declared.link if declared and is_carried else TOOL, is_carried)
    ):
        return model
    for model in models[1:]:
        names = ", ".join(eye.name for eye in model.eyes)
        for eye in model.eyes:
            apart = f"it is in a disconnected group ({names}), which saw the board with the rest fewer than 3 times"
            job.give_up_on(eye.name, f"{apart}. Show it to both groups at once")
    if not models:
        return Model([])
    if declared and declared.link == WORLD and (rest := _first_rest(job, models[0])) is not None:
        job.anchored = True
        placed = models[0].in_frame(declared.link_from_board @ poses.inverse(models[0].world_from_body[rest]))
        return bundle.pinned(placed, rest)
    if declared and declared.link == WORLD:
        job.notes.append("the board's place was not used, since the board doesn't lie still as the footage starts")
    return bundle.pinned(models[0], groups.best_seen(models[0]))


def _first_rest(job: Job, model: Model) -> int | None:
    """The first instant, if the board has not moved by the second. Its place can be true only of then."""
    early = [job.watches[eye.name].spotted for eye in model.eyes]
    moves_px = [moved_px(spotted[0], spotted[1]) for spotted in early if 0 in spotted and 1 in spotted]
    return 0 if moves_px and max(moves_px) < _AT_REST_PX else None


def _by_arm(job: Job, models: list[Model], link: str, is_carried: bool) -> Model | None:
    """None if the board is not on the arm after all. Each group is tied by itself, so they need share no instant."""
    links = job.world_from(link)
    ties = [
        hand_eye.tie(links[seen], model.world_from_body[seen])
        for model in models
        for seen in [np.unique(model.seen.body)]
    ]
    tied = [(model, tie) for model, tie in zip(models, ties, strict=True) if not isinstance(tie, str)]
    if not tied and not is_carried:
        job.notes += [f"the arm's motion was not used, since {tie}" for tie in ties[:1]]
        return None
    for model, tie in zip(models, ties, strict=True):
        for eye in model.eyes if isinstance(tie, str) else ():
            job.give_up_on(eye.name, str(tie))
    job.method, job.anchored = "hand_eye", True
    if not tied:
        return Model([])
    tied[0][1].check_scale(job.board)
    if is_carried:
        _check_hold(job, tied[0][1].link_from_carried)
    placed = [model.in_frame(tie.world_from_frame) for model, tie in tied]
    return bundle.adjust(hand_eye.on_arm(placed, tied[0][1].link_from_carried, links), enough=1e-3)


def _check_hold(job: Job, link_from_board: Floats) -> None:
    assert job.board.place is not None
    outline_m = np.array([(x, y, 0) for x in (-0.5, 0.5) for y in (-0.5, 0.5)]) * (*job.board.size_m, 0)
    in_declared_m = poses.apply(poses.inverse(job.board.place.link_from_board) @ link_from_board, outline_m)
    if (astray_m := (abs(in_declared_m) - abs(outline_m)).max()) > _HELD_ASTRAY_M:
        centre_m, rpy_deg = (
            link_from_board[:3, 3].round(3).tolist(),
            np.degrees(poses.rpy_of(link_from_board)).round(1).tolist(),
        )
        job.notes.append(
            f"the board reached {1000 * astray_m:.0f} mm past the place that the safety filter was given. "
            f"Write centre_m: {centre_m} and rpy_deg: {rpy_deg}"
        )
