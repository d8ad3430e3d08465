"""ROS's camera_info YAML files, to and from calibrations. They hold lenses, and no poses."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import yaml
from pydantic import BaseModel, Field, FiniteFloat

from robostage import files
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens, from_opencv
from robostage.messages import images
from robostage.messages import types as msg
from robostage.rig.calibration import Calibrated, Calibration, Intrinsics
from robostage.rig.cameras import MAX_CAMERAS
from robostage.rig.fields import AnyCase
from robostage.rig.typed_yaml import Document

SUFFIXES = {".yaml", ".yml"}
_LIVE_VIEW = ".live_view"


class _Matrix(BaseModel):
    data: list[FiniteFloat] = Field(max_length=14)


class _Info(BaseModel):
    image_width: int = Field(ge=1, le=32768)
    image_height: int = Field(ge=1, le=32768)
    camera_matrix: _Matrix
    distortion_model: Annotated[Literal["plumb_bob", "rational_polynomial", "equidistant"], AnyCase] = "plumb_bob"
    distortion_coefficients: _Matrix


def _matrix(values: Floats, rows: int) -> dict[str, object]:
    return {"rows": rows, "cols": len(values) // rows, "data": values.tolist()}


def write_infos(calibration: Calibration, folder: Path) -> None:
    """NAME.yaml, and NAME.live_view.yaml for a DSLR that has one."""
    if odd := [name for name in calibration.cameras if "/" in name or "\0" in name]:
        raise RefusedError(f"the camera name {odd[0]!r} can't name a file")
    folder.mkdir(parents=True, exist_ok=True)
    for name, camera in calibration.cameras.items():
        for stem, intrinsics in [
            (name, camera),
            *([(name + _LIVE_VIEW, camera.live_view)] if camera.live_view else []),
        ]:
            info = images.camera_info(msg.header(0), intrinsics.lens)
            values = {
                "image_width": info.width,
                "image_height": info.height,
                "camera_name": name,
                "camera_matrix": _matrix(info.k, 3),
                "distortion_model": info.distortion_model,
                "distortion_coefficients": _matrix(info.d, 1),
                "rectification_matrix": _matrix(info.r, 3),
                "projection_matrix": _matrix(info.p, 3),
            }
            files.write_whole(folder / f"{stem}.yaml", yaml.safe_dump(values, sort_keys=False, default_flow_style=None))


def read_infos(paths: list[Path]) -> Calibration:
    """A camera is named by its file's stem, since ROS's calibrator gives them all one `camera_name`."""
    if len(paths) > 2 * MAX_CAMERAS or sum(not path.stem.endswith(_LIVE_VIEW) for path in paths) > MAX_CAMERAS:
        raise RefusedError(f"these files are over the limit of {MAX_CAMERAS} cameras")
    lenses = {path.stem: _read_lens(path) for path in paths}
    cameras = {
        name: Calibrated.of(lens, measured=True, live_view=Intrinsics.of(live) if live else None)
        for name, lens in lenses.items()
        if not name.endswith(_LIVE_VIEW)
        for live in [lenses.get(name + _LIVE_VIEW)]
    }
    return Calibration(source="imported", anchored=False, cameras=cameras)


def _read_lens(path: Path) -> Lens:
    document = Document(path)
    info = document.validate(_Info)
    values, fisheye = np.array(info.distortion_coefficients.data), info.distortion_model == "equidistant"
    if len(k := info.camera_matrix.data) != 9 or min(k[0], k[4]) <= 0 or k[1] or k[3] or k[6:] != [0, 0, 1]:
        raise RefusedError(document.blame(("camera_matrix", "data"), "write [fx, 0, cx, 0, fy, cy, 0, 0, 1]"))
    try:
        return from_opencv((info.image_width, info.image_height), np.reshape(k, (3, 3)), values, fisheye)
    except RefusedError as error:
        raise RefusedError(f"{path}: {error}") from error
