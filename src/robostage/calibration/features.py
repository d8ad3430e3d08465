"""SIFT features, which pairs of images are worth matching, and their matches."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from robostage.calibration.shifts import shrunk
from robostage.geometry.arrays import Floats, Ints, Pixels

_WIDEST_PX = 1000
_MOST = 2000
_RATIO = 0.85
_WORDS = 48
_LEAST_MATCHES = 10


class Features(NamedTuple):
    pixels: Floats
    descriptors: NDArray[np.float32]
    """Of unit length."""


def describe(grey: Pixels) -> Features:
    small = shrunk(grey, _WIDEST_PX)
    sift = cv2.SIFT.create(contrastThreshold=0.012, enable_precise_upscale=True)
    # Large features count for more, since only they match in a camera of lower resolution.
    if not (
        best := sorted(sift.detect(small, None), key=lambda point: (-point.response * point.size, point.pt))[:_MOST]
    ):
        return Features(np.zeros((0, 2)), np.zeros((0, 128), np.float32))
    points, descriptors = sift.compute(small, best)
    pixels = (np.array([point.pt for point in points]) + 0.5) * np.divide(grey.shape, small.shape)[::-1] - 0.5
    order = np.lexsort((descriptors.sum(axis=1), *pixels.T))  # OpenCV's own depends on its threads
    return Features(pixels[order], np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(1))[order])


def match(a: Features, b: Features) -> Ints:
    """Pairs of indices that are each other's nearest, and clearly so."""
    if min(len(a.pixels), len(b.pixels)) < 2:
        return np.zeros((0, 2), np.int64)
    alike, rows = a.descriptors @ b.descriptors.T, np.arange(len(a.pixels))
    best = alike.argmax(axis=1)
    first = alike[rows, best]
    is_mutual = first >= alike.max(axis=0)[best]
    alike[rows, best] = -1
    good = is_mutual & (1 - first < _RATIO**2 * (1 - alike.max(axis=1))) & (first > 0.8)
    return np.column_stack([rows[good], best[good]])


def homography(a: Features, b: Features) -> Floats | None:
    """From a's pixels to b's, for two views from about one place."""
    if len(matches := match(a, b)) < _LEAST_MATCHES:
        return None
    warp, agrees = cv2.findHomography(a.pixels[matches[:, 0]], b.pixels[matches[:, 1]], cv2.USAC_DEFAULT, 4.0)
    return None if warp is None or agrees.sum() < _LEAST_MATCHES else np.asarray(warp, float)


def likeness(images: Sequence[Features]) -> Floats:
    """Of each image to each other as wholes, by VLAD on a vocabulary that is learned from themselves."""
    random = np.random.default_rng(0)
    sample = random.permutation(np.concatenate([each.descriptors[:: math.ceil(len(images) / 8)] for each in images]))
    words = sample[:_WORDS]
    for _ in range(5 if len(words) else 0):
        words = np.array(_residues(sample, words, from_words=False), np.float32)
    vectors = np.array([_residues(each.descriptors, words, from_words=True).ravel() for each in images])
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return np.asarray(vectors @ vectors.T, float)


def _residues(descriptors: NDArray[np.float32], words: NDArray[np.float32], from_words: bool) -> Floats:
    """For each word, the direction of the sum of the descriptors that are nearest to it."""
    members = (
        (descriptors @ words.T).argmax(axis=1) == np.arange(len(words))[:, None] if len(words) else np.zeros((0, 0))
    )
    sums = members.astype(np.float32) @ descriptors - from_words * members.sum(axis=1, keepdims=True) * words
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9))
