"""What any source of hand demonstrations gives: pictures with depth, lenses and poses."""

import abc
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import DepthMm, Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.media.reframing import Reframer, widest_pinhole

RATE_HZ, LONGEST_S, LARGEST_PX, MOST_CAMERAS = 30.0, 600.0, 640, 8


class Shot(NamedTuple):
    """One camera's frame. Its lens is a centred pinhole, and its depth is aligned to its colour."""

    camera: str
    lens: Lens
    world_from_camera: Floats
    """Until the arm has been placed, the world is the recording's own."""
    rgb: Pixels
    depth_mm: DepthMm | None

    def placed(self, world_from_room: Floats) -> "Shot":
        return self._replace(world_from_camera=world_from_room @ self.world_from_camera)

    def pixels_of(self, points_m: Floats) -> tuple[Floats, Floats]:
        """And how far ahead of the camera each point is."""
        own_m = poses.apply(poses.inverse(self.world_from_camera), points_m)
        return own_m[..., :2] / np.maximum(own_m[..., 2:], 1e-6) * self.lens.focal_px + self.lens.matrix[:2, 2], own_m[
            ..., 2
        ]

    def points_at(self, pixels: Floats, ahead_m: Floats) -> Floats:
        slopes = (pixels - self.lens.matrix[:2, 2]) / self.lens.focal_px
        return poses.apply(
            self.world_from_camera, np.concatenate([slopes * ahead_m[..., None], ahead_m[..., None]], -1)
        )

    def cloud_m(self, stride: int = 1) -> NDArray[np.float32]:
        """A point for each pixel, and NaN where it has no depth."""
        slopes = _slopes(self.lens.size_px, self.lens.focal_px)[::stride, ::stride]
        depth_mm = np.zeros(slopes.shape[:2]) if self.depth_mm is None else self.depth_mm[::stride, ::stride]
        ahead_m = np.where(depth_mm > 0, depth_mm.astype(np.float32) / 1000, np.nan)
        pose = self.world_from_camera.astype(np.float32)
        return np.asarray(slopes @ pose[:3, :3].T * ahead_m[..., None] + pose[:3, 3], np.float32)

    def on_table_m(self, pixels: Floats) -> Floats:
        """Where these pixels' rays meet z = 0, or NaN."""
        eye_m = self.world_from_camera[:3, 3]
        ways = self.points_at(pixels, np.ones(pixels.shape[:-1])) - eye_m
        ahead_m = -eye_m[2] / np.minimum(ways[..., 2:], -1e-9)
        return np.asarray(eye_m + ways * np.where((ways[..., 2:] < 0) & (ahead_m > 0), ahead_m, np.nan))


@functools.lru_cache(maxsize=2 * MOST_CAMERAS)
def _slopes(size_px: tuple[int, int], focal_px: float) -> NDArray[np.float32]:
    across, down = np.meshgrid(*((np.arange(side) - (side - 1) / 2) / focal_px for side in size_px))
    return np.dstack([across, down, np.ones_like(down)]).astype(np.float32)


def reframer_for(lens: Lens) -> Reframer:
    """To the lens of a shot."""
    scale = min(LARGEST_PX / max(lens.size_px), 1.0)
    size_px = 2 * round(lens.size_px[0] * scale / 2), 2 * round(lens.size_px[1] * scale / 2)
    pinhole = widest_pinhole(lens, size_px)
    is_plain = not lens.distortion.any() and np.allclose(pinhole.matrix, lens.resized(size_px).matrix, atol=0.05)
    return Reframer(lens, size_px, None if is_plain else pinhole)


class Recording(abc.ABC):
    path: Path
    times_s: Floats
    cameras: list[str]
    is_anchored = False
    """Whether its world is already an arm's base."""
    up: Floats | None = None
    """In its world, if that is known."""
    moves = False
    """Whether its camera does."""

    @abc.abstractmethod
    def shots(self) -> Iterator[list[Shot]]:
        """Each camera's, for each time."""

    def check_length(self) -> None:
        if len(self.times_s) < 2 or self.times_s[-1] - self.times_s[0] > LONGEST_S:
            raise RefusedError(f"{self.path}: a demonstration lasts from two frames to {LONGEST_S / 60:.0f} minutes")
