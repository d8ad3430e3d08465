"""A DSLR's live view looks through the same glass as its movies, at another crop and size."""

from typing import cast

import cv2
import numpy as np

from robostage.calibration import features, shifts
from robostage.geometry.arrays import Pixels
from robostage.geometry.lens import Lens

_MOST_ERROR_PX = 0.5


def live_view_lens(movie_lens: Lens, movie: Pixels, live_view: Pixels) -> Lens | None:
    """None if the two don't show the same scene from the same place."""
    size_px, small = (live_view.shape[1], live_view.shape[0]), shifts.shrunk(movie, round(1.2 * max(live_view.shape)))
    if (rough := features.homography(features.describe(small), features.describe(live_view))) is None:
        return None
    warped = cast(Pixels, cv2.warpPerspective(small, rough, size_px, borderMode=cv2.BORDER_REPLICATE))
    shift = shifts.Background(warped).shift_to(live_view, np.eye(3))
    if not shift.is_known:
        return None
    small_px = cv2.perspectiveTransform(shift.before_px[None], np.linalg.inv(rough))[0]
    scale, offset_px = np.transpose([np.polyfit(small_px[:, axis], shift.after_px[:, axis], 1) for axis in range(2)])
    if np.median(np.hypot(*(small_px * scale + offset_px - shift.after_px).T)) > _MOST_ERROR_PX:
        return None
    return movie_lens.resized((small.shape[1], small.shape[0])).reframed(size_px, scale, offset_px)
