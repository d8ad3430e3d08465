"""What a rig file may say."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from robostage.rig.arm import Arm
from robostage.rig.board import Board
from robostage.rig.cameras import MAX_CAMERAS, Camera, Dome
from robostage.rig.fields import AnyCase, Section
from robostage.rig.hosts import PAPER_SETTINGS, Canon, Host
from robostage.rig.light import Light
from robostage.rig.solid import Placed
from robostage.rig.typed_yaml import Key, KeyedError
from robostage.rig.volumes import Box, Volume

_UNDER_29_59_S = 1790.0  # at which a DSLR stops
_UNDER_4_GB_S = 900.0  # libgphoto2 can't read a larger movie, and an exFAT card doesn't split one
MAX_LIVE_CAMERAS = 100  # each is a DDS participant, and a domain has ports for 119 on one machine
TaskName = Literal["pick_place", "towel", "slippers", "bottle", "cable", "rope", "drop", "press", "push", "pick_up"]
SceneName = Literal["empty", "wipe"]
"""Tables of the twin that have no scripted demonstrator."""


class Controller(Section):
    """The operator's hand controller."""

    serial: str | None = None
    scale: float = Field(default=1.0, ge=0.1, le=2)
    """Metres that the tool moves for each metre of the hand."""
    yaw_deg: float | None = Field(default=None, ge=-360, le=360)
    """Turns the tracking system's frame into the arm's. Without it, the operator aligns them after each launch."""


class Recording(Section):
    reserve_gb: float = Field(default=0.5, ge=0.01)
    """A take ends when the disk has less than this free."""
    max_take_s: float | None = Field(default=None, ge=1, le=36_000)
    extra_topics: tuple[Annotated[str, Field(pattern=r"^(/[A-Za-z_][A-Za-z0-9_]*)+$")], ...] = Field(
        default=(), max_length=200
    )
    """Recorded too. A take doesn't start without them."""
    max_missing_cameras: int = Field(default=0, ge=0, le=MAX_CAMERAS)
    """With more than these missing, a take is refused."""
    second_copy: str | None = None
    """A folder that must hold each Canon movie too, before it is deleted from its card."""


class Rig(Section):
    network: bool = False
    """Whether ROS traffic may leave this machine."""
    arm: Arm
    stage: str = "stage.urdf"
    fence: Box
    keep_out: tuple[Volume, ...] = Field(default=(), max_length=256)
    task: Annotated[TaskName | SceneName | None, AnyCase] = None
    """What lies on the twin's table, with varied light and distractors. Without it, a plain block and basket."""
    object: Placed | None = None
    """On the twin's table, in the place of a task's."""
    controller: Controller = Controller()
    cameras: tuple[Camera, ...] = ()
    dome: Dome | None = None
    calibration: str | None = None
    board: Board | None = None
    """A calibration board that is in the scene, or on the arm."""
    hosts: tuple[Host, ...] = Field(default=(), max_length=MAX_CAMERAS)
    canon: Canon = Canon()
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
        dome = [camera.name.lower() for camera in self.all_cameras[len(self.cameras) :]]
        # Folders on some disks ignore letter case, so names do too.
        _check_unique("cameras", "name", [camera.name.lower() for camera in self.cameras], taken=dome)
        _check_unique("cameras", "usb_port", [camera.usb_port for camera in self.cameras])
        serials = [None if camera.usb_port else camera.serial and camera.serial.lower() for camera in self.cameras]
        _check_unique("cameras", "serial", serials, "Change one, or tell live cameras apart by `usb_port`")
        return self

    @model_validator(mode="after")
    def _check_hosts(self) -> Self:
        _check_unique("hosts", "name", names := [host.name for host in self.hosts])
        _check_unique("hosts", "address", [host.address and f"{host.address}:{host.port}" for host in self.hosts])
        wanted: dict[Key, str | None] = {("cameras", index, "host"): c.host for index, c in enumerate(self.cameras)}
        for key, host in (wanted | {("light", "host"): self.light and self.light.host}).items():
            if host is not None and host not in names:
                raise KeyedError(key, f"{host!r} is not under `hosts`. Add it there")
        return self

    @model_validator(mode="after")
    def _check_twins(self) -> Self:
        twins: list[Key] = [("cameras", index, "driver") for index, c in enumerate(self.cameras) if c.simulated]
        twins += [("dome",)] if self.dome else []
        twins += [("light", "driver")] if self.light and self.light.driver == "twin" else []
        if twins and not self.simulated:
            raise KeyedError(twins[0], "this is one of the twin's devices, and the rig's arm is real. Change one")
        if self.canons and len(self.canons) < len(self.dslrs):
            key = ("cameras", self.cameras.index(self.canons[0]), "driver")
            raise KeyedError(key, "a rig's DSLRs are all Canons or all the twin's. Change one")
        return self

    @property
    def simulated(self) -> bool:
        """Whether the arm is the twin's, be it through an emulator."""
        return self.arm.driver == "twin" or self.arm.emulated

    @property
    def is_varied(self) -> bool:
        """Whether the twin's light and distractors change from start to start."""
        return self.task not in (None, *get_args(SceneName)) or (
            self.object is not None and not (self.object.at or self.object.as_scanned)
        )

    @functools.cached_property
    def all_cameras(self) -> list[Camera]:
        return [*self.cameras, *(self.dome.cameras() if self.dome else [])]

    @property
    def live_cameras(self) -> list[Camera]:
        return [camera for camera in self.all_cameras if camera.live]

    @property
    def dslrs(self) -> list[Camera]:
        return [camera for camera in self.all_cameras if not camera.live]

    @property
    def longest_take_s(self) -> float:
        return self.recording.max_take_s or (_UNDER_4_GB_S if self.canons else _UNDER_29_59_S)

    @property
    def canons(self) -> list[Camera]:
        return [camera for camera in self.cameras if camera.driver == "canon"]

    def changed(self, **keys: Any) -> "Rig":
        return Rig(**{key: getattr(self, key) for key in Rig.model_fields} | keys)

    def settings_of(self, camera: Camera) -> dict[str, str]:
        return PAPER_SETTINGS | self.canon.settings | camera.settings


def _check_unique(
    section: str, key: str, values: Sequence[str | None], fix: str = "Change one", taken: Sequence[str] = ()
) -> None:
    for index, value in enumerate(values):
        if value and value in (*values[:index], *taken):
            raise KeyedError((section, index, key), f"another {section[:-1]} has the {key} {value!r}. {fix}")
