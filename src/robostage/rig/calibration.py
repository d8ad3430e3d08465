"""The calibration file: each camera's lens and pose, and the views that they were true for."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import xxhash
from pydantic import BaseModel, ConfigDict, Field, model_validator

from robostage import files
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens
from robostage.rig.cameras import MAX_CAMERAS, Camera
from robostage.rig.fields import MAX_DISTANCE_M
from robostage.rig.urdf import WORLD
from robostage.stored import Stored, read_stored

MAX_BYTES = 256 << 20
_Three = tuple[float, float, float]
_Four = tuple[float, float, float, float]
Matrix4 = tuple[_Four, _Four, _Four, _Four]
_Side = Annotated[int, Field(ge=1, le=32768)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Intrinsics(_Part):
    size: tuple[_Side, _Side]
    K: tuple[_Three, _Three, _Three]
    distortion: tuple[float, ...]
    model: Literal["pinhole", "fisheye"] = "pinhole"

    @model_validator(mode="after")
    def _check_lens(self) -> Self:
        if len(self.distortion) != (count := 4 if self.model == "fisheye" else 5):
            raise ValueError(f"a {self.model} lens has {count} distortion coefficients")
        if min(self.K[0][0], self.K[1][1]) <= 0:
            raise ValueError("its focal length is not above zero")
        return self

    @classmethod
    def of(cls, lens: Lens, **more: object) -> Self:
        values = {"size": lens.size_px, "K": lens.matrix.tolist(), "distortion": lens.distortion.tolist()}
        return cls.model_validate(values | {"model": "fisheye" if lens.fisheye else "pinhole"} | more)

    @property
    def lens(self) -> Lens:
        return Lens(self.size, np.array(self.K), np.array(self.distortion), self.model == "fisheye")


class Calibrated(Intrinsics):
    """One camera. Each uncertainty is two standard deviations."""

    link: str = WORLD
    link_from_camera: Matrix4 | None = None
    world_from_camera: Matrix4 | None = None
    """Of a camera that doesn't ride on the arm."""
    measured: bool = False
    """Or else it is only as the rig file declares it."""
    rms_px: float | None = None
    """On observations that the fit was not given."""
    observations: int | None = None
    coverage: float | None = None
    """The share of the image that held observations."""
    position_uncertainty_m: float | None = None
    rotation_uncertainty_deg: float | None = None
    depth_error_m: float | None = None
    """The median of how much further its depth says that things are."""
    live_view: Intrinsics | None = None

    @model_validator(mode="after")
    def _check_pose(self) -> Self:
        if self.link == WORLD:
            self.link_from_camera = self.link_from_camera or self.world_from_camera
            self.world_from_camera = self.world_from_camera or self.link_from_camera
            if self.world_from_camera != self.link_from_camera:
                raise ValueError("world_from_camera and link_from_camera differ. Make them the same, or remove one")
        if (mount := self.mount) is not None:
            rotation = mount[:3, :3]
            is_turn = np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-4) and np.linalg.det(rotation) > 0
            if not is_turn or mount[3].tolist() != [0, 0, 0, 1]:
                raise ValueError("link_from_camera is not a rotation and a translation")
        return self

    @property
    def mount(self) -> Floats | None:
        return None if self.link_from_camera is None else np.array(self.link_from_camera)

    def is_placed(self, driver: str) -> bool:
        """The twin's live cameras are just as declared. Its DSLRs, like all real cameras, are not."""
        return self.link_from_camera is not None and (self.measured or driver == "twin_rgbd")

    def moved(self, link_from_camera: Floats | None, lens: Lens | None = None, **changes: object) -> "Calibrated":
        pose = None if link_from_camera is None else link_from_camera.tolist()
        values = self.model_dump() | (Intrinsics.of(lens).model_dump() if lens else {}) | changes
        fixed = pose if values["link"] == WORLD else None
        return Calibrated.model_validate(values | {"link_from_camera": pose, "world_from_camera": fixed})


class Reference(_Part):
    """What a camera saw when it was calibrated."""

    jpeg: str
    """Grey, in base64, and perhaps smaller than the camera's images."""
    joints: dict[str, float] | None = None
    """Where the arm stood."""


