"""A first estimate from a static scene, by pycolmap's structure from motion on the pairs that look alike."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from scipy.sparse.csgraph import connected_components

from robostage.calibration import colmap, features
from robostage.calibration.features import Features
from robostage.calibration.model import Eye, Model, Observations
from robostage.jobs import threads

_NEIGHBOURS = 5
_ROUNDS = 3
_LEAST_INLIERS = 20
_Pair = tuple[int, int]


def _verified(cameras: Sequence[Any], images: Sequence[Features], pair: _Pair) -> Any:
    a, b = pair
    if len(matches := features.match(images[a], images[b])) < _LEAST_INLIERS:
        return None
    options = pycolmap.TwoViewGeometryOptions(detect_watermark=False, min_num_inliers=_LEAST_INLIERS)
    options.ransac.mergedict({"random_seed": 0, "max_num_trials": 1000, "max_error": 0.003 * cameras[a].width + 1})
    views = cameras[a], images[a].pixels + 0.5, cameras[b], images[b].pixels + 0.5
    geometry = pycolmap.estimate_two_view_geometry(*views, matches.astype(np.uint32), options)
    return geometry if len(geometry.inlier_matches) >= _LEAST_INLIERS else None


def plausible_pairs(cameras: Sequence[Any], images: Sequence[Features]) -> dict[_Pair, Any]:
    """Each image's likest few. Then more, for those left with few partners, and between groups that are still apart."""
    alike, tried = features.likeness(images), dict[_Pair, Any]()
    np.fill_diagonal(alike, -np.inf)
    linked, wanted = np.zeros(alike.shape, bool), np.full(len(images), _NEIGHBOURS)
    for number in range(_ROUNDS):
        pairs = {(a, int(b)) for a, row in enumerate(alike) for b in np.argsort(-row)[: wanted[a]]}
        count, labels = connected_components(linked, directed=False)
        for label in range(count if number and count > 1 else 0):
            across = np.where((labels == label)[:, None] & (labels != label), alike, -np.inf)
            pairs |= {divmod(int(index), len(images)) for index in np.argsort(-across, axis=None)[: 4 * _NEIGHBOURS]}
        new = sorted({(min(pair), max(pair)) for pair in pairs if np.isfinite(alike[pair])})
        for (a, b), geometry in zip(new, threads.each(lambda pair: _verified(cameras, images, pair), new), strict=True):
            tried[a, b], alike[a, b], alike[b, a] = geometry, -np.inf, -np.inf
            linked[a, b] = linked[b, a] = geometry is not None
        wanted = 2 * (_NEIGHBOURS - 1 - linked.sum(axis=1)).clip(0)
    return tried


def reconstruct(eyes: Sequence[Eye], images: Sequence[Features]) -> tuple[list[Model], int]:
    """A model for each group that holds together, the largest first, and how many pairs were matched.

    Each has all the eyes, its own frame and its own scale. The eyes' lenses are first guesses, unless they are known.
    """
    pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)
    cameras = [
        colmap.camera_of(eye.lens, number + 1) if eye.knows_lens else _rough(eye, number + 1)
        for number, eye in enumerate(eyes)
    ]
    pairs = plausible_pairs(cameras, images)
    if not any(pairs.values()):
        return [], len(pairs)
    with tempfile.TemporaryDirectory(prefix="robostage-") as folder:
        with (
            pycolmap.Database.open(path := Path(folder) / "database.db") as database,
            pycolmap.DatabaseTransaction(database),
        ):
            for camera, image in zip(cameras, images, strict=True):
                _add_image(database, camera, image)
            for (a, b), geometry in pairs.items():
                if geometry:
                    database.write_two_view_geometry(a + 1, b + 1, geometry)
        known = {number + 1 for number, eye in enumerate(eyes) if eye.knows_lens}
        found = pycolmap.incremental_mapping(path, folder, folder, _quick_options(known, len(eyes)))
    largest_first = sorted(found.values(), key=lambda each: -each.num_reg_images())
    return [_model_of(each, eyes) for each in largest_first], len(pairs)


def _rough(eye: Eye, number: int) -> Any:
    return pycolmap.Camera.create_from_model_name(number, "SIMPLE_RADIAL", eye.lens.focal_px, *eye.lens.size_px)


def _add_image(database: Any, camera: Any, image: Features) -> None:
    number = database.write_camera(camera, use_camera_id=True)
    rig = pycolmap.Rig(rig_id=number)
    rig.add_ref_sensor(camera.sensor_id)
    database.write_rig(rig, use_rig_id=True)
    added = pycolmap.Image(name=str(number), camera_id=number, image_id=number)
    frame = pycolmap.Frame(frame_id=number, rig_id=number)
    frame.add_data_id(added.data_id)
    database.write_image(added, use_image_id=True)
    database.write_frame(frame, use_frame_id=True)
    database.write_keypoints(number, (image.pixels + 0.5).astype(np.float32))


def _quick_options(known_lenses: set[int], count: int) -> Any:
    """It need only come close, since a finer adjustment follows."""
    options = pycolmap.IncrementalPipelineOptions(
        min_model_size=2,
        random_seed=0,
        extract_colors=False,
        constant_cameras=known_lenses,
        init_num_trials=30,
        ba_local_max_refinements=1,
        ba_local_max_num_iterations=4,
        ba_global_max_refinements=1,
        ba_global_max_num_iterations=12,
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=1.5,
        ba_global_function_tolerance=1e-3,
    )
    options.mapper.mergedict({"abs_pose_min_num_inliers": 20, "ba_local_num_images": 4, "init_min_num_inliers": 60})
    options.triangulation.ignore_two_view_tracks = count > 8
    return options


def _model_of(found: Any, eyes: Sequence[Eye]) -> Model:
    placed, parts = list(eyes), []
    numbers = {point_id: number for number, point_id in enumerate(sorted(found.point3D_ids()))}
    for image_id in found.reg_image_ids():
        image, eye = found.image(image_id), eyes[image_id - 1]
        lens = eye.lens if eye.knows_lens else colmap.lens_of(image.camera)
        placed[image_id - 1] = replace(eye, lens=lens, link_from_camera=colmap.world_from_camera_of(image))
        points = image.get_observation_points2D()
        pixels = np.reshape([point.xy for point in points], (-1, 2)) - 0.5
        parts.append(Observations.of(image_id - 1, [numbers[point.point3D_id] for point in points], pixels))
    points_m = np.reshape([found.point3D(point_id).xyz for point_id in numbers], (-1, 3))
    return Model(placed).plus_points(points_m, Observations.join(parts))
