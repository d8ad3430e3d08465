"""What was labelled or found, laid over the picture."""

import cv2
import numpy as np

from robostage.geometry.arrays import Pixels
from robostage.geometry.lens import Lens
from robostage.stereo.boxes import EDGES
from robostage.stereo.examples import Map
from robostage.stereo.model import Percept

_TINTS, _LINES = np.array([(0, 0, 0), (0, 220, 90), (255, 60, 60)], np.uint8), (255, 255, 0)


def overlaid(left: Pixels, seen: Percept, lens: Lens | None) -> Pixels:
    """The surface is green, and objects are red, in yellow boxes."""
    picture = np.where(seen.kinds[..., None] > 0, cv2.addWeighted(left, 0.7, _TINTS[seen.kinds], 0.3, 0), left)
    for box in seen.boxes if lens else ():
        if lens and not box.is_faint and np.isfinite(corners_px := lens.project(box.corners_m)).all():
            cv2.polylines(picture, list((16 * corners_px[EDGES]).astype(np.int32)), False, _LINES, 1, cv2.LINE_AA, 4)
    return np.asarray(picture, np.uint8)


def coloured(disparity_px: Map) -> Pixels:
    """From blue, which is far, to red. What is invalid is black."""
    known_px = np.nan_to_num(disparity_px)
    levels = (255 * known_px / np.percentile(known_px, 99).clip(1)).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1] * np.isfinite(disparity_px)[..., None])
