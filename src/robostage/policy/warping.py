"""Warps of a picture that stand in for moving its camera. Places run from -1 to 1, and a warp is old_from_new."""

import math
import typing
from collections.abc import Sequence
from typing import Any, Literal

import cv2
import numpy as np

from robostage.geometry.arrays import Floats

Kind = Literal["crop", "translation", "rotation", "shear", "perspective"]
KINDS: tuple[Kind, ...] = typing.get_args(Kind)
_LEAST_CROP, _SHIFT, _TURN_RAD, _SHEAR, _PERSPECTIVE = 0.7, 0.25, math.radians(15), 0.15, 0.15


def warp_of(kind: Kind, amounts: Sequence[float]) -> Floats:
    """Each of three amounts runs from -1 to 1."""
    warp, (a, b, c) = np.eye(3), amounts
    if kind == "crop":
        warp[0, 0] = warp[1, 1] = side = 1 - (1 - _LEAST_CROP) * (1 + c) / 2
        warp[:2, 2] = a * (1 - side), b * (1 - side)
    elif kind == "translation":
        warp[:2, 2] = a * _SHIFT, b * _SHIFT
    elif kind == "rotation":
        cosine, sine = math.cos(a * _TURN_RAD), math.sin(a * _TURN_RAD)
        warp[:2, :2] = (cosine, -sine), (sine, cosine)
    elif kind == "shear":
        warp[0, 1], warp[1, 0] = a * _SHEAR, b * _SHEAR
    else:
        warp[2, :2] = a * _PERSPECTIVE, b * _PERSPECTIVE
    return warp


def random_warp(kinds: Sequence[Kind], random: np.random.Generator) -> Floats:
    warp = np.eye(3)
    for kind in kinds:
        warp = warp @ warp_of(kind, random.uniform(-1, 1, 3).tolist())
    return warp


def warped(square: Any, warp: Floats) -> Any:
    """A picture, which is black where the warp looks past its edge. A map of rays is warped alike."""
    side = len(square)
    pixel_from_place = np.array([[side / 2, 0, (side - 1) / 2], [0, side / 2, (side - 1) / 2], [0, 0, 1]])
    return cv2.warpPerspective(
        square,
        pixel_from_place @ warp @ np.linalg.inv(pixel_from_place),
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_CONSTANT if square.dtype == np.uint8 else cv2.BORDER_REPLICATE,
    )


def warped_places(places: Floats, warp: Floats) -> Floats:
    """Where they are in the warped picture, or NaN."""
    moved = np.column_stack([places, np.ones(len(places))]) @ np.linalg.inv(warp).T
    moved = moved[:, :2] / moved[:, 2:]
    return np.where(np.abs(moved).max(axis=1, keepdims=True) <= 1, moved, np.nan)
