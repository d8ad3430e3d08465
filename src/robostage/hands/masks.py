"""The pixels of a hand and its forearm, from its landmarks, its colour and depth."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from robostage.control.reach import ABOVE_TABLE_M
from robostage.geometry.arrays import DepthMm, Floats
from robostage.hands.recording import Shot
from robostage.hands.skeleton import BONES, INDEX_TIP, KNUCKLES, PALM, RADII_M, THUMB_TIP, WRIST

Mask = NDArray[np.bool_]
Masker = Callable[[Shot, Floats], Mask]
"""Given the landmarks in the world."""
_SLACK_M, _FOREARM_M, _ARM_M, _FOREARM_RADIUS_M = 0.016, 0.6, 0.9, 0.06
_SKIN_TINT, _DEPTH_EDGE_MM, _MOSTLY = 0.06, 25, 0.3
_FARTHEST_PX, _HELD_M = 1 << 14, 0.05


def forearm_way(landmarks_m: Floats) -> Floats:
    way = landmarks_m[WRIST] - landmarks_m[KNUCKLES].mean(axis=0)
    return np.asarray(way / np.linalg.norm(way))


def _limbs(shot: Shot, points_m: Floats, bones: list[tuple[int, int]], radii_m: Floats, palm: list[int]) -> Mask:
    (pixels, ahead_m), drawn = shot.pixels_of(points_m), np.zeros(shot.rgb.shape[:2], np.uint8)
    pixels = np.rint(pixels.clip(-_FARTHEST_PX, _FARTHEST_PX)).astype(np.int32)
    widths_px = np.ceil(2 * radii_m * shot.lens.focal_px / ahead_m.clip(0.1)).astype(int).tolist()
    for a, b in bones:
        cv2.line(drawn, pixels[a].tolist(), pixels[b].tolist(), (1,), max(widths_px[b], 1))
    if palm:
        cv2.fillConvexPoly(drawn, cv2.convexHull(pixels[palm]), (1,))
    return drawn.view(bool)


def _tints(rgb: NDArray[np.uint8]) -> Floats:
    """Which shading leaves alone."""
    return np.asarray((rgb + 4.0) / (rgb.sum(axis=-1, keepdims=True) + 12.0))


def grown(mask: Mask, by_px: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * by_px + 1,) * 2)
    return np.asarray(cv2.dilate(mask.view(np.uint8), disc) > 0)


def hand_mask(shot: Shot, landmarks_m: Floats) -> Mask:
    """Near the bones, only what has the hand's own tint counts. So a glove will do, and what it holds is spared."""
    near = _limbs(shot, landmarks_m, BONES, RADII_M + _SLACK_M, PALM)
    mask = _limbs(shot, landmarks_m, [bone for bone in BONES if bone[1] in PALM], RADII_M / 2, [WRIST, *KNUCKLES])
    if mask.any():
        mask[near] |= abs(_tints(shot.rgb[near]) - np.median(_tints(shot.rgb[mask]), axis=0)).max(axis=1) < _SKIN_TINT
    return grown(mask | _forearm(shot, landmarks_m, near), max(shot.rgb.shape) // 200 + 1)


def _pieces(among: Mask, depth_mm: DepthMm) -> NDArray[np.int32]:
    """Numbers what hangs together with no step in depth. The rest is zero."""
    is_edge = cv2.dilate(np.where(among, depth_mm, 0), np.ones((3, 3))) > depth_mm.astype(np.int32) + _DEPTH_EDGE_MM
    return np.asarray(cv2.connectedComponents((among & ~is_edge).view(np.uint8), connectivity=4)[1], np.int32)


def _forearm(shot: Shot, landmarks_m: Floats, near: Mask) -> Mask:
    """All that hangs together with the wrist, behind it and above the table, or without depth a guess at that."""
    wrist_m, way = landmarks_m[WRIST], forearm_way(landmarks_m)
    if shot.depth_mm is None:
        ends_m = np.array([wrist_m + _FOREARM_RADIUS_M / 2 * way, wrist_m + _FOREARM_M * way])
        return _limbs(shot, ends_m, [(0, 1)], np.full(2, _FOREARM_RADIUS_M), [])
    cloud_m, depth_mm = shot.cloud_m(2), np.ascontiguousarray(shot.depth_mm[::2, ::2])
    out_m = cloud_m - wrist_m.astype(np.float32)
    away_m2 = np.einsum("ijk,ijk->ij", out_m, out_m)
    is_arm = (cloud_m[..., 2] > ABOVE_TABLE_M) & (out_m @ way > -0.04) & (away_m2 < _ARM_M**2)
    labels = _pieces(is_arm, depth_mm)
    own = np.unique(labels[near[::2, ::2] & (away_m2 < 0.06**2)])
    mask = grown(np.isin(labels, own[own > 0]), 2)
    return np.asarray(cv2.resize(mask.view(np.uint8), shot.lens.size_px, interpolation=cv2.INTER_NEAREST) > 0)


def in_hand(shot: Shot, landmarks_m: Floats) -> Mask:
    return _limbs(shot, landmarks_m, [(THUMB_TIP, INDEX_TIP)], np.full(21, _HELD_M), [])


def scan_of(shot: Shot, mask: Mask | None, low_m: Floats, high_m: Floats) -> Floats:
    """The points of what stands on the table, inside these corners."""
    points_m = shot.cloud_m(3)
    is_kept = (points_m > low_m).all(axis=2) & (points_m < high_m).all(axis=2) & (points_m[..., 2] > ABOVE_TABLE_M)
    if mask is not None and shot.depth_mm is not None:
        # A finger that the landmarks missed is still part of a piece that is mostly hand.
        is_hand, labels = grown(mask[::3, ::3].copy(), 1), _pieces(is_kept, shot.depth_mm[::3, ::3])
        shares = np.bincount(labels.ravel(), is_hand.ravel()) / np.bincount(labels.ravel()).clip(1)
        is_kept &= ~is_hand & (labels > 0) & (shares[labels] < _MOSTLY)
    return points_m[is_kept].astype(float)
