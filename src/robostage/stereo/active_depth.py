"""A depth camera that projects light, simulated from an example's truth, as a rival to learned stereo."""

import cv2
import numpy as np
from scipy import ndimage

from robostage.stereo.examples import FIRST_OBJECT, Example, Map

_LOST = {"dark": 0.8, "shiny": 0.6, "clear": 0.95}
"""The share of such a surface that sends back too little of the pattern. These are guesses."""
_NOISE_PX, _STEPS_A_PX = 0.08, 32


def shadowed(disparity_px: Map) -> np.typing.NDArray[np.bool_]:
    """What the right camera can't see, since something nearer is in the way or it is past the picture's edge."""
    there_px = np.arange(disparity_px.shape[1]) - np.nan_to_num(disparity_px)
    return np.asarray((there_px > np.minimum.accumulate(there_px[:, ::-1], axis=1)[:, ::-1] + 0.5) | (there_px < 0))


def sensed(example: Example, random: np.random.Generator) -> Map:
    """Rows x columns x disparity and trust. A hole has no trust, and the nearest disparity."""
    _, true_px, owners, boxes = example.labels()
    true_px = np.nan_to_num(true_px)
    patches, noise = (cv2.resize(random.normal(size=(n, n * 4 // 3)), true_px.shape[::-1]) for n in (45, 90))
    lost = np.array([0.0] * FIRST_OBJECT + [_LOST.get(box.finish, 0.0) for box in boxes])[owners]
    is_hole = shadowed(true_px) | (true_px == 0) | (0.5 + 0.5 * np.tanh(1.2 * patches) < lost)
    noisy_px = np.round((true_px + _NOISE_PX * noise) * _STEPS_A_PX) / _STEPS_A_PX
    nearest = ndimage.distance_transform_edt(is_hole, return_distances=False, return_indices=True)
    return np.dstack([noisy_px[tuple(nearest)], ~is_hole]).astype(np.float32)
