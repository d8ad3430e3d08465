"""The camera hosts of a rig file, and what they are to do with their Canons."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from robostage.rig.fields import Section

HOST_PORT = 8471
TOKEN_FILE = "~/.config/robostage/token"
PAPER_SETTINGS = {"shutterspeed": "1/200", "aperture": "8", "iso": "3200", "whitebalance": "Fluorescent"}
_NOT_SETTINGS = {"movierecordtarget", "viewfinder", "output", "movie", "capture", "eosremoterelease", "opcode"}


def _setting_names(settings: dict[str, str]) -> dict[str, str]:
    if own := [name for name in settings if name.lower() in _NOT_SETTINGS]:
        raise ValueError(f"{own[0]} is how the host works the camera, and no setting. Remove it")
    return {name.lower(): value for name, value in settings.items()}


Settings = Annotated[dict[str, str], Field(max_length=32), AfterValidator(_setting_names)]
"""By libgphoto2's names and labels."""


class Host(Section):
    name: str
    address: str | None = None
    port: int = Field(default=HOST_PORT, ge=1, le=65535)

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: Any) -> Any:
        if address is not None and not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}", address, re.ASCII):
            raise ValueError(
                f"{address[:50]!r} is no host name or IPv4 address. Write that alone, and any port in `port`"
            )
        return address


class Canon(Section):
    token_file: str = TOKEN_FILE
    """Holds the secret that the hosts ask for. The rig is copied into each take, so it names only the file."""
    settings: Settings = Field(default_factory=dict)
    """Over the paper's."""
