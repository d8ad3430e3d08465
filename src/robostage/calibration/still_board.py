"""The cameras that stand still, where the board does too: structure from motion, made metric by the board."""

from dataclasses import replace

import numpy as np

from robostage.calibration import features, from_board, from_scene, tracks
from robostage.calibration.job import Job
from robostage.calibration.model import FIXED, Eye, Model, Observations
from robostage.calibration.watching import Watch
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens, pinhole_matrix
from robostage.jobs import threads

USUAL_FOV_DEG = 60
_LEAST_CORNERS = 4
_OUT_OF_SHAPE = 0.05


def first_eye(watch: Watch) -> Eye:
    source = watch.source
    lens = source.lens or Lens(source.size_px, pinhole_matrix(source.size_px, USUAL_FOV_DEG))
    return Eye(watch.name, lens, delay_deviation_s=source.delay_deviation_s, knows_lens=source.lens is not None)


def place(job: Job, watches: list[Watch]) -> Model:
    """In the frame of the board, which is the first body."""
    corners_m, eyes = job.corners_m, [first_eye(watch) for watch in watches]
    on_board = [from_board.observations_of(index, watch.spotted, corners_m) for index, watch in enumerate(watches)]
    model, placed, adrift = (
        Model(eyes).plus(np.eye(4)[None], FIXED, Observations.join(on_board)),
        set[int](),
        dict[int, str](),
    )
    groups, pairs = list[Model](), 0
    if len(watches) > 1:
        groups, pairs = from_scene.reconstruct(eyes, threads.each(lambda watch: features.describe(watch.view), watches))
    for group in groups:
        members = sorted(set(np.unique(group.seen.eye).tolist()) - placed)
        group = tracks.well_seen(group.only(np.isin(group.seen.eye, members)))
        if (metric := _in_board_frame(group, {i: watches[i] for i in members}, corners_m)) is None:
            adrift |= dict.fromkeys(members, ", ".join(watches[index].name for index in members))
            continue
        model = replace(model, eyes=[metric.eyes[i] if i in members else eye for i, eye in enumerate(model.eyes)])
        model, job.method = model.plus_points(metric.world_from_body[:, :3, 3], metric.seen), "scene"
        placed |= set(members)
    for index, watch in enumerate(watches):
        if index not in placed and watch.spotted:
            alone = from_board.alone(watch, corners_m)
            model = model.with_eye(
                index, replace(alone.eye, link_from_camera=poses.inverse(alone.camera_from_board[0]))
            )
        elif index in adrift and index not in placed:
            group_of = f"it is in a disconnected group ({adrift[index]}), in which fewer than two cameras see the board"
            job.give_up_on(watch.name, f"{group_of}. Add texture that both groups see, or move the board")
        elif index not in placed:
            job.give_up_on(watch.name, f"{_blindness(watch)}, and it doesn't see the board")
    if placed:
        job.notes.append(f"{pairs} of {len(watches) * (len(watches) - 1) // 2} pairs of views were matched")
        views = [tracks.View(index, 0, watches[index].view) for index in sorted(placed)]
        model = tracks.sharpen(model, views)
    return model


def _blindness(watch: Watch) -> str:
    low, high = np.percentile(watch.view[::4, ::4], [1, 99])
    return "its picture is blank" if high - low < 12 else "too little of its view matches any other camera's"


def _in_board_frame(group: Model, watches: dict[int, Watch], corners_m: Floats) -> Model | None:
    """By the similarity that takes the board's corners, as this group places them, to their true places."""
    spotted = [(index, watch.spotted[0]) for index, watch in watches.items() if watch.spotted]
    seen = Observations.join([Observations.of(index, each.ids, each.pixels) for index, each in spotted])
    found, angles_deg = tracks.triangulate(group, seen, len(corners_m))
    if (angles_deg > 2).sum() < _LEAST_CORNERS:
        return None
    found, true_m = found[angles_deg > 2], corners_m[angles_deg > 2]
    own, own_m = found - found.mean(axis=0), true_m - true_m.mean(axis=0)
    rotation, scale = poses.nearest_rotation(own_m.T @ own), float(np.linalg.norm(own_m) / np.linalg.norm(own))
    if np.linalg.norm(scale * own @ rotation.T - own_m) > _OUT_OF_SHAPE * np.linalg.norm(own_m):
        return None
    return group.in_frame(poses.pose(true_m.mean(axis=0) - scale * rotation @ found.mean(axis=0), rotation), scale)
