"""Calibrates from any footage. What the board and the arm do in it chooses the method."""

from collections.abc import Callable

import numpy as np

from robostage.calibration import judge, moving_board, still_board, wrists, wrong_board
from robostage.calibration.footage import Footage
from robostage.calibration.job import Job
from robostage.calibration.model import FIXED, Model, Observations
from robostage.calibration.result import Result, result_of
from robostage.calibration.watching import Watch, glance_at
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.rig.board import Board
from robostage.rig.urdf import WORLD
from robostage.takes.ledger import by_reason

_SAMPLES = 6


def calibrate(
    footage: Footage, board: Board, set_clocks: Callable[[], str], tell: Callable[[str], object] = lambda _: None
) -> Result:
    """`set_clocks` puts the sources on one clock and returns a note. It is called only if something moves."""
    job = Job(footage, board, unplaced=dict(footage.unusable))
    tell(f"looking for the board in {len(footage.sources)} cameras")
    _glance(job)
    riding = [watch for watch in job.watches.values() if job.rides(watch.source.link)]
    standing = [watch for watch in job.watches.values() if not job.rides(watch.source.link)]
    lies_still = _lies_still(job, standing)
    if riding or not lies_still:
        job.notes.append(set_clocks())
        _check_one_kind(job)
        job.choose_instants()
        tell(f"following the board through {len(job.instants_s)} instants")
        job.each(
            lambda watch: watch.follow(job.instants_s.tolist(), job.is_posed), riding + standing * (not lies_still)
        )
    job.each(Watch.spot_in_view, standing * lies_still)
    _check_board(job)

    standing, riding = ([watch for watch in each if watch.name in job.watches] for each in (standing, riding))
    tell("matching the views" if lies_still else "placing the cameras")
    if lies_still:
        model = still_board.place(job, standing) if standing else Model([]).plus(np.eye(4)[None], FIXED, Observations())
        if board.place and board.place.link == WORLD:
            model, job.anchored = model.in_frame(board.place.link_from_board), True
        model, riding = wrists.by_still_board(job, model, riding)
    else:
        model = moving_board.place(job, standing)
    job.anchored |= not standing
    for watch in riding if job.anchored else ():
        model = wrists.by_scene(job, model, watch)
    for watch in list(job.watches.values()):
        if job.is_on_arm(watch.source.link) and not job.anchored:
            job.give_up_on(watch.name, "it rides on the arm, and nothing ties the cameras to the arm")
    tell("adjusting lenses and poses")
    model, scores = judge.finish(job, model)
    _check_any_left(job)
    return result_of(job, model, scores)


def _glance(job: Job) -> None:
    def glance(name: str) -> Watch | str:
        source = job.footage.sources[name]
        try:
            return glance_at(name, source, job.board, stands_still=not job.rides(source.link))
        except RefusedError as error:
            return str(error)

    for name, watch in zip(job.footage.sources, threads.each(glance, job.footage.sources), strict=True):
        if isinstance(watch, str):
            job.give_up_on(name, watch)
        else:
            job.watches[name] = watch
    _check_any_left(job)


def _check_any_left(job: Job) -> None:
    if not job.watches:
        raise RefusedError(f"no camera could be placed. {by_reason(job.unplaced)}")


def _check_one_kind(job: Job) -> None:
    if len({watch.source.is_filmed for watch in job.watches.values()}) > 1:
        raise RefusedError("the board moves, and photos can't be paired with videos. Give only one kind")


def _lies_still(job: Job, standing: list[Watch]) -> bool:
    if job.board.place and job.rides(job.board.place.link):
        return False
    always_seen = any(sum(map(bool, watch.glimpses)) >= 0.8 * len(watch.glimpses) for watch in standing)
    if always_seen:
        job.each(
            Watch.glance_often, sorted(standing, key=lambda watch: -sum(len(g.ids) for g in watch.glimpses if g))[:2]
        )
    only_riders_see_it = job.arm_moves and not any(any(watch.glimpses) for watch in standing)
    return only_riders_see_it or (always_seen and not any(watch.saw_it_move for watch in standing))


def _check_board(job: Job) -> None:
    """Refuse a board that is not the one in its file."""
    _check_any_left(job)
    board, watches = job.board, sorted(job.watches.values(), key=lambda watch: -len(watch.spotted))
    sightings = [spotted.ids for watch in watches for spotted in watch.spotted.values()]
    if not sightings:
        samples = [watch.sample for watch in watches[:: -(-len(watches) // _SAMPLES)]]
        raise RefusedError(wrong_board.explain(board, samples))
    best = max(watches, key=lambda watch: max((len(each.ids) for each in watch.glimpses if each), default=0))
    if problem := wrong_board.misfit(board, wrong_board.best_markers(board, [best.sample])):
        raise RefusedError(problem)
    # Rows that the file has and the board lacks would put its centre, and so the world, in the wrong place.
    per_row = board.columns - 1 if board.type == "charuco" else 4 * board.columns
    unseen = (len(job.corners_m) - 1) // per_row - max(ids.max() for ids in sightings) // per_row
    if unseen and (len(sightings) >= 8 or (board.place and board.place.link == WORLD)):
        raise RefusedError(
            f"the board's size may not be as its file says: no camera saw its last {unseen} of {board.rows} rows. "
            "Count them, or uncover them"
        )
