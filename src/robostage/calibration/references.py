"""The views that a calibration keeps, to tell later whether it still holds."""

import base64
from typing import cast

import cv2
import numpy as np

from robostage.calibration.shifts import shrunk
from robostage.geometry.arrays import Pixels
from robostage.rig.calibration import Reference

_QUALITY = 90


def keep(grey: Pixels, joints: dict[str, float] | None) -> Reference:
    jpeg = cv2.imencode(".jpg", shrunk(grey), [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]
    return Reference(jpeg=base64.b64encode(jpeg.tobytes()).decode(), joints=joints)


def picture(reference: Reference) -> Pixels | None:
    """None if it is damaged."""
    try:
        return cast(
            Pixels | None, cv2.imdecode(np.frombuffer(base64.b64decode(reference.jpeg), np.uint8), cv2.IMREAD_GRAYSCALE)
        )
    except (ValueError, cv2.error):
        return None
