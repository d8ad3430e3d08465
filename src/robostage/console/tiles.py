"""The pictures of the camera wall, as they are sent to a page."""

import json
import struct
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from robostage.geometry.arrays import Pixels

WIDTH_PX, CHOSEN_WIDTH_PX = 320, 1280
_QUALITY = 80
_SHRINKING = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}


def size_within(size_px: tuple[int, int], width_px: int) -> tuple[int, int]:
    scale = min(width_px / max(size_px), 1.0)
    return max(round(size_px[0] * scale), 1), max(round(size_px[1] * scale), 1)


def encoded(rgb: Pixels) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()


def shrunk(jpeg: bytes, own_width_px: int, width_px: int) -> bytes:
    """A JPEG that is under three times too wide is cheaper to pass on as it is."""
    flag = next((flag for shrink, flag in _SHRINKING.items() if own_width_px >= 1.5 * shrink * width_px), None)
    if flag is None or not jpeg or (bgr := cv2.imdecode(np.frombuffer(jpeg, np.uint8), flag)) is None:
        return jpeg
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()


def bundle(jpegs: Mapping[str, bytes], **about: Any) -> bytes:
    """The length of a JSON header, that header, and then the pictures that it lists."""
    header = json.dumps({"tiles": [[name, len(jpeg)] for name, jpeg in jpegs.items()], **about}).encode()
    return b"".join([struct.pack("<I", len(header)), header, *jpegs.values()])


def decoded(jpeg: bytes) -> Pixels | None:
    bgr = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
    return None if bgr is None else np.asarray(bgr[..., ::-1], np.uint8)
