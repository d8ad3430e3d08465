"""The Robo360 paper's check: a phone plays a QR counter, and is shown to each camera in turn."""

from fractions import Fraction
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.media.luma import LumaReader, open_luma
from robostage.media.video import write_h264

RATE_HZ, FRAMES = 30, 900
_SIDE_PX = 580
_LOOK_EVERY_S = 0.25
_READINGS, _LEAST_READINGS = 20, 3


def code(number: int) -> Pixels:
    """Grey, with its quiet border."""
    return cast(Pixels, np.pad(cv2.QRCodeEncoder.create().encode(str(number)), 2, constant_values=255))


def write_counter(path: Path, frames: int = FRAMES) -> None:
    codes = (
        cv2.resize(code(number), (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_NEAREST) for number in range(frames)
    )
    write_h264(
        path,
        (cast(Pixels, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)) for grey in codes),
        (_SIDE_PX,) * 2,
        Fraction(RATE_HZ),
    )


def counter_start_s(path: Path) -> float | None:
    """When the counter showed its first number, after this video's first frame. None if it never reads."""
    try:
        with open_luma(path) as reader:
            starts_s = np.array(_readings(reader))
    except RefusedError:
        return None
    # A phone that has not started, or has ended, shows one number for long.
    agreeing = max((starts_s[np.abs(starts_s - s) < 1.01 / RATE_HZ] for s in starts_s), key=len, default=starts_s)
    return float(agreeing.mean()) if len(agreeing) >= _LEAST_READINGS else None


def _readings(reader: LumaReader) -> list[float]:
    detector, starts_s, due_s = cv2.QRCodeDetector(), [], 0.0
    for time_s, frame in reader.pictures(0.0, np.inf):
        if time_s >= due_s:
            text = detector.detectAndDecode(frame.to_ndarray(format="gray"))[0]
            if is_running := text.isascii() and text.isdecimal() and 0 < int(text[:9]) < FRAMES - 1:
                starts_s.append(time_s - (int(text) + 0.5) / RATE_HZ)
            due_s = time_s + _LOOK_EVERY_S * (not is_running)
        if len(starts_s) == _READINGS:
            break
    return starts_s
