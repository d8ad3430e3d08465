"""What one step of training sees of an example: a random part of it, at a random zoom."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.stereo import cells
from robostage.stereo.boxes import Box
from robostage.stereo.examples import FIRST_OBJECT, Example, Map

PAIR_PX, PAIR_RANGE_PX, VIEW_PX = (192, 128), 48, (256, 192)
_UNMATCHED = 0.04


class Seen(NamedTuple):
    """What frozen heads need of an example, at half of its size."""

    image: Pixels
    clues: Any
    """Rows x columns x nearness and trust."""
    kinds: Pixels
    lens: Lens
    boxes: list[Box]


def _warped(image: Any, new_from_old: Floats, size_px: tuple[int, int], beyond: float | None = None) -> Any:
    """Labels have a value for what is `beyond` the picture, and are never blended."""
    if beyond is None:
        return cv2.warpAffine(image, new_from_old, size_px, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.warpAffine(image, new_from_old, size_px, flags=cv2.INTER_NEAREST, borderValue=beyond)


def _framing(old_px: Sequence[int], new_px: Sequence[int], zoom: Floats, random: np.random.Generator) -> Floats:
    """From old pixels to new. A negative zoom mirrors."""
    spare_px = np.multiply(old_px, abs(zoom)) - new_px
    middle_px = (np.array(new_px) - 1) / 2 + spare_px * random.uniform(-0.5, 0.5, 2)
    return np.column_stack([np.diag(zoom), middle_px - zoom * (np.array(old_px) - 1) / 2])


def pair_of(example: Example, random: np.random.Generator) -> tuple[Pixels, Pixels, Map]:
    """A few have a right picture that doesn't fit, from which the network learns to say that it doesn't know."""
    zoom = max(2 ** random.uniform(-0.4, 1.1), 1.0)
    framing = _framing(example.left.shape[1::-1], PAIR_PX, zoom * np.array([1, random.choice([1, 1, -1])]), random)
    nearest_px, blended_px = (_warped(example.labels()[1], framing, PAIR_PX, beyond) for beyond in (np.nan, None))
    true_px = zoom * np.where(abs(blended_px - nearest_px) < 0.3, blended_px, nearest_px)
    low_px, high_px = np.percentile(np.nan_to_num(true_px[::4, ::4]), [2, 98])
    shift_px = low_px - 1 - random.random() * np.clip(PAIR_RANGE_PX - 4 - high_px + low_px, 0, 20)
    left = _warped(example.left, framing, PAIR_PX)
    right = _warped(example.right, framing + shift_px * np.eye(2, 3, 2), PAIR_PX)
    true_px = (true_px - shift_px).astype(np.float32)
    if random.random() < _UNMATCHED:
        if random.random() < 0.25:
            left, right = np.clip(left.mean() + random.normal(0, 2 * random.random(), (2, *left.shape)), 0, 255).astype(
                np.uint8
            )
        return left, np.roll(right, random.integers(8, 120), axis=0), np.full_like(true_px, -100)
    order = random.permutation(3)
    return left[..., order], right[..., order], true_px


def kinds_of(example: Example) -> Pixels:
    return np.minimum(example.labels()[2][::2, ::2], FIRST_OBJECT)


def view_of(seen: Seen, labels: Sequence[str], random: np.random.Generator) -> tuple[Any, ...]:
    """The image, its clues and the focal length, and then what is wanted."""
    side, half_px = random.choice([-1, 1]), (VIEW_PX[0] // 2, VIEW_PX[1] // 2)
    framing = _framing(seen.lens.size_px, VIEW_PX, 2 ** random.uniform(-0.35, 0.3) * np.array([side, 1]), random)
    zoom, shift_px = np.diag(framing), framing[:, 2]
    of_halves = np.column_stack([np.diag(zoom), (shift_px + (zoom - 1) / 2) / 2])
    mirror, lens = np.diag([side, 1, 1, 1]), seen.lens.reframed(VIEW_PX, zoom, shift_px)
    lens = Lens(VIEW_PX, lens.matrix @ mirror[:3, :3])
    boxes = [
        box._replace(
            bounds_px=np.sort(box.bounds_px.reshape(2, 2) * zoom + shift_px, axis=0).ravel(),
            camera_from_box=mirror @ box.camera_from_box @ mirror,
        )
        for box in seen.boxes
    ]
    colours = np.eye(3)[random.permutation(3)] * random.uniform(0.75, 1.25, 3)
    image = cv2.transform(_warped(seen.image, of_halves, half_px), colours)
    clues = _warped(seen.clues.astype(np.float32), of_halves, half_px).transpose(2, 0, 1)
    wanted = cells.encode(boxes, lens, labels, _warped(seen.kinds, of_halves, half_px, cells.UNKNOWN))
    return image, clues, np.float32(lens.focal_px), *wanted