class Calibration(Stored):
    source: str
    """rig, scene, board, hand_eye or imported."""
    anchored: bool = True
    """Whether its world is the arm's base."""
    cameras: dict[str, Calibrated] = Field(max_length=MAX_CAMERAS)
    unplaced: dict[str, str] = Field(default_factory=dict)
    """The reason for each camera that was left out."""
    notes: list[str] = Field(default_factory=list)
    points_m: list[_Three] = Field(default_factory=list)
    references: dict[str, Reference] = Field(default_factory=dict)

    @property
    def id(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.model_dump_json().encode())

    @property
    def has_poses(self) -> bool:
        return any(camera.link_from_camera for camera in self.cameras.values())

    def filled_from(self, other: "Calibration") -> "Calibration":
        """With the other's cameras that it lacks. Poses of the two are mixed only if both are in the arm's frame."""
        lacking = {name: camera for name, camera in other.cameras.items() if name not in self.cameras}
        if not self.has_poses:
            placed = {
                n: c.moved(other.cameras[n].mount, link=other.cameras[n].link)
                for n, c in self.cameras.items()
                if n in other.cameras
            }
            return self.model_copy(update={"cameras": lacking | self.cameras | placed, "anchored": other.anchored})
        if not (self.anchored and other.anchored):
            return self.model_copy(update={"cameras": {n: c.moved(None) for n, c in lacking.items()} | self.cameras})
        references = {name: each for name, each in other.references.items() if name in lacking} | self.references
        return self.model_copy(update={"cameras": lacking | self.cameras, "references": references})

    def brief(self) -> dict[str, object]:
        """All but the bulky parts."""
        return self.model_dump(mode="json", exclude={"points_m", "references"})

    def save(self, path: Path) -> None:
        files.write_whole(path, self.model_dump_json(indent=1))


def read_calibration(path: Path) -> Calibration:
    if not path.is_file():
        raise RefusedError(f"there is no calibration file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise RefusedError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a calibration")
    return read_stored(path, Calibration)


def is_calibration(path: Path) -> bool:
    try:
        read_calibration(path)
    except RefusedError:
        return False
    return True


def check_writable(path: Path) -> None:
    """Before the work, and so that a slip of the name costs no other file."""
    if not path.absolute().parent.is_dir():
        raise RefusedError(f"there is no folder {path.parent}")
    if path.exists() and (path.is_dir() or path.stat().st_size) and not is_calibration(path):
        raise RefusedError(f"{path} is not a calibration, and would be written over. Name another file")


def save_over(calibration: Calibration, path: Path) -> Path | None:
    """Returns where the calibration that was there is kept."""
    previous = None
    if path.exists() and path.stat().st_size:
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(path.stat().st_mtime))
        shutil.copy2(path, previous := path.with_name(f"{path.stem}.{stamp}{path.suffix}"))
    calibration.save(path.resolve())
    return previous


def check_fit(calibration: Calibration, cameras: Sequence[Camera], sizes: bool = True) -> None:
    """Refuse a calibration that is not of these cameras as they are set up."""
    pairs = [(camera, calibration.cameras[camera.name]) for camera in cameras if camera.name in calibration.cameras]
    if not pairs:
        names = ", ".join(list(calibration.cameras)[:5])
        raise RefusedError(f"none of the calibration's cameras ({names}) is one of the rig's. Is it another rig's?")
    for camera, found in pairs:
        if sizes and found.size != camera.size_px:
            raise RefusedError(f"{camera.name} {other_size(camera.size_px, found.size)}")
        if found.mount is not None and calibration.anchored:
            if found.link != camera.link:
                where = f"{camera.name} is on {camera.link}, and was calibrated on {found.link}"
                raise RefusedError(f"{where}. Calibrate it again")
            if abs(found.mount[:3, 3]).max() > MAX_DISTANCE_M:
                raise RefusedError(f"{camera.name} is over {MAX_DISTANCE_M:g} m away. Is the calibration in metres?")


def other_size(size_px: tuple[int, int], calibrated_px: tuple[int, int]) -> str:
    now, then = ("x".join(map(str, size)) for size in (size_px, calibrated_px))
    fix = "Another resolution may be another crop of the sensor, so set it back or calibrate again"
    return f"has a resolution of {now}, and was calibrated at {then}. {fix}"
