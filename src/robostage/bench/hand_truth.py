"""Landmarks from the twin's truth with noise added, in the place of the model's. The rest of a conversion is real."""

from collections import Counter
from pathlib import Path

import numpy as np

from robostage.dataset.episode import Episode
from robostage.geometry.arrays import Floats
from robostage.hands.recording import RATE_HZ, Shot
from robostage.hands.skeleton import Seen, spread
from robostage.twin.hand_takes import truth_path

JITTER_PX, BIAS_PX, AHEAD_M, LOST = 2.0, 1.5, 0.01, 0.03


class NoisyTruth:
    """For one pass over one take."""

    def __init__(self, take: Path) -> None:
        self._episode, self._rows = Episode(take, RATE_HZ, nearest=True), np.load(truth_path(take))
        self._random, self._calls = np.random.default_rng(len(self._rows)), Counter[str]()
        self._biases_px = {name: self._random.normal(0, BIAS_PX, (21, 2)) for name in self._episode.cameras}

    def __call__(self, shot: Shot, _: Floats | None) -> list[Seen]:
        row, random = self._calls[shot.camera], self._random
        self._calls[shot.camera] += 1
        time_s = self._episode.times_s[row] + self._episode.offsets_s(shot.camera)[row]
        points_m = np.array([np.interp(time_s, self._rows[:, 0], each) for each in self._rows.T[1:]]).reshape(21, 3)
        pixels, ahead_m = shot.pixels_of(points_m)
        if random.random() < LOST or shot.lens.shows(pixels).mean() < 0.7:
            return []
        size_m = spread(pixels) * ahead_m.mean() / shot.lens.focal_px * random.normal(1, 0.08)
        pixels = pixels + self._biases_px[shot.camera] + random.normal(0, JITTER_PX, (21, 2))
        return [Seen(pixels, ahead_m - ahead_m.mean() + random.normal(0, AHEAD_M, 21), size_m, True)]
