"""The arm of a rig file: which one, how it is fitted out, and how fast it may move."""

import ipaddress
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from robostage.rig.fields import AnyCase, PointM, Section
from robostage.rig.typed_yaml import KeyedError
from robostage.rig.volumes import Attached


class Payload(Section):
    """All that the flange carries. The default is the vendor's figure for its gripper."""

    mass_kg: float = Field(default=0.82, ge=0)
    centre_m: PointM = (0.0, 0.0, 0.048)

    @model_validator(mode="after")
    def _check_units(self) -> Self:
        if self.mass_kg > 20:
            raise KeyedError(
                ("mass_kg",), f"{self.mass_kg:g} is over the limit of 20. Write it in kilograms, not grams"
            )
        return self


class Arm(Section):
    driver: Annotated[Literal["twin", "xarm"], AnyCase]
    emulated: bool = False
    """The xarm driver talks to an emulated control box, which the twin stands behind."""
    address: str | None = None
    port: int = Field(default=502, ge=1, le=65535)
    urdf: str = "xarm6.urdf"
    kinematics: str | None = None
    """This arm's own joint origins, as the vendor's gen_kinematics_params.py writes them."""
    home_rad: tuple[float, ...]
    tool_offset_m: PointM | None = None
    payload: Payload = Payload()
    attached: tuple[Attached, ...] = Field(default=(), max_length=16)
    joint_limits_rad: dict[str, tuple[float, float]] = Field(default_factory=dict)
    max_joint_speed_rad_s: float = Field(default=1.0, gt=0)
    max_joint_acceleration_rad_s2: float = Field(default=10.0, ge=1)
    max_tool_speed_m_s: float = Field(default=0.25, gt=0)

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str | None) -> str | None:
        if address is None:
            return None
        # The SDK takes anything else for the name of a serial port.
        try:
            return str(ipaddress.IPv4Address("127.0.0.1" if address.lower() == "localhost" else address))
        except ValueError:
            raise ValueError(f"{address[:50]!r} is not an IPv4 address. Write its four numbers, with dots") from None

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        for key, most, unit in [
            ("max_joint_speed_rad_s", 6.3, "radians a second, not degrees"),
            ("max_joint_acceleration_rad_s2", 20.0, "radians a second squared, not degrees"),
            ("max_tool_speed_m_s", 1.0, "metres a second, not millimetres"),
        ]:
            if getattr(self, key) > most:
                raise KeyedError((key,), f"{getattr(self, key):g} is over the limit of {most:g}. Write it in {unit}")
        if self.emulated and self.driver != "xarm":
            raise KeyedError(("emulated",), "only the xarm driver has an emulator. Remove this")
        if self.emulated and self.address and not ipaddress.IPv4Address(self.address).is_loopback:
            raise KeyedError(("address",), "an emulator listens on loopback. Remove this, or start it with 127")
        return self

    def box_address(self, ros_domain: int) -> str | None:
        """The SDK fixes the report ports, so each domain's emulator has a loopback address of its own."""
        return self.address or (f"127.0.1.{ros_domain + 1}" if self.emulated else None)
