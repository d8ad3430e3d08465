"""Whether the disk has room for a take."""

import shutil
from pathlib import Path

from robostage.rig.cameras import Camera
from robostage.rig.schema import Rig

_GB = 1e9
ADMITTED_S = 60.0
_STATE_BYTES_PER_S = 0.3e6
_JPEG_BYTES, _DEPTH_BYTES, _INFRARED_BYTES = 0.3, 0.9, 1.6  # of a pixel, under zstd
_MOVIE_BYTES_PER_PIXEL_S = 216e6 / 60 / (1920 * 1080)  # a Canon 250D writes 216 MB a minute


def movie_bytes_per_s(camera: Camera) -> float:
    return camera.size_px[0] * camera.size_px[1] * _MOVIE_BYTES_PER_PIXEL_S


def _bag_bytes_per_s(rig: Rig) -> float:
    return _STATE_BYTES_PER_S + sum(
        c.size_px[0]
        * c.size_px[1]
        * c.rate_hz
        * (_JPEG_BYTES + _DEPTH_BYTES * c.has_depth + _INFRARED_BYTES * c.infrared)
        for c in rig.live_cameras
    )


def bytes_per_s(rig: Rig) -> float:
    return _bag_bytes_per_s(rig) + sum(map(movie_bytes_per_s, rig.dslrs))


def kept_free_bytes(rig: Rig) -> float:
    """What arriving movies leave alone, so that they never end the open take."""
    return rig.recording.reserve_gb * _GB + ADMITTED_S * _bag_bytes_per_s(rig)


def seconds_left(rig: Rig, folder: Path, owed_bytes: int = 0) -> float:
    """How long the rig can record before only its reserve is free. Negative once it is into the reserve."""
    return (shutil.disk_usage(folder).free - owed_bytes - rig.recording.reserve_gb * _GB) / bytes_per_s(rig)


def shortage(rig: Rig, folder: Path, owed_bytes: int = 0) -> str | None:
    """Why a take may not start, if it may not. `owed_bytes` are those of movies that have yet to arrive."""
    if seconds_left(rig, folder, owed_bytes) >= ADMITTED_S:
        return None
    owed = f" and {owed_bytes / _GB:.2f} GB of unfetched movies" if owed_bytes else ""
    return (
        f"too little disk: {folder} has {shutil.disk_usage(folder).free / _GB:.2f} GB free, and a take needs "
        f"{ADMITTED_S * bytes_per_s(rig) / _GB:.2f} GB for its first minute on top of the rig's reserve of "
        f"{rig.recording.reserve_gb:g} GB{owed}. Free some space, or record elsewhere"
    )
