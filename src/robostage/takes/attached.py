"""video/attached.json: movies from cameras that the rig didn't run, added after the take."""

from pathlib import Path

import pydantic

from robostage.stored import Stored, read_stored


class Piece(pydantic.BaseModel):
    sources: list[str]
    """The names of the files that it was cut from."""
    digest: str
    """Tells this recording from another of the same name."""
    covers_s: tuple[float, float] | None = None
    """Which part of the take, where its flashes told."""
    start_s: float | None = None
    """Of its first frame after the take's start, where a person said so."""


class Attached(Stored):
    cameras: dict[str, dict[str, Piece]] = pydantic.Field(default_factory=dict)
    """Each camera's movies, by their names in the take."""


def attached_path(take: Path) -> Path:
    return take / "video" / "attached.json"


def read_attached(take: Path) -> Attached:
    return read_stored(path, Attached) if (path := attached_path(take)).exists() else Attached()
