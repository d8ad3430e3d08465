"""Resizes and undistorts a camera's frames, and says what lens the results have."""

import functools
import math
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from robostage.geometry.arrays import DepthMm, Pixels
from robostage.geometry.lens import Lens, grid_px

_WIDEST_HALF_RAD = math.radians(55)
_MAP_STEP_PX = 4


def centred(size_px: tuple[int, int], focal_px: float) -> Lens:
    return Lens(
        size_px, np.array([[focal_px, 0, (size_px[0] - 1) / 2], [0, focal_px, (size_px[1] - 1) / 2], [0, 0, 1]])
    )


def widest_pinhole(lens: Lens, size_px: tuple[int, int]) -> Lens:
    """The centred one with square pixels that shows the most, and nothing from outside the image."""
    grid = grid_px(size_px, 17)
    rim_px = grid[((grid == 0) | (grid == np.subtract(size_px, 1))).any(axis=1)]
    low = max(size_px) / 2 / math.tan(_WIDEST_HALF_RAD)
    high = 100 * max(lens.focal_px, low)
    for _ in range(30):
        middle = math.sqrt(low * high)
        seen_px = lens.project(centred(size_px, middle).rays(rim_px))
        low, high = (low, middle) if lens.shows(seen_px, -0.01).all() else (middle, high)
    return centred(size_px, high)


def pixel_map(source: Lens, target: Lens) -> np.typing.NDArray[np.float32]:
    """Where each of the target's pixels is in the source, for two lenses at one pose."""
    step, (width, height) = _MAP_STEP_PX, target.size_px
    knots = [(np.arange(-1, math.ceil(side / step) + 1) + 0.5) * step - 0.5 for side in (width, height)]
    coarse = np.nan_to_num(source.project(target.rays(np.stack(np.meshgrid(*knots), -1))), nan=-1e4).astype(np.float32)
    return np.array(cv2.resize(coarse, None, fx=step, fy=step)[step : step + height, step : step + width], np.float32)


def depth_at(depth_mm: DepthMm, where: np.typing.NDArray[np.float32]) -> DepthMm:
    """With x and y apart, since OpenCV 5 reads an empty second map as one of y."""
    return cast(DepthMm, cv2.remap(depth_mm, where[..., 0], where[..., 1], cv2.INTER_NEAREST))


class Reframer:
    """For one thread."""

    def __init__(self, source: Lens, size_px: tuple[int, int] | None = None, pinhole: Lens | None = None) -> None:
        """It undistorts to `pinhole`, or else stretches to `size_px`."""
        self.lens = pinhole or source.resized(size_px or source.size_px)
        self._source, self._bends = source, pinhole is not None
        # Averaging down comes first, since remapping only samples.
        scale = min(self.lens.focal_px / source.focal_px, 1.0)
        shrunk = max(round(source.size_px[0] * scale), 1), max(round(source.size_px[1] * scale), 1)
        self._middle = self.lens if pinhole is None else source.resized(shrunk) if scale < 0.8 else source
        self._to_rgb, self._to_video = VideoReformatter(), VideoReformatter()

    @functools.cached_property
    def _maps(self) -> tuple[cv2.typing.MatLike, cv2.typing.MatLike]:
        return cv2.convertMaps(pixel_map(self._middle, self.lens), np.zeros(0), cv2.CV_16SC2)

    def rgb(self, frame: av.VideoFrame) -> Pixels:
        rgb = self._to_rgb.reformat(frame, *self._middle.size_px, "rgb24", interpolation="AREA", threads=1).to_ndarray()
        if self._bends:
            return cast(Pixels, cv2.remap(rgb, *self._maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))
        return cast(Pixels, np.ascontiguousarray(rgb))

    def video(self, frame: av.VideoFrame) -> av.VideoFrame:
        """In limited-range BT.601, which every decoder gets right, whether or not it reads a file's tags."""
        if self._bends:
            frame = av.VideoFrame.from_ndarray(self.rgb(frame), format="rgb24")
        return self._to_video.reformat(
            frame,
            *self.lens.size_px,
            "yuv420p",
            dst_colorspace=Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            interpolation="AREA",
            threads=1,
        )

    def depth(self, depth_mm: DepthMm) -> DepthMm:
        """By the nearest pixel, since the mean of two surfaces lies on neither."""
        if not self._bends:
            return cast(DepthMm, cv2.resize(depth_mm, self.lens.size_px, interpolation=cv2.INTER_NEAREST_EXACT))
        where = pixel_map(self._source.resized((depth_mm.shape[1], depth_mm.shape[0])), self.lens)
        return depth_at(depth_mm, where)
