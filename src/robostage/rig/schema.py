"""What a rig file may say."""

import functools
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from robostage.rig.arm import Arm
from robostage.rig.cameras import MAX_CAMERAS, Camera, Dome
from robostage.rig.fields import AnyCase, Section
from robostage.rig.typed_yaml import KeyedError
from robostage.rig.volumes import Box, Volume

MAX_LIVE_CAMERAS = 100  # each is a DDS participant, and a domain has ports for 119 on one machine


class Controller(Section):
    """The operator's hand controller."""

    serial: str | None = None
    scale: float = Field(default=1.0, ge=0.1, le=2)
    """Metres that the tool moves for each metre of the hand."""
    yaw_deg: float | None = Field(default=None, ge=-360, le=360)
    """Turns the tracking system's frame into the arm's. Without it, the operator aligns them after each launch."""


class Host(Section):
    name: str
    address: str | None = None


class Light(Section):
    driver: Annotated[Literal["twin", "relay"], AnyCase]
    pulse_s: float = Field(default=1.0, ge=0.2, le=5.0)


class Recording(Section):
    reserve_gb: float = Field(default=0.5, ge=0.01)
    """A take ends when the disk has less than this free."""
    max_take_s: float = Field(default=1790.0, ge=1, le=36_000)
    """The default is just short of the 29:59 at which a Canon stops."""
    extra_topics: tuple[Annotated[str, Field(pattern=r"^(/[A-Za-z_][A-Za-z0-9_]*)+$")], ...] = Field(
        default=(), max_length=200
    )
    """Recorded too. A take doesn't start without them."""


class Rig(Section):
    network: bool = False
    """Whether ROS traffic may leave this machine."""
    arm: Arm
    stage: str = "stage.urdf"
    fence: Box
    keep_out: tuple[Volume, ...] = Field(default=(), max_length=256)
    controller: Controller = Controller()
    cameras: tuple[Camera, ...] = ()
    dome: Dome | None = None
    hosts: tuple[Host, ...] = ()
    light: Light | None = None
    recording: Recording = Recording()

    @field_validator("light", mode="before")
    @classmethod
    def _read_none(cls, light: Any) -> Any:
        return None if isinstance(light, str) and light.lower() == "none" else light

    @model_validator(mode="after")
    def _check_cameras(self) -> Self:
        if len(self.all_cameras) > MAX_CAMERAS or len(self.live_cameras) > MAX_LIVE_CAMERAS:
            raise KeyedError(("cameras",), f"a rig has at most {MAX_CAMERAS} cameras, {MAX_LIVE_CAMERAS} of them live")
        for field in ("name", "serial"):
            # Folders on some disks ignore letter case, so names do too.
            values = [(getattr(camera, field) or "").lower() for camera in self.all_cameras]
            for index, value in reversed(list(enumerate(values[: len(self.cameras)]))):
                if value and values.count(value) > 1:
                    raise KeyedError(("cameras", index, field), f"another camera has the {field} {value!r}. Change one")
        hosts = [host.name for host in self.hosts]
        for index, camera in enumerate(self.cameras):
            if camera.host is not None and camera.host not in hosts:
                raise KeyedError(("cameras", index, "host"), f"{camera.host!r} is not under `hosts`. Add it there")
        return self

    @model_validator(mode="after")
    def _check_one_world(self) -> Self:
        simulated = {("cameras", index, "driver"): camera.simulated for index, camera in enumerate(self.cameras)}
        others = {("dome",): self.dome and True, ("light", "driver"): self.light and self.light.driver == "twin"}
        for key, is_simulated in [*simulated.items(), *others.items()]:
            if is_simulated is not None and is_simulated != self.simulated:
                raise KeyedError(key, f"a rig is all twin or all real, and its arm is `{self.arm.driver}`. Change one")
        return self

    @property
    def simulated(self) -> bool:
        """Whether the twin stands behind every device, be it through an emulator."""
        return self.arm.driver == "twin" or self.arm.emulated

    @functools.cached_property
    def all_cameras(self) -> list[Camera]:
        return [*self.cameras, *(self.dome.cameras() if self.dome else [])]

    @property
    def live_cameras(self) -> list[Camera]:
        return [camera for camera in self.all_cameras if camera.live]

    @property
    def dslrs(self) -> list[Camera]:
        return [camera for camera in self.all_cameras if not camera.live]
