"""Camera intrinsics, in OpenCV's convention: the centre of the first pixel is (0, 0)."""

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats

_WIDEST_RAD = {False: math.radians(80), True: math.radians(125)}
_TABLE_SIZE = 4096
_CONVERSION_PX = 0.5


def pinhole_matrix(size_px: tuple[int, int], horizontal_fov_deg: float) -> Floats:
    """K of a centred lens with square pixels."""
    width, height = size_px
    focal_px = width / 2 / math.tan(math.radians(horizontal_fov_deg) / 2)
    return np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])


def grid_px(size_px: tuple[int, int], count: int) -> Floats:
    """`count` by `count` pixels, from corner to corner."""
    return np.stack(np.meshgrid(*(np.linspace(0, side - 1, count) for side in size_px)), -1).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Lens:
    size_px: tuple[int, int]
    matrix: Floats
    distortion: Floats = field(default_factory=lambda: np.zeros(5))
    """k1, k2, p1, p2 and k3, or a fisheye's k1 to k4."""
    fisheye: bool = False

    @property
    def focal_px(self) -> float:
        return float(self.matrix[0, 0])

    def project(self, points: ArrayLike) -> Floats:
        """Pixels of points in the camera's frame. NaN for those that are so far round that the model folds back."""
        points = np.asarray(points, float)
        plain = _undistorted(points, self.fisheye)
        bent = plain + _terms(plain, self.fisheye) @ self.distortion
        bent[~(np.arctan2(np.hypot(points[..., 0], points[..., 1]), points[..., 2]) <= self._table[0][-1])] = np.nan
        return np.asarray(bent * np.diag(self.matrix)[:2] + self.matrix[:2, 2])

    def rays(self, pixels: ArrayLike) -> Floats:
        """Unit vectors."""
        target = bent = (np.asarray(pixels, float) - self.matrix[:2, 2]) / np.diag(self.matrix)[:2]
        is_radial = self.fisheye or not self.distortion[2:4].any()
        for _ in range(1 if is_radial else 5):
            radius = np.maximum(np.linalg.norm(bent, axis=-1, keepdims=True), 1e-12)
            angle_rad = np.interp(radius, self._table[1], self._table[0])
            rays = np.concatenate([bent / radius * np.sin(angle_rad), np.cos(angle_rad)], axis=-1)
            if not is_radial:
                bent = target - _terms(rays[..., :2] / rays[..., 2:], False)[..., 2:4] @ self.distortion[2:4]
        return rays

    def shows(self, pixels: Floats, margin_px: float = 0.0) -> np.typing.NDArray[np.bool_]:
        return np.asarray(((pixels >= margin_px) & (pixels <= np.subtract(self.size_px, 1 + margin_px))).all(axis=-1))

    def reframed(self, size_px: tuple[int, int], scale: ArrayLike, shift_px: ArrayLike) -> "Lens":
        """The same glass, in an image whose pixel is `scale` times this one's plus `shift_px`."""
        new_from_old = np.eye(3)
        new_from_old[[0, 1], [0, 1]], new_from_old[:2, 2] = scale, shift_px
        return replace(self, size_px=size_px, matrix=new_from_old @ self.matrix)

    def zoomed(self, zoom: float) -> "Lens":
        """About its principal point."""
        return self.reframed(self.size_px, zoom, (1 - zoom) * self.matrix[:2, 2])

    def resized(self, size_px: tuple[int, int]) -> "Lens":
        scale = np.divide(size_px, self.size_px)
        return self.reframed(size_px, scale, (scale - 1) / 2)

    def bent_to(self, rays: Floats, pixels: Floats, fisheye: bool) -> "Lens":
        """With the same matrix, and the distortion that best takes these rays to these pixels."""
        usable = rays[:, 2] > math.cos(_WIDEST_RAD[fisheye])
        plain = _undistorted(rays[usable], fisheye)
        wanted = (pixels[usable] - self.matrix[:2, 2]) / np.diag(self.matrix)[:2] - plain
        terms = _terms(plain, fisheye)
        distortion = np.linalg.lstsq(terms.reshape(-1, terms.shape[-1]), wanted.ravel(), rcond=None)[0]
        return replace(self, distortion=np.asarray(distortion, float), fisheye=fisheye)

    @functools.cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """Angles from the axis and their distorted radii, for as far as those grow."""
        angles_rad = np.linspace(0, _WIDEST_RAD[self.fisheye], _TABLE_SIZE)
        plain = np.column_stack([angles_rad if self.fisheye else np.tan(angles_rad), np.zeros(_TABLE_SIZE)])
        radial = self.distortion if self.fisheye else self.distortion * (1, 1, 0, 0, 1)
        radii = plain[:, 0] + _terms(plain, self.fisheye)[:, 0] @ radial
        count = 1 + int(np.argmin(np.append(np.diff(radii) > 0, False)))
        return angles_rad[:count], radii[:count]


def from_opencv(size_px: tuple[int, int], matrix: Floats, coefficients: ArrayLike, fisheye: bool) -> Lens:
    """With any number of coefficients."""
    values, count = np.append(coefficients, np.zeros(14))[:14], 4 if fisheye else 5
    lens = Lens(size_px, matrix, values[:count], fisheye)
    if not values[count:].any():
        return lens
    if fisheye:
        raise RefusedError("its lens has too many coefficients for a fisheye")
    import cv2  # which a listing of takes has no time for

    points = np.column_stack([1.5 * (grid_px(size_px, 40) - matrix[:2, 2]) / matrix[0, 0], np.ones(40**2)])
    pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, values)[0].reshape(-1, 2).astype(float)
    return nearest_lens(lens, points[lens.shows(pixels)], pixels[lens.shows(pixels)])


def nearest_lens(plain: Lens, points: Floats, pixels: Floats) -> Lens:
    """For a lens of some other model, which takes these points to these pixels."""
    known = np.isfinite(points).all(axis=1)
    rays, pixels = points[known] / np.linalg.norm(points[known], axis=1, keepdims=True), pixels[known]
    lenses = [plain.bent_to(rays, pixels, fisheye) for fisheye in (False, True)]
    errors_px = [np.nan_to_num(np.hypot(*(lens.project(rays) - pixels).T), nan=1e3).max(initial=0) for lens in lenses]
    if min(errors_px) > _CONVERSION_PX or not known.any():
        raise RefusedError(f"its lens is {min(errors_px):.1f} px from the nearest pinhole or fisheye model")
    return lenses[int(np.argmin(errors_px))]


def _undistorted(points: Floats, fisheye: bool) -> Floats:
    if not fisheye:
        return points[..., :2] / np.maximum(points[..., 2:], 1e-9)
    across = np.maximum(np.linalg.norm(points[..., :2], axis=-1, keepdims=True), 1e-12)
    return np.asarray(points[..., :2] / across * np.arctan2(across, points[..., 2:]))


def _terms(plain: Floats, fisheye: bool) -> Floats:
    """What each coefficient adds to x and y."""
    x, y = plain[..., 0], plain[..., 1]
    r2 = x * x + y * y
    radial = [plain * r2[..., None] ** power for power in range(1, 5 if fisheye else 4)]
    if fisheye:
        return np.stack(radial, -1)
    tangential = np.stack([2 * x * y, r2 + 2 * y * y], -1), np.stack([r2 + 2 * x * x, 2 * x * y], -1)
    return np.stack([*radial[:2], *tangential, radial[2]], -1)
