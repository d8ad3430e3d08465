"""A rectified pair with no calibration: whether it can be matched at all, and its disparity."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.stereo.examples import Map
from robostage.stereo.model import StereoModel, trusted

LEAST_SIDE_PX, WIDEST_SHARE = 32, 0.5
_SURVEY_PX, _MOST_CORNERS, _PLENTY, _LEAST_MATCHES = 800, 3000, 150, 10
_OFF_ROW_PX, _MOVED_SHARE = 2.0, 0.15
_MOST_VOLUME, _MOST_ZOOM = 30e6, 2.0
"""Cells times levels, of which each takes about 50 bytes while the network runs."""


class Survey(NamedTuple):
    low_px: float
    high_px: float
    problem: str = ""
    sure_px: float = 0.0
    """A few of the matches are at this disparity or more."""


def _resized(image: Pixels, zoom: float) -> Pixels:
    size_px = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
    return np.asarray(
        cv2.resize(image, size_px, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR), np.uint8
    )


def _shifts_px(left: Pixels, right: Pixels) -> tuple[Floats, int]:
    """From the right picture to the left, of corners that moved as a neighbour did. And how many both have."""
    finder = cv2.SIFT.create(_MOST_CORNERS, contrastThreshold=0.02)
    (corners, looks), (others, other_looks) = (finder.detectAndCompute(each, None) for each in (left, right))
    if (count := min(len(corners), len(others))) < 2:
        return np.zeros((0, 2)), count
    nearest = cv2.BFMatcher().knnMatch(looks, other_looks, 2)
    ends = {(*corners[a.queryIdx].pt, *others[a.trainIdx].pt) for a, b in nearest if a.distance < 0.7 * b.distance}
    if len(ends_px := np.array(sorted(ends))) < 6:
        return np.zeros((0, 2)), count
    shifts_px, near = ends_px[:, :2] - ends_px[:, 2:], KDTree(ends_px[:, :2]).query(ends_px[:, :2], 6)[1]
    return shifts_px[(abs(shifts_px[near] - shifts_px[:, None]).max(axis=2) < 4).sum(axis=1) >= 3], count


def survey(left: Pixels, right: Pixels, may_move: bool = False) -> Survey:
    """The disparities to search, by a few sure matches. A pair with too little to go on is given the benefit."""
    width_px, zoom = left.shape[1], min(1, _SURVEY_PX / max(left.shape))
    shifts_px, corners = _shifts_px(_resized(left, zoom), _resized(right, zoom))
    usual, (across_px, down_px) = Survey(0, width_px / 5), shifts_px.T / zoom
    if len(shifts_px) < _LEAST_MATCHES:
        why = "the pictures have almost nothing in common: the cameras are too far apart, or see different scenes"
        return usual._replace(problem=why * (corners > _PLENTY and len(shifts_px) < corners / 100))
    is_off = abs(shifts_px[:, 1]) > _OFF_ROW_PX
    if is_off.mean() > 0.5:
        why = "the pair is not rectified, or the cameras moved between the two exposures"
        return usual._replace(problem=f"things are {np.median(abs(down_px)):.0f} rows apart in the two pictures: {why}")
    low_px, middle_px, high_px = np.percentile(across_px[~is_off], [0.5, 50, 99.5])
    if is_off.mean() > _MOVED_SHARE and is_off.sum() >= _LEAST_MATCHES and not may_move:
        why = "part of the scene is on other rows in the two pictures: they are not synced, or not rectified"
    elif middle_px < -0.5:
        why = f"things lie {-middle_px:.0f} px further right in the right picture, so the two are swapped"
    elif middle_px > WIDEST_SHARE * width_px:
        why = f"things are {middle_px:.0f} px apart in pictures {width_px} wide: the cameras are too far apart to match"
    else:
        why = "the two pictures are the same view" * bool(max(-low_px, high_px) < 0.1)
    margin_px = 0.02 * width_px
    return Survey(
        low_px - margin_px if low_px < -1 else 0, max(1.25 * high_px + margin_px, width_px / 12), why, high_px
    )


def check_sizes(left: Pixels, right: Pixels) -> None:
    sizes = [f"{each.shape[1]}x{each.shape[0]}" for each in (left, right)]
    if sizes[0] != sizes[1]:
        raise RefusedError(f"the pictures are of different sizes: {sizes[0]} and {sizes[1]}")
    if min(left.shape[:2]) < LEAST_SIDE_PX:
        raise RefusedError(f"the pictures are {sizes[0]}, and each side must be {LEAST_SIDE_PX} pixels or more")


def fitting_zoom(size_px: tuple[int, int], range_px: float) -> float:
    """The most by which such a pair can be enlarged within the limit of memory."""
    return float((8 * _MOST_VOLUME / (size_px[0] * size_px[1] * range_px)) ** (1 / 3))


def disparity(
    model: StereoModel, left: Pixels, right: Pixels, most_px: float | None = None, checks: bool = True
) -> Map:
    """In the left picture's pixels. Enlarged, a pair shows thin things, and at half that it shows plain ones."""
    check_sizes(left, right)
    if (found := survey(left, right)).problem and checks:
        raise RefusedError(found.problem)
    if most_px and most_px < found.sure_px:
        raise RefusedError(f"things are up to {found.sure_px:.0f} px apart, so raise --most-px or leave it out")
    (height, width), shift = left.shape[:2], int(-found.low_px)
    range_px = min(most_px or found.high_px, width) + shift
    right = np.pad(right[:, shift:], [(0, 0), (0, shift), (0, 0)], "edge")
    most_zoom, matches = min(_MOST_ZOOM, fitting_zoom((width, height), range_px)), []
    for zoom in most_zoom, most_zoom / 2:
        match = model.match(shown := _resized(left, zoom), _resized(right, zoom), range_px * zoom)
        back = cv2.resize(match, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        matches.append(back * np.array([width / shown.shape[1], 1], np.float32))
    fine, coarse = matches
    agree = abs(fine[..., 0] - coarse[..., 0]) < 2 / most_zoom
    disparity_px = np.where(agree | (fine[..., 1] > coarse[..., 1]), fine[..., 0], coarse[..., 0])
    return trusted(disparity_px, np.maximum(fine[..., 1], coarse[..., 1]), left) - np.float32(shift)
