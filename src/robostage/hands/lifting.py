"""From landmarks in pictures to landmarks in space, by depth, by triangulation, or by both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.hands.recording import Shot
from robostage.hands.skeleton import RADII_M, Seen, spread

NO_HAND, TWO_HANDS = "no hand is seen", "two hands are seen. Name one with --hand"
NO_DEPTH = "the hand has no depth, and no second camera sees it"
AT_ODDS = "the cameras disagree on where the hand is. Check their calibration"
_AGREES_M, _LEAST_AGREEING, _SIZE_RATIO = 0.025, 6, 1.5
_ACROSS_M, _MEASURED_M, _GUESSED_M = 0.004, 0.008, 0.025
"""The usual errors of a ray, of a measured depth, and of one that the model's shape fills in."""
_AT_ODDS_M, _LEAST_PARALLAX = 0.03, 0.005
_WINDOW = np.indices((3, 3)).reshape(2, -1).T - 1


class _View(NamedTuple):
    eye_m: Floats
    ways: Floats
    points_m: Floats
    """On the rays, at their depth."""
    depth_weights: Floats
    """All zero without depth."""


def _depths_m(shot: Shot, seen: Seen) -> tuple[Floats, Floats] | None:
    """A landmark that falls in a hole, on the background or behind something takes its place in the model's shape."""
    if shot.depth_mm is None:
        return None
    by_size_m = shot.lens.focal_px * seen.size_m / max(spread(seen.pixels), 1e-6)
    step_px = max(round(0.003 * shot.lens.focal_px / by_size_m), 1)
    around_px = np.rint(seen.pixels).astype(int)[:, None] + step_px * _WINDOW
    inside = shot.lens.shows(around_px)
    read_mm = shot.depth_mm[around_px[..., 1] * inside, around_px[..., 0] * inside] * inside
    measured_m = np.sort(np.where(read_mm > 0, read_mm / 1000, np.inf))[:, 2] + RADII_M
    middles_m = measured_m - seen.ahead_m
    # Where a camera misses the hand it sees the table, which would make the hand far too large.
    is_likely = (middles_m > by_size_m / _SIZE_RATIO) & (middles_m < by_size_m * _SIZE_RATIO)
    if not is_likely.any():
        return None
    agrees = abs(middles_m - middles_m[is_likely, None]) < _AGREES_M
    if (best := agrees[agrees.sum(axis=1).argmax()]).sum() < _LEAST_AGREEING:
        return None
    middle_m = np.median(middles_m[best])
    is_measured = abs(middles_m - middle_m) < _AGREES_M
    weights = np.where(is_measured, _MEASURED_M, _GUESSED_M) ** -2.0
    return np.where(is_measured, measured_m, middle_m + seen.ahead_m), weights


def _view(shot: Shot, seen: Seen) -> _View:
    ahead_m, weights = _depths_m(shot, seen) or (np.ones(21), np.zeros(21))
    eye_m, points_m = shot.world_from_camera[:3, 3], shot.points_at(seen.pixels, ahead_m)
    return _View(eye_m, (points_m - eye_m) / np.linalg.norm(points_m - eye_m, axis=1)[:, None], points_m, weights)


def _fused(views: Sequence[_View]) -> Floats | None:
    """By weighted least squares."""
    ways, points_m, weights = (np.array(each) for each in list(zip(*views, strict=True))[1:])
    along = ways[..., :, None] * ways[..., None, :]
    information = (np.eye(3) - along) / _ACROSS_M**2 + along * weights[..., None, None]
    if not weights.any() and 1 - (ways[0, 0] @ ways[:, 0].T).min() < _LEAST_PARALLAX:
        return None
    fused_m = np.linalg.solve(information.sum(axis=0), (information @ points_m[..., None]).sum(axis=0))
    return np.asarray(fused_m[..., 0], float)


def _miss_m(view: _View, points_m: Floats) -> float:
    out_m = points_m - view.eye_m
    is_ahead = ((out_m * view.ways).sum(axis=1) > 0).all()
    return float(np.median(np.linalg.norm(np.cross(out_m, view.ways), axis=1))) if is_ahead else np.inf


def lift(sightings: Sequence[tuple[Shot, Sequence[Seen]]]) -> Floats | str:
    """The hand's landmarks in the world, or why there are none."""
    if any(len(seen) > 1 for _, seen in sightings):
        return TWO_HANDS
    if not (views := [_view(shot, seen[0]) for shot, seen in sightings if seen]):
        return NO_HAND
    while (points_m := _fused(views)) is not None:
        misses_m = [_miss_m(view, points_m) for view in views]
        if max(misses_m) < _AT_ODDS_M:
            return points_m
        if len(views) == 2:
            if len(deep := [view for view in views if view.depth_weights.any()]) != 1:
                return f"{AT_ODDS}, or whether each sees another hand"
            views = deep
        else:
            del views[int(np.argmax(misses_m))]
    return NO_DEPTH
