"""The floodlight of a rig file."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from robostage.rig import pulses
from robostage.rig.fields import AnyCase, Section
from robostage.rig.typed_yaml import KeyedError

_KEYS_BY_DRIVER = {"twin": [], "gpio": ["pin", "active_low"], "serial": ["port"], "host": ["host"]}


class Light(Section):
    driver: Annotated[Literal["twin", "gpio", "serial", "host"], AnyCase]
    pin: int | None = Field(default=None, ge=0, le=53)
    """In Broadcom's numbering."""
    active_low: bool = False
    port: str | None = None
    host: str | None = None
    pulse_s: float | None = Field(default=None, ge=0.2, le=pulses.MAX_PULSE_S)
    pattern_s: tuple[float, ...] | None = None
    """Either is played once, at the start, in place of the take's own two trains."""

    @field_validator("pattern_s")
    @classmethod
    def _check_pattern(cls, pattern_s: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if pattern_s is not None:
            pulses.check_pattern(pattern_s)
        return pattern_s

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for driver, keys in _KEYS_BY_DRIVER.items():
            for key in keys:
                if driver != self.driver and getattr(self, key) is not Light.model_fields[key].default:
                    raise KeyedError((key,), f"this is for the `{driver}` driver. Remove it, or change the driver")
        return self

    @property
    def fixed_pattern_s(self) -> tuple[float, ...] | None:
        return self.pattern_s or (None if self.pulse_s is None else (self.pulse_s,))

    @property
    def unset_key(self) -> str | None:
        """The key that would say where the relay is, if it is blank."""
        return next((key for key in _KEYS_BY_DRIVER[self.driver] if getattr(self, key) is None), None)

    @property
    def relay(self) -> str:
        """As `devices.relays` names it."""
        if self.driver == "gpio":
            return f"gpio{'-low' * self.active_low}:{self.pin}"
        return f"{self.driver}:{self.port or ''}"
