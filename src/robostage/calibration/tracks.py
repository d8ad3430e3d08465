"""Turns a rough model's points into long, precise tracks.

SIFT places a feature to a third of a pixel, and loses it after a turn of some tens of degrees. Once the cameras are
roughly known, a patch of surface around each point can be warped into every view that faces it, and aligned there.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from robostage.calibration import bundle, noise, patches
from robostage.calibration.features import Features
from robostage.calibration.model import POINT, Model, Observations
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints, Pixels
from robostage.geometry.lens import Lens
from robostage.jobs import threads

_MOST_POINTS = 8000
_MOST_VIEWS = 24
_NEIGHBOURS = 12
_GRAZING = np.cos(np.radians(72))
_WIDEST_TURN = np.cos(np.radians(50))
_LIKENESS = 0.9
_REACH_PX = 3.0
_LEAST_PARALLAX_DEG = 2.0
_STEP_FROM_PX = 1280
_LEAST_DEVIATION_PX = 0.03


class View(NamedTuple):
    eye: int
    link: int
    grey: Pixels


class _Seat(NamedTuple):
    lens: Lens
    world_from_camera: Floats
    soft: Pixels
    step_px: float


def _seat(model: Model, view: View) -> _Seat:
    eye, step_px = model.eyes[view.eye], max(max(view.grey.shape) / _STEP_FROM_PX, 1.0)
    world_from_camera = poses.inverse(model.link_from_world[view.link]) @ eye.link_from_camera
    return _Seat(eye.lens, world_from_camera, patches.softened(view.grey, 0.7 * step_px), step_px)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


def _normals(points_m: Floats, toward: Floats) -> Floats:
    """Of the plane through each point's neighbours. Where they make none, it faces those who saw it."""
    near_m = points_m[KDTree(points_m).query(points_m, min(_NEIGHBOURS, len(points_m)))[1]]
    near_m -= near_m.mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(near_m.transpose(0, 2, 1) @ near_m)
    facing = np.einsum("ni,ni->n", axes[..., 0], toward)
    is_flat = (spreads[:, 0] < 0.15 * spreads[:, 1]) & (abs(facing) > _GRAZING)
    return np.where(is_flat[:, None], axes[..., 0] * np.sign(facing)[:, None], toward)


def sharpen(model: Model, views: Sequence[View]) -> Model:
    """Twice over, since the first round's points give the second better planes."""
    for _ in range(2 if len(model.seen) else 0):
        model = bundle.adjust(model, 10, enough=3e-3)
        model = _retrack(well_seen(model.only(noise.inliers(model) | ~model.of_points)), views)
    return noise.weigh_points(bundle.adjust(model, 3))


def _retrack(model: Model, views: Sequence[View]) -> Model:
    """The model's points, with new observations in place of theirs."""
    seats = threads.each(lambda view: _seat(model, view), views)
    bodies, saw = _choose_points(model, views)
    if len(bodies) < _NEIGHBOURS:
        return model
    points_m = model.world_from_body[bodies, :3, 3]
    to_views_m = np.array([seat.world_from_camera[:3, 3] for seat in seats]) - points_m[:, None]
    to_views = _unit(to_views_m)
    normals = _normals(points_m, _unit((to_views * saw[..., None]).sum(axis=1)))
    facing = np.einsum("nvi,ni->nv", to_views, normals)
    px_per_m = np.array([seat.lens.focal_px / seat.step_px for seat in seats]) / np.linalg.norm(to_views_m, axis=2)
    # The sharpest, squarest view of a point gives its patch.
    sources = np.where(saw, facing.clip(0.01) * np.sqrt(px_per_m), 0).argmax(axis=1)
    rows = np.arange(len(bodies))
    turn = np.einsum("nvi,ni->nv", to_views, to_views[rows, sources])
    across = _unit(np.cross(normals, np.eye(3)[abs(normals).argmin(axis=1)]))
    corners_m = (
        points_m[:, None]
        + np.stack([0 * across, across, np.cross(normals, across)], 1) / px_per_m[rows, sources, None, None]
    )

    def project(seat: _Seat) -> tuple[Floats, Floats]:
        pixels = seat.lens.project(poses.apply(poses.inverse(seat.world_from_camera), corners_m))
        return pixels[:, 0], (pixels[:, 1:] - pixels[:, :1]).transpose(0, 2, 1)

    pixels, axes = map(np.array, zip(*threads.each(project, seats), strict=True))
    shown = np.transpose([seat.lens.shows(own, 8 * seat.step_px) for seat, own in zip(seats, pixels, strict=True)])
    score = np.where(shown & (saw | ((facing > _GRAZING) & (turn > _WIDEST_TURN))), turn + saw, -np.inf)
    wanted = np.isfinite(score) & (score >= -np.sort(-score, axis=1)[:, min(_MOST_VIEWS, len(seats)) - 1, None])
    wanted &= shown[rows, sources, None]
    wanted[rows, sources] = False

    def follow(source: int) -> Observations:
        seat, parts = seats[source], []
        blurred = functools.cache(lambda times: patches.softened(views[source].grey, 0.7 * seat.step_px * times))
        for target in np.flatnonzero(wanted[sources == source].any(axis=0)).tolist():
            ids, other = np.flatnonzero(wanted[:, target] & (sources == source)), seats[target]
            warps = axes[target, ids] @ np.linalg.pinv(np.nan_to_num(axes[source, ids])) * seat.step_px
            # For a much coarser view, the patch is blurred and widened to match.
            finer = other.step_px / np.sqrt(np.median(abs(np.linalg.det(np.nan_to_num(warps)))) + 1e-6)
            coarser = float(np.clip(2 ** (np.floor(2 * np.log2(finer)) / 2), 1, 8))
            own_axes, warps = coarser * seat.step_px * np.eye(2), coarser * warps
            found = patches.align(
                blurred(coarser), pixels[source, ids], other.soft, pixels[target, ids], own_axes, warps, reshape=True
            )
            good = (found.likeness > _LIKENESS) & (found.deviation_px < 0.3 * other.step_px)
            good &= np.hypot(*(found.pixels - pixels[target, ids]).T) < _REACH_PX * other.step_px
            doubt = np.hypot(found.deviation_px[good] / other.step_px / _LEAST_DEVIATION_PX, 1)
            parts.append(
                Observations.of(
                    views[target].eye, bodies[ids[good]], found.pixels[good], link=views[target].link, doubt=doubt
                )
            )
        seen = Observations.join(parts)
        ids = np.flatnonzero(np.isin(bodies, seen.body))
        own = Observations.of(views[source].eye, bodies[ids], pixels[source, ids], link=views[source].link, doubt=1.2)
        return Observations.join([seen, own])

    seen = Observations.join([model.seen[~model.of_points], *threads.each(follow, np.unique(sources))])
    return well_seen(replace(model, seen=seen), min(3, len(views)))


