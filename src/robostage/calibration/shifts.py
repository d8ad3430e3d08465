"""Whether the background has moved between two pictures from one camera, while things in front of it have too."""

from typing import NamedTuple, cast

import cv2
import numpy as np

from robostage.calibration import patches
from robostage.geometry.arrays import Floats, Pixels

WIDEST_PX = 960
_CELLS = 12, 8
_PER_CELL = 5
_LIKENESS = 0.85
_LEAST_CELLS = 5
_STILL_PX, _AGREES_PX = 0.3, 0.7


def shrunk(grey: Pixels, widest_px: int = WIDEST_PX) -> Pixels:
    if (scale := widest_px / max(grey.shape)) >= 1:
        return grey
    size_px = round(grey.shape[1] * scale), round(grey.shape[0] * scale)
    return cast(Pixels, cv2.resize(grey, size_px, interpolation=cv2.INTER_AREA))


def _evened(grey: Pixels) -> Pixels:
    """With the same contrast everywhere, whatever the light was."""
    detail = grey.astype(np.float32) - cv2.blur(grey.astype(np.float32), (21, 21))
    return cast(Pixels, cv2.convertScaleAbs((128 + 40 * detail / (cv2.blur(abs(detail), (41, 41)) + 1.5)).clip(0, 255)))


def _cells(pixels: Floats, shape: tuple[int, ...]) -> np.typing.NDArray[np.int64]:
    return np.asarray((pixels / shape[::-1] * _CELLS).astype(np.int64) @ (1, _CELLS[0]))


class Shift(NamedTuple):
    """The corners that move as the background does. There are none if too little of it was recognised."""

    before_px: Floats
    after_px: Floats

    @property
    def is_known(self) -> bool:
        return len(self.before_px) > 0

    @property
    def length_px(self) -> float:
        """Taken far enough out to count a zoom or a roll, which leave the middle where it was."""
        return float(np.percentile(np.hypot(*(self.after_px - self.before_px).T), 75)) if self.is_known else 0.0


class Background:
    def __init__(self, grey: Pixels, hidden_px: Floats | None = None) -> None:
        """`hidden_px` are spread over something that is known to move."""
        self._soft = patches.softened(grey)
        mask = np.full(grey.shape, 255, np.uint8)
        if hidden_px is not None:
            grown_px = hidden_px + 1.2 * (hidden_px - hidden_px.mean(axis=0))
            cv2.fillConvexPoly(mask, cv2.convexHull(grown_px.astype(np.int32)), 0)
        corners = cv2.goodFeaturesToTrack(self._soft, 6000, 0.0005, max(grey.shape) / 100, mask=mask, blockSize=7)
        corners_px = np.reshape([] if corners is None else corners, (-1, 2)).astype(float)
        # The strongest few of each cell, or one busy object would have them all.
        order = np.argsort(cells := _cells(corners_px, grey.shape), kind="stable")
        self._corners_px = corners_px[
            order[np.arange(len(order)) - np.searchsorted(cells[order], cells[order]) < _PER_CELL]
        ]

    def shift_to(self, grey: Pixels, guess: Floats | None = None) -> Shift:
        """`guess` is a homography, for a move that is too large to follow."""
        nothing = Shift(np.zeros((0, 2)), np.zeros((0, 2)))
        if len(self._corners_px) < _LEAST_CELLS or grey.shape != self._soft.shape:
            return nothing
        soft, corners_px = patches.softened(grey), self._corners_px
        if guess is None:
            still = self._follow(soft, corners_px)
            is_still = np.hypot(*(still.after_px - still.before_px).T) < _STILL_PX
            if self._spread(still.before_px[is_still]) > max(0.4 * self._spread(corners_px), _LEAST_CELLS):
                return Shift(still.before_px[is_still], still.after_px[is_still])
            start = corners_px.astype(np.float32)
            rough_px = cv2.calcOpticalFlowPyrLK(
                _evened(self._soft), _evened(soft), start, None, winSize=(21, 21), maxLevel=3
            )[0]
            # What stands in front drags the coarse search off, so the corners that agree guide the rest.
            first = self._follow(soft, rough_px.astype(float))
            both = Shift(*(np.vstack(each) for each in zip(first, still, strict=True)))
            guess = self._consensus(both)[0]
        else:
            still, is_still = nothing, np.zeros(0, bool)
        moved = nothing
        if guess is not None:
            moved = self._consensus(self._follow(soft, cv2.perspectiveTransform(corners_px[None], guess)[0], guess))[1]
        kept = Shift(still.before_px[is_still], still.after_px[is_still])
        # A table or a cloth can move by itself, but nothing stays in place when the camera moves.
        is_apart = np.hypot(*(moved.after_px - moved.before_px).T) > 2 * _STILL_PX
        if (
            is_apart.any()
            and is_apart.mean() > 0.9
            and self._spread(kept.before_px) > max(self._spread(moved.before_px) / 3, _LEAST_CELLS)
        ):
            return kept
        best = max(moved, kept, key=lambda shift: self._spread(shift.before_px))
        is_wide = best.is_known and np.hypot(*np.ptp(best.before_px, axis=0)) > 0.35 * max(grey.shape)
        enough = max(_LEAST_CELLS, 0.1 * self._spread(corners_px))
        return best if is_wide and self._spread(best.before_px) >= enough and len(best.before_px) >= 10 else nothing

    def _follow(self, soft: Pixels, guess_px: Floats, warp: Floats | None = None) -> Shift:
        axes = np.eye(2) if warp is None else warp[:2, :2] / warp[2, 2]
        found = patches.align(self._soft, self._corners_px, soft, guess_px, target_axes=axes)
        good = (found.likeness > _LIKENESS) & (found.deviation_px < 0.2)
        return Shift(self._corners_px[good], found.pixels[good])

    def _consensus(self, shift: Shift) -> tuple[Floats | None, Shift]:
        warp = None
        if len(shift.before_px) >= 8:
            warp = cv2.findHomography(*shift, cv2.USAC_DEFAULT, 2 * _AGREES_PX)[0]
        if warp is None:
            return None, Shift(np.zeros((0, 2)), np.zeros((0, 2)))
        off_px = np.hypot(*(cv2.perspectiveTransform(shift.before_px[None], warp)[0] - shift.after_px).T)
        # A lens's distortion bends a large move away from any homography.
        agrees = off_px < _AGREES_PX + 0.1 * Shift(*shift).length_px
        return np.asarray(warp, float), Shift(shift.before_px[agrees], shift.after_px[agrees])

    def _spread(self, pixels: Floats) -> int:
        return len(np.unique(_cells(pixels, self._soft.shape)))
