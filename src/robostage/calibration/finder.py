"""Finds a board's corners in an image.

OpenCV reads the markers. Each corner is then placed by laying the printed pattern over the image around it, which also
proves that it is not hidden, and reaches corners whose own markers are too small to read.
"""

import functools
import math
from typing import NamedTuple, cast

import cv2
import numpy as np

from robostage.calibration import patches
from robostage.calibration.pattern import Pattern, dictionary_of
from robostage.geometry.arrays import Floats, Ints, Pixels
from robostage.rig.board import Board

LEAST_CORNERS = 6
_SEARCH_WIDTH_PX = 1000, 2600  # narrower images are enlarged to read small markers, and wider ones shrunk
_SQUARE_PX = 96
_BLUR_PX = 0.95
_LIKENESS = 0.85
_REACH_SQUARES = 2.2
_OFF_LAYOUT_SQUARES = 0.2


class Sighting(NamedTuple):
    ids: Ints
    pixels: Floats


class Markers(NamedTuple):
    ids: Ints
    corners_px: Floats


def read_markers(grey: Pixels, dictionary: str, width_px: int | None = None) -> Markers:
    """`width_px` is the longer side of the image that `grey` was cut from."""
    width_px = width_px or max(grey.shape)
    low, high = _SEARCH_WIDTH_PX
    scale = min(math.ceil(low / width_px), 4) if width_px < low else 1 / math.ceil(width_px / high)
    if scale != 1:
        way = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        grey = cast(Pixels, cv2.resize(grey, None, fx=scale, fy=scale, interpolation=way))
    options = cv2.aruco.DetectorParameters()
    options.minMarkerPerimeterRate = 40 * max(scale / 1.5, 1) / max(grey.shape)
    options.adaptiveThreshWinSizeMin, options.adaptiveThreshWinSizeMax, options.adaptiveThreshWinSizeStep = 7, 23, 16
    options.polygonalApproxAccuracyRate, options.minMarkerDistanceRate = 0.05, 0.05
    corners, ids, _ = cv2.aruco.ArucoDetector(dictionary_of(dictionary), options).detectMarkers(grey)
    corners_px = (np.reshape(np.array(corners, float), (-1, 4, 2)) + 0.5) / scale - 0.5
    return Markers(np.ravel([] if ids is None else ids).astype(np.int64), corners_px)


def on_layout(pattern: Pattern, markers: Markers) -> Markers:
    """The markers that lie where the pattern has them, as seen from a neighbour. Ids are counted from its first."""
    ids = markers.ids - pattern.board.first_id
    known = (ids >= 0) & (ids < len(pattern.markers_m))
    ids, corners_px = ids[known], markers.corners_px[known]
    if len(pattern.markers_m) == 1 or len(ids) < 2:
        keep = len(ids) == len(pattern.markers_m) == 1
        return Markers(ids[: int(keep)], corners_px[: int(keep)])
    centres_m, centres_px = pattern.markers_m[ids].mean(axis=1), corners_px.mean(axis=1)
    right = (corners_px[:, 1] + corners_px[:, 2]) / 2 - centres_px
    up = (corners_px[:, 0] + corners_px[:, 1]) / 2 - centres_px
    axes = np.stack([right, up], axis=-1) * 2 / pattern.board.marker_m
    apart_m = centres_m[None] - centres_m[:, None]
    seen_m = np.einsum(
        "abij,abj->abi", np.linalg.pinv((axes[None] + axes[:, None]) / 2), centres_px - centres_px[:, None]
    )
    squares = np.linalg.norm(apart_m, axis=2) / pattern.board.square_m
    off = np.linalg.norm(seen_m - apart_m, axis=2) / pattern.board.square_m
    agrees = (squares > 0) & (off < _OFF_LAYOUT_SQUARES * squares)
    keep_each = (agrees & (squares < 2.1)).any(axis=1) & (agrees.sum(axis=1) >= (len(ids) - 1) / 3)
    keep_each &= np.bincount(ids[keep_each], minlength=ids.max() + 1)[ids] == 1
    return Markers(ids[keep_each], corners_px[keep_each])


class Finder:
    """For one camera. It learns whether the board is inverted, and which of OpenCV's two layouts it has."""

    def __init__(self, board: Board) -> None:
        self._board = board
        has_two = board.type == "charuco" and board.rows % 2 == 0
        self._patterns = [_pattern(board, marker_first) for marker_first in ([False, True] if has_two else [False])]
        self._inversions = [False, True]

    def find(self, grey: Pixels, near: Sighting | None = None) -> Sighting | None:
        """`near` is from a frame just before or after, and narrows the search."""
        origin_px, width_px = np.zeros(2, int), max(grey.shape)
        if near:
            low, high = near.pixels.min(axis=0), near.pixels.max(axis=0)
            spare_px = 0.6 * (high - low).max() + 16
            origin_px, (right, bottom) = (low - spare_px).clip(0).astype(int), (high + spare_px).astype(int)
            grey = grey[origin_px[1] : bottom, origin_px[0] : right]
        for inverted in self._inversions:
            shown = ~grey if inverted else np.ascontiguousarray(grey)
            markers = read_markers(shown, self._board.dictionary, width_px)
            pattern, placed = max(
                ((p, on_layout(p, markers)) for p in self._patterns), key=lambda each: len(each[1].ids)
            )
            if len(placed.ids) and (found := _corners(pattern, shown, placed)):
                if len(placed.ids) > 3:
                    self._inversions, self._patterns = [inverted], [pattern]
                return Sighting(found.ids, found.pixels + origin_px)
        return None


