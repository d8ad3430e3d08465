"""Turns two calibrated cameras into a pair whose rows line up, and carries depth back to a real camera."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import DepthMm, Floats, Pixels
from robostage.geometry.lens import Lens, grid_px
from robostage.media.reframing import depth_at
from robostage.stereo.examples import Geometry, Map
from robostage.stereo.pairs import WIDEST_SHARE

MOST_TURN_DEG, MOST_BASELINE_M = 25.0, 1.0
_LEAST_BASELINE_M, _MOST_SLANT, _WIDEST_SLOPE = 0.005, 0.5, math.tan(math.radians(52))


class Eye(NamedTuple):
    name: str
    lens: Lens
    common_from_eye: Floats
    """In any frame that both are fixed in."""


def common_from_rectified(left: Eye, right: Eye) -> Floats:
    """At the left camera, with x toward the right one. A pair that can't be matched is refused."""
    a, b, names = left.common_from_eye, right.common_from_eye, f"{left.name} and {right.name}"
    across, ahead = (b - a)[:3, 3], (a + b)[:3, 2]
    baseline_m, turn_deg = np.linalg.norm(across), math.degrees(math.acos(np.clip(a[:3, 2] @ b[:3, 2], -1, 1)))
    if baseline_m < _LEAST_BASELINE_M:
        raise RefusedError(f"{names} are at one place, so they see no depth")
    if turn_deg > MOST_TURN_DEG or baseline_m > MOST_BASELINE_M:
        raise RefusedError(
            f"{names} are too far apart to match: {baseline_m:.2f} m and {turn_deg:.0f} degrees, where the most is "
            f"{MOST_BASELINE_M:g} m and {MOST_TURN_DEG:g} degrees. Choose neighbours"
        )
    if abs(across @ ahead) > 2 * _MOST_SLANT * baseline_m:
        raise RefusedError(f"of {names}, one is behind the other. A pair stands side by side")
    if across @ a[:3, 0] < -_MOST_SLANT * baseline_m:
        raise RefusedError(f"{names} are swapped: {right.name} is on the left. Name it first")
    down = np.cross(ahead, across)
    axes = np.column_stack([across, down, np.cross(across, down)])
    return poses.pose(a[:3, 3], axes / np.linalg.norm(axes, axis=0))


def _map(source: Lens, target: Lens, source_from_target: Floats) -> Any:
    """Where each of the target's pixels is in the source, which is only turned."""
    rays = target.rays(np.indices(target.size_px[::-1])[::-1].transpose(1, 2, 0)) @ source_from_target[:3, :3].T
    return np.nan_to_num(source.project(rays), nan=-1e4).astype(np.float32)


class Rectifier:
    def __init__(self, left: Eye, right: Eye, zoom: float, nearest_m: float) -> None:
        """Its pictures have `zoom` times the left camera's focal length, and hold all that the left one sees."""
        if left.lens.size_px != right.lens.size_px:
            sizes = " and ".join("x".join(map(str, each.lens.size_px)) for each in (left, right))
            raise RefusedError(f"the pictures of {left.name} and {right.name} are of different sizes: {sizes}")
        self.pose, focal_px = common_from_rectified(left, right), zoom * left.lens.focal_px
        baseline_m = float(np.linalg.norm((right.common_from_eye - left.common_from_eye)[:3, 3]))
        turns = [poses.inverse(each.common_from_eye) @ self.pose for each in (left, right)]
        rays = [
            each.lens.rays(grid_px(each.lens.size_px, 9)) @ turn[:3, :3]
            for each, turn in zip((left, right), turns, strict=True)
        ]
        slopes = [(each[:, :2] / each[:, 2:].clip(1e-3)).clip(-_WIDEST_SLOPE, _WIDEST_SLOPE) for each in rays]
        # Cameras that turn inward show the same things further left in the right picture.
        low = np.array([min(each[:, 0].min() for each in slopes), slopes[0][:, 1].min()])
        width, height = np.round((slopes[0].max(axis=0) - low) * focal_px + zoom).astype(int).tolist()
        matrix = np.array([[focal_px, 0, -low[0] * focal_px], [0, focal_px, -low[1] * focal_px], [0, 0, 1]])
        self.geometry = Geometry(Lens((width, height), matrix), baseline_m)
        inward = turns[0][2, 0] - turns[1][2, 0]  # about the baseline over the distance at which their axes cross
        most_px = focal_px * baseline_m / nearest_m
        self.range_px = min(
            most_px, focal_px * max(2 * inward, 0.3) if inward > 0.05 else most_px, WIDEST_SHARE * width
        )
        # Averaging down comes first, since remapping only samples.
        self._size_px = round(left.lens.size_px[0] * min(zoom, 1)), round(left.lens.size_px[1] * min(zoom, 1))
        lenses = [each.lens.resized(self._size_px) for each in (left, right)]
        maps = [_map(lens, self.geometry.lens, turn) for lens, turn in zip(lenses, turns, strict=True)]
        self._maps = [cv2.split(each) for each in maps]
        self.is_shown = lenses[0].shows(maps[0], -0.51)
        """Which of its pixels the left camera sees."""

    def pictures(self, pair: Sequence[Pixels]) -> list[Pixels]:
        small = (cv2.resize(each, self._size_px, interpolation=cv2.INTER_AREA) for each in pair)
        return [
            np.asarray(cv2.remap(each, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), np.uint8)
            for each, (x, y) in zip(small, self._maps, strict=False)
        ]


def in_mm(depth_m: Any) -> DepthMm:
    return np.where(depth_m < 65.5, 1000 * depth_m + 0.5, 0).astype(np.uint16)


class Aligner:
    """Gives depth as a camera at or near the left one would have measured it."""

    def __init__(self, rectifier: Rectifier, eye: Eye) -> None:
        self._geometry, rectified_from_eye = rectifier.geometry, poses.inverse(rectifier.pose) @ eye.common_from_eye
        self._shift_m, self._map = rectified_from_eye[:3, 3], _map(self._geometry.lens, eye.lens, rectified_from_eye)
        # The ratio of a point's two depths is the same all along a ray.
        self._ratios = (
            self._geometry.points_m(np.ones(self._geometry.lens.size_px[::-1], np.float32)) @ rectified_from_eye[:3, 2]
        )

    def depth_mm(self, depth_m: Map) -> DepthMm:
        if np.linalg.norm(self._shift_m) > 1e-6:
            points_m = self._geometry.points_m(depth_m)[np.isfinite(depth_m)] - self._shift_m
            pixels = np.rint(self._geometry.lens.project(points_m))
            shown, depth_m = self._geometry.lens.shows(pixels), np.full_like(depth_m, np.nan)
            np.fmin.at(depth_m, tuple(pixels[shown, ::-1].astype(int).T), points_m[shown, 2])
        return depth_at(in_mm(depth_m * self._ratios), self._map)
