"""derived/depth/CAMERA/: depth that stereo gave a take, as a 16-bit PNG for each row."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import xxhash

from robostage.errors import RefusedError
from robostage.geometry.arrays import DepthMm
from robostage.rig.calibration import Calibration
from robostage.stored import Stored, read_stored


class AddedDepth(Stored):
    """index.json, which is written last."""

    cameras: list[str]
    calibration: str
    """A digest of those cameras'. Depth by another calibration than the take's is passed over."""
    stamps_s: list[float]
    """Of each frame, after the take's start, as the camera's own depth would be stamped."""
    recipe: str


def folder_of(take: Path, camera: str) -> Path:
    return take / "derived" / "depth" / camera


def frame_path(folder: Path, number: int) -> Path:
    return folder / f"{number:07}.png"


def read_frame(take: Path, camera: str, number: int) -> DepthMm:
    if (depth_mm := cv2.imread(path := frame_path(folder_of(take, camera), number), cv2.IMREAD_UNCHANGED)) is None:
        raise RefusedError(f"{path} is damaged. Remove its folder, and run `robostage stereo depth` again")
    return np.asarray(depth_mm, np.uint16)


def digest_of(calibration: Calibration, cameras: Sequence[str]) -> str:
    known = (calibration.cameras.get(name) for name in cameras)
    keys = {"size", "K", "distortion", "link_from_camera"}
    return xxhash.xxh3_64_hexdigest("".join(each.model_dump_json(include=keys) for each in known if each).encode())


def read_added_depth(take: Path, camera: str, calibration: Calibration) -> AddedDepth | None:
    if not (path := folder_of(take, camera) / "index.json").exists():
        return None
    added = read_stored(path, AddedDepth)
    return added if added.calibration == digest_of(calibration, added.cameras) else None
