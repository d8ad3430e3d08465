"""The glass of the twin's DSLRs. The renderer draws a wider pinhole view, and the lens bends that into the image."""

import functools
import math
from typing import cast

import cv2
import numpy as np

from robostage.geometry.arrays import Pixels
from robostage.geometry.lens import Lens, grid_px
from robostage.media.reframing import centred, pixel_map
from robostage.rig.cameras import Camera
from robostage.twin.scene import own_random

_LIVE_VIEW_ZOOM = 1.05


def true_lens(camera: Camera, live_view: bool = False) -> Lens:
    """A DSLR has a kit zoom at its wide end, set by hand. Its live view is a crop of its movies' view."""
    if camera.live:
        return Lens(camera.size_px, camera.matrix)
    random, matrix = own_random(camera.name, "lens"), camera.matrix
    matrix[[0, 1], [0, 1]] *= random.normal(1, 0.015) * (_LIVE_VIEW_ZOOM if live_view else 1)
    matrix[:2, 2] += random.normal(0, 0.005 * camera.size_px[0], 2)
    k1, k2, p1, p2, k3 = random.normal((-0.12, 0.1, 0, 0, 0), (0.02, 0.01, 0.0003, 0.0003, 0.002))
    # The same shape across the image, whatever the field of view.
    reach = min(0.64 * matrix[0, 0] / (camera.size_px[0] / 2), 1.0)
    return Lens(camera.size_px, matrix, np.array([k1, k2, p1, p2, k3]) * reach ** np.array([2, 4, 1, 1, 6]))


class Optics:
    def __init__(self, lens: Lens, samples: int) -> None:
        """Each pixel is the mean of `samples` by `samples`."""
        self._size_px, self._fine = lens.size_px, lens.resized((lens.size_px[0] * samples, lens.size_px[1] * samples))
        rays = lens.rays(grid_px(lens.size_px, 9))
        halves_px = abs(rays[:, :2] / rays[:, 2:]).max(axis=0) * self._fine.focal_px
        self.canvas = centred((2 * math.ceil(halves_px[0] + 2), 2 * math.ceil(halves_px[1] + 2)), self._fine.focal_px)

    @functools.cached_property
    def _maps(self) -> tuple[cv2.typing.MatLike, cv2.typing.MatLike]:
        return cv2.convertMaps(pixel_map(self.canvas, self._fine), np.zeros(0), cv2.CV_16SC2)

    def image_of(self, canvas: Pixels) -> Pixels:
        bent = cv2.remap(canvas, *self._maps, cv2.INTER_LINEAR)
        return cast(Pixels, cv2.resize(bent, self._size_px, interpolation=cv2.INTER_AREA))
