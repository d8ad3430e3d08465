"""A movie that circles a reconstruction as it plays."""

import functools
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
from transforms3d.axangles import axangle2mat

from robostage.geometry import poses
from robostage.geometry.arrays import Pixels
from robostage.media import video
from robostage.media.reframing import centred
from robostage.splats.raster import picture_of
from robostage.splats.sequence import Sequence
from robostage.splats.view import NEAR_SIZES, View

_RATE_HZ, _TURN_S, _INSIDE = 30, 5.0, 0.85


def write_flight(sequence: Sequence, path: Path) -> None:
    """At the cameras' usual height, and just inside them. Between two frames, Gaussians move at their velocities."""
    about, done = sequence.about, sequence.done
    centre_m, up = np.array(about.centre_m), np.array(about.up) / np.linalg.norm(about.up)
    heights_m = (away_m := np.array(about.cameras_m) - centre_m) @ up
    start_m, lens = _INSIDE * away_m[heights_m.argsort()[len(heights_m) // 2]], centred(about.size_px, about.focal_px)
    cloud_at = functools.lru_cache(1)(sequence.cloud)

    def picture(time_s: float) -> Pixels:
        place_m = centre_m + axangle2mat(up, 2 * math.pi * time_s / _TURN_S) @ start_m
        row = round(rows := min(time_s * about.rate_hz, done - 1))
        offset_s = (rows - row) / about.rate_hz
        return picture_of(
            cloud_at(row), View(lens, poses.look_at(place_m, centre_m, up), offset_s, 0, NEAR_SIZES * about.size_m)
        )

    count = math.ceil(_RATE_HZ * max(_TURN_S, done / about.rate_hz))
    video.write_h264(path, (picture(number / _RATE_HZ) for number in range(count)), about.size_px, Fraction(_RATE_HZ))
