"""Follows corners through a run of frames."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from robostage.geometry.arrays import Floats, Pixels

_CORNERS = 120
_LEAST_CHANGE = 12
_WINDOW_PX = 11
_LEAST_FRAMES = 12
_LEAST_TRAVEL_PX = 3.0
_ROUND_TRIP_PX = 0.3


def track(frames: Sequence[Pixels]) -> Floats:
    """Pixel positions by corner and frame, with NaN once one is lost. Only corners that move are kept."""
    changes = np.max([cv2.absdiff(frames[0], frame) for frame in frames[1::4]], axis=0) > _LEAST_CHANGE
    mask = cv2.dilate(changes.astype(np.uint8), np.ones((3, 3), np.uint8))
    corners = cv2.goodFeaturesToTrack(frames[0], _CORNERS, 0.001, 4, mask=mask)
    if corners is None:
        return np.empty((0, len(frames), 2))
    paths, alive = np.full((len(corners), len(frames), 2), np.nan, np.float32), np.arange(len(corners))
    paths[:, 0] = corners[:, 0]
    for index in range(1, len(frames)):
        here, found = _flow(frames[index - 1], frames[index], paths[alive, index - 1])
        back, _ = _flow(frames[index], frames[index - 1], here)
        inside = ((here > _WINDOW_PX / 2) & (here < np.flip(frames[0].shape) - _WINDOW_PX / 2)).all(axis=1)
        kept = found & inside & (np.linalg.norm(back - paths[alive, index - 1], axis=1) < _ROUND_TRIP_PX)
        paths[alive[kept], index], alive = here[kept], alive[kept]
        if not len(alive):
            break
    travel_px = np.nanmax(np.linalg.norm(paths - paths[:, :1], axis=2), axis=1)
    lasting = np.isfinite(paths[..., 0]).sum(axis=1) >= _LEAST_FRAMES
    return np.asarray(paths[lasting & (travel_px > _LEAST_TRAVEL_PX)], float)


def _flow(before: Pixels, after: Pixels, points: Floats) -> tuple[Floats, Floats]:
    start = np.ascontiguousarray(points)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, start, start.copy(), winSize=(_WINDOW_PX, _WINDOW_PX))
    return cast(Floats, moved), cast(Floats, found[:, 0] > 0)