def well_seen(model: Model, least_views: int = 2) -> Model:
    """Without the points that too few views hold."""
    return model.only(~model.of_points | (np.bincount(model.seen.body)[model.seen.body] >= least_views))


def _choose_points(model: Model, views: Sequence[View]) -> tuple[Ints, np.typing.NDArray[np.bool_]]:
    """Points, and which views saw each. They are spread over each image, since its corners tell the most of a lens."""
    seen, numbers = model.seen[model.of_points], np.full((len(model.eyes), len(model.link_from_world)), -1)
    for number, view in enumerate(views):
        numbers[view.eye, view.link] = number
    seen = seen[numbers[seen.eye, seen.link] >= 0]
    in_view, lengths = numbers[seen.eye, seen.link], np.bincount(seen.body, minlength=len(model.kinds))
    seen_px = seen.pixels / np.array([max(eye.lens.size_px) for eye in model.eyes])[seen.eye, None]
    cells = (in_view * 40 + (seen_px[:, 0] * 32).astype(int)) * 40 + (seen_px[:, 1] * 32).astype(int)
    order = np.lexsort((-lengths[seen.body], cells))
    ranks = np.full(len(model.kinds), np.inf)
    np.minimum.at(ranks, seen.body[order], np.arange(len(order)) - np.searchsorted(cells[order], cells[order]))
    best = np.lexsort((-lengths, ranks))[:_MOST_POINTS]
    bodies = np.sort(best[np.isfinite(ranks[best]) & (model.kinds[best] == POINT)])
    saw = np.zeros((len(model.kinds), len(views)), bool)
    saw[seen.body, in_view] = True
    return bodies, saw[bodies]


def from_matches(
    model: Model,
    views: Sequence[View],
    images: Sequence[Features],
    matched: Mapping[tuple[int, int], Ints],
    reach: float,
) -> Model:
    """Chains matches between views into points. `reach` is how wrong the model may be, as a share of an image."""
    starts = np.cumsum([0, *(len(image.pixels) for image in images)])
    links = np.concatenate(
        [np.zeros((0, 2), np.int64), *(matches + starts[list(pair)] for pair, matches in matched.items())]
    )
    count, labels = connected_components(coo_array((np.ones(len(links)), links.T), (starts[-1],) * 2), directed=False)
    parts = [
        Observations.of(view.eye, labels[start : start + len(image.pixels)], image.pixels, link=view.link)
        for view, image, start in zip(views, images, starts, strict=False)
    ]
    seen = Observations.join(parts)[np.unique(links)]
    for _ in range(2):
        points_m, angles_deg = triangulate(model, seen, count)
        found = Model(model.eyes, link_from_world=model.link_from_world).plus_points(points_m, seen)
        sides_px = np.array([max(eye.lens.size_px) for eye in model.eyes])[seen.eye]
        seen = seen[(found.errors_px() < reach * sides_px) & (angles_deg[seen.body] > _LEAST_PARALLAX_DEG)]
    return well_seen(model.plus_points(points_m, seen))


def triangulate(model: Model, seen: Observations, count: int) -> tuple[Floats, Floats]:
    """The point nearest to each body's rays, and about the widest angle between those, in degrees."""
    world_from_camera, rays = replace(model, seen=seen).world_from_cameras(), np.zeros((len(seen), 3))
    for eye in np.unique(seen.eye):
        rays[seen.eye == eye] = model.eyes[eye].lens.rays(seen.pixels[seen.eye == eye])
    rays = np.einsum("nij,nj->ni", world_from_camera[:, :3, :3], rays)
    across, normal, right = (
        np.eye(3) - rays[:, :, None] * rays[:, None],
        np.zeros((count, 3, 3)),
        np.zeros((count, 3, 1)),
    )
    np.add.at(normal, seen.body, across)
    np.add.at(right, seen.body, across @ world_from_camera[:, :3, 3:])
    spread = np.linalg.eigvalsh(normal)[:, 0].clip(0) / np.bincount(seen.body, minlength=count).clip(1)
    points_m = np.linalg.solve(normal + 1e-9 * np.eye(3), right)[..., 0]
    return points_m.astype(float), np.degrees(2 * np.arcsin(np.sqrt(spread)))
