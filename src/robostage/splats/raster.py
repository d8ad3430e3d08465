"""The CPU's rasteriser. It needs no torch."""

import os
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from robostage.geometry.arrays import Pixels
from robostage.jobs import threads
from robostage.splats import tiles
from robostage.splats.cloud import FLAT_HARMONIC, Cloud
from robostage.splats.projection import ELLIPSE_SIZE, SUMS_SIZE, eye_values, project, project_back
from robostage.splats.view import View, Window

# OpenMP's threads otherwise spin for milliseconds, which makes a fit tens of times slower beside any other work.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")


class Drawing:
    """Of several clouds as one, where they stand. Only the first has gradients."""

    def __init__(self, clouds: Sequence[Cloud], view: View, window: Window | None = None, sheens: int = 15) -> None:
        """`sheens` is how many of the higher harmonics count, at most."""
        self._threads = min(threads.cores(), numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(self._threads)
        left, top, right, bottom = window = window or view.whole
        self._cloud, self._eye = clouds[0], eye_values(view, window)
        self._sheens, count, first = min(sheens, clouds[0].sheens.shape[2]), sum(each.size for each in clouds), 0
        self._ellipses, depths_m = np.empty((count, ELLIPSE_SIZE), np.float32), np.empty(count, np.float32)
        for cloud in clouds:
            own = slice(first, first := first + cloud.size)
            project(cloud, self._eye, min(sheens, cloud.sheens.shape[2]), self._ellipses[own], depths_m[own])
        shown = np.flatnonzero(depths_m > 0)
        self._shown = shown[: np.searchsorted(shown, clouds[0].size)]
        # Positive floats sort as their bits do, and sorting with the index inside is far quicker than argsort.
        order = np.sort(depths_m.view(np.int32)[shown].astype(np.int64) << 32 | shown).astype(np.int32)
        self._bins = tiles.binned(self._ellipses, order, right - left, bottom - top)
        self.image = np.empty((bottom - top, right - left, 3), np.float32)
        tiles.blend(self._ellipses, *self._bins, self.image, self._threads)

    def back(self, of_image: Any) -> tuple[Cloud, Any]:
        """The gradients, and how hard the pixels pull at each centre, across and down, whichever way."""
        sums = np.zeros((self._cloud.size, SUMS_SIZE), np.float32)
        tiles.blend_back(self._ellipses, *self._bins, self.image, of_image, sums, self._threads)
        of_cloud = self._cloud.each(lambda part: np.zeros(part.shape, np.float32))
        project_back(self._cloud, self._eye, self._sheens, self._ellipses, sums, self._shown, of_cloud)
        return of_cloud, sums[:, -2:]


def picture_of(cloud: Cloud, view: View, window: Window | None = None) -> Pixels:
    """At the view's own time."""
    return np.asarray(Drawing([cloud.seen_by(view)], view, window).image.clip(0, 1) * 255 + 0.5, np.uint8)


def depth_of(cloud: Cloud, view: View) -> tuple[Any, Any]:
    """Each pixel's mean depth, and how much of it is covered."""
    painted = np.ones_like(cloud.colours)
    painted[:, 0] = view.depths_m(cloud.means_m)
    image = Drawing([cloud._replace(colours=(painted - 0.5) / np.float32(FLAT_HARMONIC))], view, sheens=0).image
    return image[..., 0] / np.maximum(image[..., 1], 1e-6), image[..., 1]
