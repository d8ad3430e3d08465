"""From two calibrated cameras' frames to depth, surface and boxes: the same live and from a take."""

from typing import NamedTuple

import cv2
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.stereo import pairs
from robostage.stereo.examples import Map
from robostage.stereo.model import Percept, StereoModel
from robostage.stereo.rectifying import Eye, Rectifier

NEAREST_M, MOST_SKEW_FRAMES = 0.35, 0.6
_MOST_DRIFT_PX, _CHANGED_LEVELS, _LEAST_PX = 0.5, 12, 0.5
_SURVEY_EVERY, _CHANGED_SHARE, _SPARE_RANGE = 10, 0.15, 1.1


class Frames(NamedTuple):
    left: Pixels
    right: Pixels
    skew_frames: float = 0.0
    """How far apart the two exposures may be."""
    other_left: Pixels | None = None
    """A frame before or after, which shows what is moving."""


class Seen(NamedTuple):
    picture: Pixels
    """The left one, rectified."""
    depth_m: Map
    percept: Percept


def check_skew(left: str, right: str, skew_s: float, rate_hz: float) -> None:
    """The nearest frames of cameras that run free are up to half a frame apart."""
    if not abs(skew_s) * rate_hz <= MOST_SKEW_FRAMES:
        raise RefusedError(
            f"{left} and {right} are not synced: their nearest frames are {1000 * abs(skew_s):.0f} ms apart, "
            f"which is over {MOST_SKEW_FRAMES} of a frame"
        )


class Seer:
    def __init__(self, model: StereoModel, left: Eye, right: Eye, zoom: float, nearest_m: float = NEAREST_M) -> None:
        self._model, self._names = model, f"{left.name} and {right.name}"
        self._unsurveyed, self._surveyed_px = _SURVEY_EVERY, np.zeros((), np.float32)
        self.rectifier = Rectifier(left, right, zoom, nearest_m)
        if (spare := pairs.fitting_zoom(self.rectifier.geometry.lens.size_px, self.rectifier.range_px)) < 1:
            self.rectifier = Rectifier(left, right, zoom * spare, nearest_m)
        self._range_px = self.rectifier.range_px
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)

    def see(self, frames: Frames) -> Seen:
        rectifier = self.rectifier
        left, right = rectifier.pictures(frames[:2])
        percept = self._perceive(left, right, may_move=frames.skew_frames > 0)
        is_valid = rectifier.is_shown
        if frames.skew_frames and frames.other_left is not None:
            is_valid = is_valid & ~self._has_moved(left, rectifier.pictures([frames.other_left])[0], frames.skew_frames)
        disparity_px = np.where(is_valid & (percept.disparity_px > _LEAST_PX), percept.disparity_px, np.float32("nan"))
        percept = Percept(disparity_px, percept.kinds * rectifier.is_shown, percept.boxes)
        return Seen(left, rectifier.geometry.depth_m(disparity_px), percept)

    def _perceive(self, left: Pixels, right: Pixels, may_move: bool) -> Percept:
        """Cables get swapped, cameras knocked and things come too near, so it surveys now and then, and at a change."""
        geometry = self.rectifier.geometry
        percept, self._unsurveyed = self._model.perceive(left, right, geometry, self._range_px), self._unsurveyed + 1
        change_px = abs(np.nan_to_num(percept.disparity_px) - self._surveyed_px)
        if self._unsurveyed < _SURVEY_EVERY and np.mean(change_px > 0.1 * self._range_px) < _CHANGED_SHARE:
            return percept
        self._unsurveyed, found = _SURVEY_EVERY, pairs.survey(left, right, may_move)
        if found.problem:
            raise RefusedError(f"{self._names} don't fit their calibration: {found.problem}")
        if _SPARE_RANGE * found.sure_px > self._range_px:
            self._range_px = found.high_px
            percept = self._model.perceive(left, right, geometry, self._range_px)
        self._unsurveyed, self._surveyed_px = 0, np.nan_to_num(percept.disparity_px)
        self._range_px = max(self.rectifier.range_px, min(found.high_px, self._range_px))
        return percept

    def _has_moved(self, now: Pixels, other: Pixels, share: float) -> np.typing.NDArray[np.bool_]:
        """Between the two exposures, by enough to pass for depth."""
        greys = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (now, other)]
        changed = (cv2.blur(cv2.absdiff(now, other), (3, 3)).max(axis=2) > _CHANGED_LEVELS).astype(np.uint8)
        if not changed.any():
            return changed > 0
        flow_px = self._flow.calc(greys[0], greys[1], np.zeros(0))
        is_near_change = cv2.dilate(changed, np.ones((15, 15), np.uint8)) > 0  # flow is a guess where nothing changed
        return np.asarray(is_near_change & (np.linalg.norm(flow_px, axis=2) * share > _MOST_DRIFT_PX))
