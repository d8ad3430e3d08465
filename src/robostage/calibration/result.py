"""Turns a finished model into a calibration, and into what its report shows."""

from typing import NamedTuple

import numpy as np

from robostage.calibration import references
from robostage.calibration.hand_eye import ARM, wrong_size
from robostage.calibration.job import Job
from robostage.calibration.judge import Score
from robostage.calibration.live_view import live_view_lens
from robostage.calibration.model import Model
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.jobs import threads
from robostage.rig.calibration import Calibrated, Calibration, Intrinsics, Reference
from robostage.rig.urdf import WORLD, Robot

_COVERAGE_CELLS = 8, 6
_ROUGH = 0.0005  # of an image's width
_DEPTH_INSTANTS = 5
_WRONG_DEPTH = 0.05  # a RealSense is good to 2%


class Evidence(NamedTuple):
    """Of one camera."""

    grey: Pixels
    joints: Floats | None
    """When that frame was exposed."""
    pixels: Floats
    errors_px: Floats


class Result(NamedTuple):
    calibration: Calibration
    evidence: dict[str, Evidence]
    robot: Robot | None
    board_outlines_m: Floats
    """In the world, at each pose."""


def result_of(job: Job, model: Model, scores: dict[str, Score]) -> Result:
    placed = [index for index, eye in enumerate(model.eyes) if eye.name in job.watches]
    placed.sort(key=lambda index: list(job.footage.sources).index(model.eyes[index].name))
    new_from_old = np.eye(4)
    if placed and not job.anchored and len(job.instants_s):
        new_from_old = poses.inverse(model.eyes[placed[0]].link_from_camera)
    model = model if job.anchored else model.in_frame(new_from_old)
    names = [model.eyes[index].name for index in placed]
    described = threads.each(lambda index: _describe(job, model, index, scores[model.eyes[index].name]), placed)
    cameras = {name: camera for name, (camera, *_) in zip(names, described, strict=True)}
    ratios = [ratio for *_, ratio in described if ratio]
    if ratios and min(abs(ratio - 1) for ratio in ratios) > _WRONG_DEPTH and job.method != "hand_eye":
        raise RefusedError(wrong_size(job.board, float(np.median(ratios)), "the depth cameras"))
    if ARM in scores:
        job.notes.append(f"the board followed the arm's kinematics to {scores[ARM].rms_px:.2f} mm, on held-out poses")
    if fitted := [name for name in names if not scores[name].is_held_out]:
        job.notes.append(
            f"too little was seen to hold any out, so the error is of the fit itself for {', '.join(fitted)}"
        )
    if unsure := [name for name in names if not job.watches[name].was_seen_steady]:
        job.notes.append(f"the background is too plain to show stabilisation or a loose mount for {', '.join(unsure)}")
    if job.method != "scene" and np.median([scores[n].rms_px / max(cameras[n].size) for n in names]) > _ROUGH:
        job.notes.append(
            "the errors are large for a board. It may be bent, or its squares not square: measure it both ways"
        )
    job.notes += [
        f"{name}: {why}, and was left out" for name in names for why in sorted(job.watches[name].source.skipped)
    ]
    if lost := [name for name in names if name in job.footage.live_views and not cameras[name].live_view]:
        job.notes.append(f"the live view doesn't match the movie, and has no intrinsics, for {', '.join(lost)}")
    calibration = Calibration(
        source=job.method,
        anchored=job.anchored,
        cameras=cameras,
        unplaced=dict(sorted(job.unplaced.items())),
        notes=list(filter(None, job.notes)),
        points_m=model.world_from_body[np.unique(model.seen.body[model.of_points]), :3, 3].round(5).tolist(),
        references={name: each[1] for name, each in zip(names, described, strict=True)},
    )
    outline_m = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0), (-1, -1, 0)]) * (*job.board.size_m, 0) / 2
    boards = model.world_from_body[np.unique(model.seen.body[~model.of_points])]
    evidence = {name: each[2] for name, each in zip(names, described, strict=True)}
    return Result(calibration, evidence, job.footage.robot, poses.apply(boards[:, None], outline_m))


def _describe(job: Job, model: Model, index: int, score: Score) -> tuple[Calibrated, Reference, Evidence, float | None]:
    eye, own = model.eyes[index], model.only(model.seen.eye == index)
    watch, robot = job.watches[eye.name], job.footage.robot
    source, mount, link = watch.source, eye.link_from_camera, watch.source.link if job.anchored else WORLD
    # The arm's first pose is where later takes are likeliest to find it again.
    times_s = job.instants_s[:3].tolist() if job.is_posed or job.rides(link) else []
    frame = next((each[0] for each in source.around(times_s, False) if each), None) or source.glances([0.5])[0]
    joints = job.joints_at(np.array([frame.time_s]))[0] if robot else None
    if link != WORLD and not job.rides(link):
        mount = poses.inverse(job.world_from(link, np.array([frame.time_s]))[0]) @ mount
    cells = (own.seen.pixels / eye.lens.size_px * _COVERAGE_CELLS).astype(int)
    live_view = job.footage.live_views.get(eye.name)
    live_lens = None if live_view is None else live_view_lens(eye.lens, frame.grey, live_view)
    depth_error_m, ratio = _against_depth(job, own, eye.name)
    camera = Calibrated.of(
        eye.lens,
        link=link,
        measured=True,
        rms_px=round(score.rms_px, 4),
        observations=len(own.seen),
        coverage=round(len(np.unique(cells, axis=0)) / np.prod(_COVERAGE_CELLS), 3),
        position_uncertainty_m=round(score.position_m, 6),
        rotation_uncertainty_deg=round(score.rotation_deg, 4),
        depth_error_m=depth_error_m,
        live_view=Intrinsics.of(live_lens) if live_lens else None,
    ).moved(mount)
    named = dict(zip(robot.joint_names, joints.tolist(), strict=True)) if robot and joints is not None else None
    reference = references.keep(frame.grey if job.rides(link) else watch.view, named if job.is_on_arm(link) else None)
    return camera, reference, Evidence(frame.grey, joints, own.seen.pixels, own.errors_px()), ratio


def _against_depth(job: Job, own: Model, name: str) -> tuple[float | None, float | None]:
    """How much further its depth puts what it saw, and the ratio. Both are medians."""
    watch, measured_m, predicted_m = job.watches[name], [], []
    depths_m = poses.apply(poses.inverse(own.world_from_cameras()), own.in_world_m())[:, 2]
    if job.rides(watch.source.link):
        return None, None
    is_moving = len(watch.spotted) > 1
    for instant in list(watch.spotted)[:: len(watch.spotted) // _DEPTH_INSTANTS + 1] if is_moving else [0]:
        time_s = float(job.instants_s[instant] if is_moving else np.mean(watch.source.span_s))
        if (depth_mm := watch.source.depth_mm(time_s)) is not None:
            which = own.seen.body == instant if is_moving else np.ones(len(own.seen), bool)
            columns, rows = own.seen.pixels[which].round().astype(int).clip(0, np.subtract(depth_mm.shape[::-1], 1)).T
            measured_m += (depth_mm[rows, columns] / 1000).tolist()
            predicted_m += depths_m[which].tolist()
    measured, predicted = (np.array(each)[np.array(measured_m) > 0] for each in (measured_m, predicted_m))
    if len(measured) < 6:
        return None, None
    return round(float(np.median(measured - predicted)), 5), float(np.median(measured / predicted))
