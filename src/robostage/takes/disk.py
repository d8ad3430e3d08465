"""Whether the disk has room for a take."""

import shutil
from pathlib import Path

from robostage.rig.schema import Rig

_GB = 1e9
_ADMITTED_S = 60.0
_STATE_BYTES_PER_S = 0.3e6
_RGBD_BYTES_PER_PIXEL = 1.2  # JPEG colour, and noisy 16-bit depth under zstd
_MOVIE_BYTES_PER_PIXEL_S = 216e6 / 60 / (1920 * 1080)  # a Canon 250D writes 216 MB a minute


def bytes_per_s(rig: Rig) -> float:
    live = sum(c.size_px[0] * c.size_px[1] * c.rate_hz for c in rig.live_cameras) * _RGBD_BYTES_PER_PIXEL
    movies = sum(c.size_px[0] * c.size_px[1] for c in rig.dslrs) * _MOVIE_BYTES_PER_PIXEL_S
    return _STATE_BYTES_PER_S + live + movies


def seconds_left(rig: Rig, folder: Path) -> float:
    """How long the rig can record before only its reserve is free. Negative once it is into the reserve."""
    return (shutil.disk_usage(folder).free - rig.recording.reserve_gb * _GB) / bytes_per_s(rig)


def shortage(rig: Rig, folder: Path) -> str | None:
    """Why a take may not start, if it may not."""
    if seconds_left(rig, folder) >= _ADMITTED_S:
        return None
    return (
        f"too little disk: {folder} has {shutil.disk_usage(folder).free / _GB:.2f} GB free, and a take needs "
        f"{_ADMITTED_S * bytes_per_s(rig) / _GB:.2f} GB for its first minute on top of the rig's reserve of "
        f"{rig.recording.reserve_gb:g} GB. Free some space, or record elsewhere"
    )
