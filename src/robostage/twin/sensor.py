"""An image sensor: exposure time, a rolling shutter and noise."""

import itertools
import math
from typing import cast

import cv2
import numpy as np

from robostage.geometry.arrays import Floats, Pixels
from robostage.rig.cameras import Camera
from robostage.twin.history import History
from robostage.twin.renderer import Renderer
from robostage.twin.scene import own_random

EXPOSURE_S = 1 / 200
_GAMMA = 2.2
_NOISE_LEVELS = 1.5
_NOISE_SPARE = 1 << 16
_MAX_BANDS = 8
_STILL = 1e-5


def latency_s(camera: Camera) -> float:
    """How much later a live camera's stamps are than its exposures."""
    return own_random(camera.name, "latency").uniform(0.015, 0.06)


class Sensor:
    def __init__(
        self,
        renderer: Renderer,
        camera: Camera,
        readout_s: float = 0.0,
        exposure_s: float = EXPOSURE_S,
        live_view: bool = False,
        seed: int | None = None,
    ) -> None:
        """`readout_s` is how much later the last row is exposed than the first."""
        self._renderer, self._camera, self._exposure_s = renderer, camera, exposure_s
        self._live_view, (width, height) = live_view, camera.size_px
        self._row_delays_s: Floats = np.linspace(-readout_s / 2, readout_s / 2, height)
        self._random = own_random(camera.name, f"noise{seed or ''}")
        # Each frame takes a random window of this, which costs far less than fresh numbers.
        noise = _NOISE_LEVELS * self._random.standard_normal(height * width * 3 + _NOISE_SPARE, np.float32)
        self._noise = noise.round().astype(np.int8)
        self._drawn: tuple[Floats, bool, Pixels] | None = None

    def expose(self, history: History, middle_s: float) -> Pixels:
        """The frame whose middle row has the middle of its exposure at `middle_s`."""
        times_s = middle_s + self._row_delays_s
        bands = 1
        if times_s[-1] > times_s[0]:
            # Rows are drawn in bands, enough of them that moving things step by about a pixel between two.
            motion_px = self._renderer.motion_px(self._camera, *map(history.state_at, times_s[[0, -1]]))
            bands = min(max(math.ceil(motion_px), 1), _MAX_BANDS)
        lit_share = history.lit_share(times_s, self._exposure_s)
        edges = np.linspace(0, len(times_s), bands + 1).astype(int)
        rgb = np.concatenate(
            [
                self._band(history.state_at(float(times_s[top:bottom].mean())), lit_share, slice(top, bottom))
                for top, bottom in itertools.pairwise(edges)
            ]
        )
        start = self._random.integers(_NOISE_SPARE)
        return cast(Pixels, cv2.add(rgb, self._noise[start : start + rgb.size].reshape(rgb.shape), dtype=cv2.CV_8U))

    def _band(self, state: Floats, lit_share: Floats, rows: slice) -> Pixels:
        share = lit_share[rows, None, None]
        if share.max() <= 0 or share.min() >= 1:
            return self._draw(state, bool(share.min() >= 1))[rows]
        # Light adds up before the camera's tone curve, not after it.
        dark, bright = (self._draw(state, lit)[rows] ** _GAMMA for lit in (False, True))
        return np.asarray((dark + share * (bright - dark)) ** (1 / _GAMMA) + 0.5, np.uint8)

    def _draw(self, state: Floats, lit: bool) -> Pixels:
        if self._drawn is None or self._drawn[1] != lit or np.abs(self._drawn[0] - state).max() > _STILL:
            self._drawn = state, lit, self._renderer.colour(self._camera, state, lit, self._live_view)
        return self._drawn[2]
