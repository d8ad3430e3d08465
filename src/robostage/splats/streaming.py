"""Each frame from the last: the arm is carried, loose things are followed, and only what changed is fitted again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from robostage.geometry.arrays import Pixels
from robostage.jobs import threads
from robostage.splats import changes, tracking
from robostage.splats.changes import Marked, shares_marked
from robostage.splats.cloud import LOOSE, STILL, Cloud, joined, specks
from robostage.splats.fitting import Shot
from robostage.splats.footage import Footage
from robostage.splats.growth import LEAST_OPACITY
from robostage.splats.refitting import Refit
from robostage.splats.view import View

_SURVEYED_VIEWS, _LINGERS_FRAMES, _MOST_GROWTH = 14, 6, 1.5
_CHANGED_SHARE, _WRONG_SHARE, _KIN_APART = 0.5, 0.3, 3.0
_STRAY_SIZES_S, _CLOSE_UP_SIZES = 0.15, 0.15
_NEW_SIZES, _NEW_OPACITY, _TAKEN_SIZES, _ALONG_SIZES = 0.0025, 0.3, 0.004, 0.03


class Stream:
    def __init__(self, footage: Footage, device: str, close_ups: int, row: int, first_size: int) -> None:
        """`row` is the last that is done."""
        self._most = int(_MOST_GROWTH * first_size)
        self._footage, self._size_m, self._device, self._close_ups = footage, footage.size_m, device, close_ups
        rows = range(max(row + 1 - _LINGERS_FRAMES, 0), row + 1)
        self._pictures = {each: footage.pictures(footage.trained, each) for each in rows}

    def advance(self, cloud: Cloud, row: int) -> tuple[Cloud, Any]:
        """The cloud at the row after its own, and the old row of each Gaussian that is as it was, or else -1."""
        footage, random = self._footage, np.random.default_rng(row)
        step_s, order = float(footage.times_s[row] - footage.times_s[row - 1]), random.permutation(len(footage.trained))
        seen, changed = self._look(row, order)
        survey, cloud = changed[:_SURVEYED_VIEWS], cloud.each(np.copy)
        is_stray = self._settle(cloud, survey)
        if len(loose := np.flatnonzero(cloud.carriers == LOOSE)):
            moved = tracking.followed(cloud.only(loose), changed, step_s, self._size_m, random)
            cloud.means_m[loose], cloud.velocities_m_s[loose] = moved.means_m, moved.velocities_m_s
        cloud = footage.arm.carried(cloud, row - 1, row) if footage.arm else cloud

        wrong = [changes.drawn_wrong(cloud, each) for each in survey]
        is_wrong, still = shares_marked(cloud.means_m, wrong) > _WRONG_SHARE, np.flatnonzero(cloud.carriers == STILL)
        cloud.carriers[self._with_kin(cloud, still, is_wrong[still])] = LOOSE
        new, is_fitted = self._appeared(cloud, wrong, random), is_wrong | (cloud.carriers > STILL)
        focus = joined([cloud.only((is_wrong | (cloud.carriers == LOOSE)) & ~is_stray), new])
        shots = [Shot(view, rgb, window) for view, rgb, mask in survey if (window := changes.window_around(mask))]
        shots += self._close_ups_of(focus, [seen[n] for n in np.resize(order[::-1], self._close_ups)], random)

        kept = np.flatnonzero(~is_fitted & ~is_stray)
        backdrop, fitted = cloud.only(kept), joined([cloud.only(is_fitted & ~is_stray), new])
        if shots and fitted.size:
            fit = Refit(fitted, len(shots), self._size_m, self._device, [backdrop], step_s)
            list(fit.steps(shots, row))
            fitted = fit.cloud
        fitted = fitted.only(fitted.opacities > LEAST_OPACITY)
        cloud, old_rows = joined([backdrop, fitted]), np.append(kept, np.full(fitted.size, -1))
        solidest = np.sort(np.argsort(-cloud.logits)[: self._most]) if cloud.size > self._most else slice(None)
        return cloud.only(solidest), old_rows[solidest]

    def _look(self, row: int, order: Any) -> tuple[list[tuple[View, Pixels]], list[Marked]]:
        """All the views, and what has changed in some since the last frame, or since a few before, if it creeps."""
        footage, pictures = self._footage, self._pictures
        pictures[row] = footage.pictures(footage.trained, row)
        seen = [(footage.view(name, row), rgb) for name, rgb in zip(footage.trained, pictures[row], strict=True)]
        earlier = pictures[row - 1], pictures[min(pictures)]
        pictures.pop(row - _LINGERS_FRAMES, None)
        some = order[: 2 * _SURVEYED_VIEWS]
        return seen, threads.each(
            lambda n: changes.changed(seen[n][0], seen[n][1], [each[n] for each in earlier]), some
        )

    def _with_kin(self, cloud: Cloud, among: Any, is_chosen: Any) -> Any:
        """The rows `among` that are near a chosen one, and of its tint."""
        kin = tracking.kinship(cloud.only(among), self._size_m)
        return among[np.isfinite(KDTree(kin[is_chosen]).query(kin, distance_upper_bound=_KIN_APART)[0])]

    def _settle(self, cloud: Cloud, changed: Sequence[Marked]) -> Any:
        """What is loose stays so while it lies where most views change. Returns which were flying on unseen."""
        loose, is_stray = np.flatnonzero(cloud.carriers == LOOSE), np.zeros(cloud.size, bool)
        stirred = self._with_kin(cloud, loose, shares_marked(cloud.means_m[loose], changed) > _CHANGED_SHARE)
        resting = np.setdiff1d(loose, stirred)
        is_stray[resting] = np.linalg.norm(cloud.velocities_m_s[resting], axis=1) > _STRAY_SIZES_S * self._size_m
        cloud.carriers[resting], cloud.velocities_m_s[resting] = STILL, 0
        return is_stray

    def _nearest(self, points_m: Any, others_m: Any, sizes: float) -> Any:
        """One past the last, where none is that near."""
        return KDTree(others_m).query(points_m, distance_upper_bound=sizes * self._size_m)[1]

    def _appeared(self, cloud: Cloud, wrong: Sequence[Marked], random: np.random.Generator) -> Cloud:
        """Gaussians for places that have none. Each moves as the nearest loose one does, if one is near."""
        points_m, rgb = changes.appearances(wrong, self._size_m, random)
        solid_m, loose = (
            cloud.means_m[(cloud.carriers > STILL) & (cloud.logits > 0)],
            cloud.only(cloud.carriers == LOOSE),
        )
        new = specks(points_m, rgb, _NEW_SIZES * self._size_m, _NEW_OPACITY, cloud.sheens.shape[2], LOOSE)
        along = np.pad(loose.velocities_m_s, [(0, 1), (0, 0)])[self._nearest(points_m, loose.means_m, _ALONG_SIZES)]
        return new._replace(velocities_m_s=along).only(self._nearest(points_m, solid_m, _TAKEN_SIZES) == len(solid_m))

    def _close_ups_of(self, focus: Cloud, seen: Sequence[tuple[View, Pixels]], random: Any) -> list[Shot]:
        """Each is of what is near one of those Gaussians, so that a few far apart don't make them all large."""
        shots = []
        for view, rgb in seen if focus.size else ():
            means_m = focus.seen_by(view).means_m
            is_near = np.abs(means_m - random.choice(means_m)).max(axis=1) < _CLOSE_UP_SIZES * self._size_m
            if window := changes.window_of(view, means_m[is_near]):
                shots.append(Shot(view, rgb, window))
        return shots
