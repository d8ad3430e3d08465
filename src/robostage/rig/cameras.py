"""The cameras of a rig file, listed one by one or as a dome."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from robostage.geometry import lens, poses
from robostage.geometry.arrays import Floats
from robostage.rig.fields import AnyCase, FovDeg, Metres, PointM, RosName, Section, SizePx
from robostage.rig.hosts import Settings
from robostage.rig.typed_yaml import KeyedError
from robostage.rig.urdf import WORLD
from robostage.rig.volumes import Volume

MAX_CAMERAS = 256
_LIVE_RADIUS_M, _DSLR_RADIUS_M = 0.05, 0.13  # hold a RealSense D435, and a Canon 250D with its kit lens
_GOLDEN_ANGLE_RAD = math.pi * (3 - math.sqrt(5))
_DRIVERS_BY_KEY = {
    "usb_port": ["realsense", "webcam"],
    "file": ["realsense", "webcam"],
    "infrared": ["realsense", "twin_rgbd"],
    "host": ["canon"],
    "settings": ["canon"],
}


def _auto_as_none(value: Any) -> Any:
    return None if str(value).lower() == "auto" else value


def _usb_port(port: str) -> str:
    if not re.fullmatch(r"\d+-\d+(\.\d+)*", port):
        raise ValueError(f"{port[:50]!r} is no USB port. Write it as `robostage doctor` lists it, such as 1-2.3")
    return port


def infrared_frames(camera: str) -> list[str]:
    return [f"{camera}_infra{side}_optical_frame" for side in (1, 2)]


class Camera(Section):
    name: RosName
    driver: Annotated[Literal["twin_rgbd", "twin_dslr", "realsense", "webcam", "canon"], AnyCase]
    serial: str | None = None
    usb_port: Annotated[str, AfterValidator(_usb_port)] | None = None
    """For a camera whose serial is blank, or not its own."""
    file: str | None = None
    """A recording that stands in for the camera."""
    host: str | None = None
    """Where a Canon is expected. It is used on whichever host it turns up."""
    settings: Settings = Field(default_factory=dict)
    exposure_s: Annotated[Annotated[float, Field(ge=0.0001, le=0.2)] | None, BeforeValidator(_auto_as_none)] = 0.01
    """Of a RealSense's colour, or a webcam. None is automatic."""
    gain: float | None = Field(default=None, ge=0)
    latency_s: float | None = Field(default=None, ge=-0.1, le=0.5)
    """Of a live camera's stamps, for takes in which the arm moves too little to show it."""
    infrared: bool = False
    emitter: bool = True
    size_px: SizePx = (640, 480)
    rate_hz: float = Field(default=30.0, ge=1, le=120)
    """A Canon's is checked in its movies. The twin's DSLRs run at 30000/1001."""
    fov_deg: FovDeg = 69.0
    """Horizontal."""
    link: str = WORLD
    """What the camera is fixed to. The three values below are in this link's frame."""
    position_m: PointM | None = None
    look_at_m: PointM | None = None
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)
    radius_m: Metres | None = Field(default=None, gt=0)
    """Of the sphere around `position_m` that holds the camera."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_full_hd(cls, values: Any) -> Any:
        is_canon = isinstance(values, dict) and str(values.get("driver")).lower() == "canon"
        return {"size_px": (1920, 1080), **values} if is_canon else values

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for key, drivers in _DRIVERS_BY_KEY.items():
            if getattr(self, key) and self.driver not in drivers:
                raise KeyedError((key,), f"only a {' or '.join(drivers)} camera has this. Remove it")
        if self.driver == "canon" and self.serial and not re.fullmatch(r"[0-9]{6,20}", self.serial):
            raise KeyedError(("serial",), "write the digits on the camera's base, which `robostage doctor` also lists")
        return self

    @model_validator(mode="after")
    def _check_pose(self) -> Self:
        if self.simulated or self.position_m or self.look_at_m:
            for key in ("position_m", "look_at_m"):
                if getattr(self, key) is None:
                    raise KeyedError((key,), "this is missing. A camera's pose needs position_m and look_at_m")
        try:
            _ = self.link_from_camera
        except ValueError as error:
            raise KeyedError(("look_at_m",), f"{error}. Move it, or set another `up`, such as [1, 0, 0]") from error
        return self

    @property
    def simulated(self) -> bool:
        return self.driver.startswith("twin")

    @property
    def live(self) -> bool:
        """Whether it streams into the bag. The others write movies of their own."""
        return self.driver in ("twin_rgbd", "realsense", "webcam")

    @property
    def has_depth(self) -> bool:
        return self.driver in ("twin_rgbd", "realsense")

    @property
    def housing(self) -> Volume | None:
        return self.housing_at(self.link_from_camera)

    def housing_at(self, link_from_camera: Floats | None) -> Volume | None:
        if link_from_camera is None:
            return None
        radius_m = self.radius_m or (_LIVE_RADIUS_M if self.live else _DSLR_RADIUS_M)
        return Volume(name=self.name, centre_m=link_from_camera[:3, 3].tolist(), radius_m=radius_m)

    @property
    def frame(self) -> str:
        return f"{self.name}_optical_frame"

    @property
    def matrix(self) -> Floats:
        return lens.pinhole_matrix(self.size_px, self.fov_deg)

    @property
    def link_from_camera(self) -> Floats | None:
        if self.position_m is None or self.look_at_m is None:
            return None
        return poses.look_at(self.position_m, self.look_at_m, self.up)


class Dome(Section):
    """Simulated DSLRs, spread evenly over a band of a sphere and aimed at its centre."""

    count: int = Field(ge=1, le=MAX_CAMERAS)
    prefix: RosName = "dslr"
    centre_m: PointM
    radius_m: Metres = Field(gt=0)
    elevation_deg: tuple[Annotated[float, Field(ge=0, le=85)], Annotated[float, Field(ge=5, le=85)]] = (15.0, 70.0)
    size_px: SizePx = (1920, 1080)
    fov_deg: FovDeg = 60.0

    def cameras(self) -> list[Camera]:
        return [
            Camera(
                name=f"{self.prefix}{index:02}",
                driver="twin_dslr",
                size_px=self.size_px,
                fov_deg=self.fov_deg,
                position_m=self._position_m(index),
                look_at_m=self.centre_m,
            )
            for index in range(self.count)
        ]

    def _position_m(self, index: int) -> tuple[float, float, float]:
        # Equal steps in height enclose equal areas of a sphere.
        low, high = (math.sin(math.radians(angle)) for angle in self.elevation_deg)
        height = low + (high - low) * (index + 0.5) / self.count
        ring_m, azimuth_rad = self.radius_m * math.sqrt(1 - height**2), index * _GOLDEN_ANGLE_RAD
        x, y, z = self.centre_m
        return x + ring_m * math.cos(azimuth_rad), y + ring_m * math.sin(azimuth_rad), z + self.radius_m * height