@functools.cache
def _pattern(board: Board, marker_first: bool) -> Pattern:
    return Pattern(board, marker_first)


@functools.lru_cache(maxsize=32)
def _print(pattern: Pattern, blur: int) -> Pixels:
    """With a square of white around it. `blur` is in half octaves."""
    board = pattern.board
    squares = board.columns + 2, board.rows + 2
    size_px, size_m = ((squares[0] * each, squares[1] * each) for each in (_SQUARE_PX, board.square_m))
    return patches.softened(pattern.picture(size_px, size_m), 2 ** (blur / 2))  # type: ignore[arg-type]


def _corners(pattern: Pattern, grey: Pixels, markers: Markers) -> Sighting | None:
    board, corners_m = pattern.board, pattern.corners_m[:, :2]
    marks_m, marks_px = pattern.markers_m[markers.ids].reshape(-1, 2), markers.corners_px.reshape(-1, 2)
    square_px = np.linalg.norm(marks_px[::4] - marks_px[2::4], axis=1).mean() / 2**0.5 * board.square_m / board.marker_m
    step_px = max(square_px / 60, 1.0)
    low, high = (
        (marks_px.min(axis=0) - 8 * square_px).clip(0).astype(int),
        (marks_px.max(axis=0) + 8 * square_px).astype(int),
    )
    soft = patches.softened(grey[low[1] : high[1], low[0] : high[0]], 0.7 * step_px)
    print_px_per_m = _SQUARE_PX / board.square_m
    ink = _print(pattern, round(2 * math.log2(_BLUR_PX * step_px * _SQUARE_PX / square_px)))
    in_print_px = corners_m * (1, -1) * print_px_per_m + np.subtract(ink.shape[::-1], 1) / 2
    found_px = np.full(corners_m.shape, np.nan)
    for _ in range(4):
        known = np.isfinite(found_px[:, 0])
        support_m, support_px = np.vstack([marks_m, corners_m[known]]), np.vstack([marks_px, found_px[known]])
        squares = np.linalg.norm(corners_m[:, None] - support_m, axis=2) / board.square_m
        ids = np.flatnonzero(squares.min(axis=1) < _REACH_SQUARES)
        # Nearby points count most, which follows a lens's distortion. A marker's outline is the rougher guide.
        weights = np.append(np.full(len(marks_m), 0.2), np.ones(known.sum())) / (1 + (squares[ids] / 1.5) ** 2) ** 2
        guess_px, px_per_m = _local_views(corners_m[ids], support_m, support_px, weights, board.square_m, square_px)
        print_axes = print_px_per_m * step_px * np.linalg.pinv(px_per_m) * [[1], [-1]]
        radius = (0.6 * _SQUARE_PX / np.linalg.norm(print_axes, axis=2).max(axis=1).clip(1e-3)).clip(4, 10).astype(int)
        found = patches.align(ink, in_print_px[ids], soft, guess_px - low, print_axes, step_px * np.eye(2), radius)
        good = (found.likeness > _LIKENESS) & (found.deviation_px < 0.4 * step_px)
        good &= np.linalg.norm(found.pixels + low - guess_px, axis=1) < 1 + 0.12 * square_px
        found_px[:] = np.nan
        found_px[ids[good]] = found.pixels[good] + low
        if not good.any() or good.sum() == known.sum() or (known.any() and good.sum() == len(corners_m)):
            break
    ids = np.flatnonzero(np.isfinite(found_px[:, 0]))
    if len(ids) < min(LEAST_CORNERS, len(corners_m)) or _is_nearly_a_line(corners_m[ids]):
        return None
    return Sighting(ids, found_px[ids])


def _is_nearly_a_line(points_m: Floats) -> bool:
    """With fewer than two points off their row or column, a view of them fixes no homography."""
    return any(len(points_m) - np.unique(axis.round(6), return_counts=True)[1].max() < 2 for axis in points_m.T)


def _local_views(
    at_m: Floats, support_m: Floats, support_px: Floats, weights: Floats, unit_m: float, unit_px: float
) -> tuple[Floats, Floats]:
    """Each point's pixel and its derivative, by a homography that is weighted for that point."""
    centre_px = support_px.mean(axis=0)
    offsets, seen = (support_m - at_m[:, None]) / unit_m, (support_px - centre_px) / unit_px
    rows = np.zeros((*offsets.shape[:2], 2, 8))
    rows[..., 0, :2], rows[..., 1, 2:4], rows[..., 0, 4], rows[..., 1, 5] = offsets, offsets, 1, 1
    rows[..., 6:] = -seen[None, :, :, None] * offsets[:, :, None, :]
    rows, root = rows.reshape(len(at_m), -1, 8), np.repeat(np.sqrt(weights), 2, axis=1)
    across = (rows * root[..., None] ** 2).transpose(0, 2, 1)
    h = np.linalg.solve(across @ rows + 1e-9 * np.eye(8), across @ seen.reshape(-1, 1))[..., 0]
    slopes = h[:, :4].reshape(-1, 2, 2) - h[:, 4:6, None] * h[:, None, 6:]
    return h[:, 4:6] * unit_px + centre_px, slopes * unit_px / unit_m
