"""Adds the cameras that the arm moves to a model of those that stand still."""

from dataclasses import replace

import numpy as np

from robostage.calibration import from_board, hand_eye, riders
from robostage.calibration.job import Job
from robostage.calibration.model import BOARD, Eye, Model, Observations
from robostage.calibration.still_board import first_eye
from robostage.calibration.tracks import View
from robostage.calibration.watching import Watch
from robostage.geometry import poses
from robostage.geometry.arrays import Ints

_MOST_VIEWS = 48


def _with_rider(job: Job, model: Model, watch: Watch, eye: Eye) -> tuple[Model, Ints]:
    """And the number of its link's pose at each instant."""
    links = poses.inverse(job.world_from(watch.source.link))
    grown = replace(model, eyes=[*model.eyes, eye], link_from_world=np.concatenate([model.link_from_world, links]))
    return grown, np.arange(len(links)) + len(model.link_from_world)


def _sightings(job: Job, model: Model, watch: Watch, links: Ints) -> Observations:
    seen = from_board.observations_of(len(model.eyes) - 1, watch.spotted, job.corners_m)
    seen.link[:] = links[seen.body]
    return seen


def by_still_board(job: Job, model: Model, watches: list[Watch]) -> tuple[Model, list[Watch]]:
    """Those that saw the board, which is the model's first body, put it in the arm's frame. The rest are returned."""
    tied = []
    for watch in watches:
        if len(watch.spotted) >= hand_eye.LEAST_POSES:
            alone = from_board.alone(watch, job.corners_m)
            links = job.world_from(watch.source.link)[list(alone.camera_from_board)]
            tie = hand_eye.tie(links, poses.inverse(np.array(list(alone.camera_from_board.values()))))
            tied += [] if isinstance(tie, str) else [(watch, alone.eye, tie)]
    if not tied:
        return model, watches
    tied[0][2].check_scale(job.board)
    model = model.in_frame(tied[0][2].world_from_frame @ poses.inverse(model.world_from_body[0]))
    model = replace(model, kinds=np.append(BOARD, model.kinds[1:]))
    job.method, job.anchored = "hand_eye", True
    for watch, eye, tie in tied:
        model, numbers = _with_rider(job, model, watch, replace(eye, link_from_camera=tie.link_from_carried))
        seen = _sightings(job, model, watch, numbers)
        seen.body[:] = 0
        model = replace(model, seen=Observations.join([model.seen, seen]))
    return model, [watch for watch in watches if all(watch is not other for other, *_ in tied)]


def by_scene(job: Job, model: Model, watch: Watch) -> Model:
    """By what it sees of the scene, and of a board that rides with it."""
    grown, links = _with_rider(job, model, watch, first_eye(watch))
    index, on_board = len(model.eyes), Observations()
    if any(eye.name == hand_eye.ARM for eye in model.eyes):
        on_board = _sightings(job, grown, watch, links)
        on_board = on_board[np.isin(on_board.body, model.seen.body)]
    chosen = np.unique(np.linspace(0, len(links) - 1, _MOST_VIEWS).round().astype(int))
    frames = watch.source.around(job.instants_s[chosen].tolist(), neighbours=False)
    shots = [own[0] for own in frames if own]
    # Each frame has the arm's pose at its own time, which is not quite the instant's.
    exact = poses.inverse(job.world_from(watch.source.link, np.array([shot.time_s for shot in shots])))
    views = [View(index, len(grown.link_from_world) + number, shot.grey) for number, shot in enumerate(shots)]
    grown = replace(grown, link_from_world=np.concatenate([grown.link_from_world, exact]))
    if views and (placed := riders.place_by_scene(grown, views)):
        return replace(placed, seen=Observations.join([placed.seen, on_board]))
    if len(on_board):
        alone, instant = from_board.alone(watch, job.corners_m), int(on_board.body[0])
        link_from_board = grown.link_from_world[links[instant]] @ grown.world_from_body[instant]
        eye = replace(alone.eye, link_from_camera=link_from_board @ poses.inverse(alone.camera_from_board[instant]))
        return replace(grown.with_eye(index, eye), seen=Observations.join([grown.seen, on_board]))
    fix = "Put printed sheets on the table, where it looks"
    job.give_up_on(
        watch.name, f"it rides on the arm, and saw neither the board nor enough texture from several poses. {fix}"
    )
    return model
