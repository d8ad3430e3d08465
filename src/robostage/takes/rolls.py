"""A roll is one Canon's part in one take. Its host and the take each keep a copy of this record."""

from pathlib import Path
from typing import Annotated

import xxhash
from pydantic import BaseModel, ConfigDict, Field

KEY, SERIAL = r"[0-9a-f]{32}", r"[0-9]{6,20}"
Key = Annotated[str, Field(pattern=f"^{KEY}$")]
"""Drawn at random for each take, so that no date or count is needed to tell two apart."""
Serial = Annotated[str, Field(pattern=f"^{SERIAL}$")]
RollId = tuple[str, str]
BLOCK_BYTES = 1 << 20
Hasher = xxhash.xxh3_128


def hash_file(path: Path) -> xxhash.xxh3_128:
    hasher = Hasher()
    with path.open("rb", buffering=0) as file:
        while block := file.read(BLOCK_BYTES):
            hasher.update(block)
    return hasher


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Movie(Frozen):
    path: str = Field(pattern=r"\.(?i:mp4|mov)$")
    """On the card."""
    size: int = Field(ge=0)
    tail: str
    """The checksum of its last bytes. Names are reused and dates are wrong, so this says that it is the same movie."""
    checksum: str = ""
    """Of all that the camera sent. It is blank until the host has a whole copy."""

    @property
    def identity(self) -> tuple[str, int, str]:
        return self.path, self.size, self.tail


class Roll(Frozen):
    key: Key
    serial: Serial
    earlier: dict[str, int] = Field(default_factory=dict)
    """The size of each movie that was on the card before, by path. It is dropped once the roll is closed."""
    told: bool = False
    """To start. Whatever an untold camera films is someone else's."""
    started: bool = False
    closed: bool = False
    """Its movies are known, for good."""
    movies: tuple[Movie, ...] = ()
    problem: str = ""
    handovers: int = 0
    """Counts its moves between hosts, so that an earlier host's word on it is not taken."""
    gone: bool = False
    """The host has dropped it."""
    cleared: bool = False
    """The card no longer holds its movies."""

    @property
    def id(self) -> RollId:
        return self.key, self.serial

    def but(self, **changes: object) -> "Roll":
        return self.model_copy(update=changes)
