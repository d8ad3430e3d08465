"""What was behind the hand, from other frames of a camera that may have moved."""

from collections.abc import Iterable

import cv2
import numpy as np

from robostage.geometry.arrays import Floats
from robostage.hands.masks import Mask
from robostage.hands.recording import Shot

_FAR_M, _LANDS_PX, _GUESSES = 3.0, 1.5, 3


def filled(shot: Shot, mask: Mask, others: Iterable[tuple[Shot, Mask]]) -> Shot:
    """`others` come best first. What none of them shows is painted in from around it, and has no depth."""
    rgb, depth_mm = (
        shot.rgb.copy(),
        None if shot.depth_mm is None else np.where(mask, 0, shot.depth_mm).astype(np.uint16),
    )
    left_px = np.column_stack(np.nonzero(mask)[::-1])
    for other, hidden in others:
        if not len(left_px):
            break
        is_found, there_px, ahead_m = _find(shot, left_px, other, hidden)
        here, there = tuple(left_px[is_found].T[::-1]), tuple(there_px[is_found].T[::-1])
        rgb[here], left_px = other.rgb[there], left_px[~is_found]
        if depth_mm is not None and other.depth_mm is not None:
            depth_mm[here] = (1000 * ahead_m[is_found] + 0.5).clip(0, 65535) * (other.depth_mm[there] > 0)
    if len(left_px):
        unseen = np.zeros(mask.shape, np.uint8)
        unseen[left_px[:, 1], left_px[:, 0]] = 1
        rgb = np.asarray(cv2.inpaint(rgb, unseen, 2, cv2.INPAINT_TELEA), np.uint8)
    return shot._replace(rgb=rgb, depth_mm=depth_mm)


def _find(shot: Shot, pixels: np.ndarray, other: Shot, hidden: Mask) -> tuple[Mask, np.ndarray, Floats]:
    """Each ray is guessed to end on the table, and the other shot's depth there gives a better guess."""
    if np.array_equal(shot.world_from_camera, other.world_from_camera):
        at = tuple(pixels.T[::-1])
        return ~hidden[at], pixels, np.zeros(len(pixels)) if other.depth_mm is None else other.depth_mm[at] / 1000
    ahead_m = np.fmin(shot.pixels_of(shot.on_table_m(pixels))[1], _FAR_M)
    for _ in range(_GUESSES):
        guess_px, guess_m = other.pixels_of(shot.points_at(pixels, ahead_m))
        is_shown = other.lens.shows(guess_px) & (guess_m > 0)
        there_px = np.rint(guess_px * is_shown[:, None]).astype(int)
        at = tuple(there_px.T[::-1])
        is_shown &= ~hidden[at]
        seen_m = (
            guess_m
            if other.depth_mm is None
            else np.where(is_shown & (other.depth_mm[at] > 0), other.depth_mm[at] / 1000, guess_m)
        )
        back_px, ahead_m = shot.pixels_of(other.points_at(guess_px, seen_m))
    return is_shown & (abs(back_px - pixels).max(axis=1) < _LANDS_PX), there_px, ahead_m
