"""What a host and the main PC say to each other.

The PC sends a whole wish, never a step, and the host works toward it. So either can die at any time and carry on.
"""

from pathlib import Path
from typing import Literal

from pydantic import Field

from robostage.errors import RefusedError
from robostage.takes.rolls import Frozen, Key, Roll, Serial

API = "/v1"
FRESH_S = 5.0
"""A wish starts no camera later than this after the status that it answers, so a delayed one films no later take."""
MAX_WAIT_S = 5.0
_LEAST_TOKEN = 16


class Wish(Frozen):
    owner: str = ""
    boot: str = ""
    seen_s: float = 0.0
    """`boot` and `now_s` of the latest status that the PC has."""
    settings: dict[Serial, dict[str, str]] = Field(default_factory=dict)
    key: Key | None = None
    """The open take. Any other roll is stopped."""
    arm: tuple[Serial, ...] = ()
    go: tuple[Serial, ...] = ()
    adopt: tuple[Roll, ...] = ()
    release: tuple[Roll, ...] = ()
    """Rolls whose movies are safe in their takes."""


class CameraStatus(Frozen):
    port: str
    serial: str = ""
    """Of the last camera on this port, even if it has gone."""
    state: Literal["connecting", "absent", "preparing", "ready", "armed", "rolling", "finishing"] = "connecting"
    problem: str = ""
    """Why it can't film."""
    offload_problem: str = ""
    warning: str = ""
    card_free_bytes: int = 0
    battery: str = "unknown"
    settings: dict[str, str] = Field(default_factory=dict)
    """As read back."""
    choices: dict[str, list[str]] = Field(default_factory=dict)

    @property
    def present(self) -> bool:
        return self.state not in ("connecting", "absent")


class HostStatus(Frozen):
    boot: str
    version: int
    now_s: float
    cameras: tuple[CameraStatus, ...]
    rolls: tuple[Roll, ...]
    """Those that changed after the version that was asked for."""
    spool_free_bytes: int
    light_problem: str
    """Blank only if the host has a floodlight that works."""


class Pattern(Frozen):
    pattern_s: tuple[float, ...] = Field(max_length=200)
    boot: str
    seen_s: float


class Edges(Frozen):
    edges: tuple[tuple[float, bool], ...]
    """Seconds after the request arrived, and whether to on."""


def read_token(path: Path) -> str:
    fix = "Make one with: python3 -c 'import secrets; print(secrets.token_hex())'"
    try:
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise RefusedError(f"can't read the camera hosts' token in {path}: {error.strerror}. {fix} > {path}") from error
    if not (_LEAST_TOKEN <= len(token) <= 200 and token.isascii() and token.isprintable()):
        raise RefusedError(f"{path} must hold one line of {_LEAST_TOKEN} to 200 ASCII characters. {fix} > {path}")
    return token
