"""video/movies.json: which Canon filmed what for a take, and the checksum of each movie that has arrived."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

import pydantic

from robostage.stored import Finding, Stored
from robostage.takes.rolls import Key, Roll

_MOST_NAMED = 8


class Filed(pydantic.BaseModel):
    size: int
    xxh3_128: str
    problem: str = ""
    """Such as a wrong frame rate."""
    plays: bool = True
    """If not, the camera may have misreported its size, so it is left on the card."""


class Entry(pydantic.BaseModel):
    """One camera's part."""

    serial: str
    missing: str = ""
    """Why it didn't film."""
    hosts: list[str] = pydantic.Field(default_factory=list)
    """Each host that has had its roll. The last has it now."""
    roll: Roll | None = None
    files: dict[str, Filed] = pydantic.Field(default_factory=dict)
    cleared: bool = False
    """Its card no longer holds these movies."""

    @property
    def names(self) -> list[str]:
        """What its movies are called in the take."""
        movies = self.roll.movies if self.roll else ()
        return [f"{index:03}{PurePosixPath(movie.path).suffix.lower()}" for index, movie in enumerate(movies)]

    @property
    def arrived(self) -> bool:
        """Whether the take has all that it will get from this camera."""
        return self.roll is None or (self.roll.closed and len(self.files) == len(self.roll.movies))


class Ledger(Stored):
    key: Key
    cameras: dict[str, Entry]

    @property
    def missing(self) -> dict[str, str]:
        return {
            name: entry.missing or (entry.roll and entry.roll.problem) or "it never started"
            for name, entry in self.cameras.items()
            if not (entry.roll and entry.roll.movies) and (entry.missing or (entry.roll and entry.roll.closed))
        }

    @property
    def taken_elsewhere(self) -> list[str]:
        """The cameras whose cards were cleared for a copy of this take."""
        return [name for name, entry in self.cameras.items() if entry.cleared and not entry.arrived]

    def findings(self) -> list[Finding]:
        missing = self.missing
        stopped = {n: e.roll.problem for n, e in self.cameras.items() if e.roll and e.roll.problem and n not in missing}
        wrong = {n: file.problem for n, e in self.cameras.items() for file in e.files.values() if file.problem}
        kinds = {"camera_missing": missing, "movie_interrupted": stopped, "movie_format": wrong}
        kinds["movie_elsewhere"] = dict.fromkeys(self.taken_elsewhere, "its movie went to another copy of this take")
        return [Finding(kind=kind, message=by_reason(reasons)) for kind, reasons in kinds.items() if reasons]


def by_reason(reasons: dict[str, str]) -> str:
    """One line for many cameras."""
    groups = defaultdict(list)
    for name, reason in reasons.items():
        groups[reason].append(name)
    return "; ".join(
        f"{', '.join(names[:_MOST_NAMED])}{f' and {len(names) - _MOST_NAMED} more' * (len(names) > _MOST_NAMED)}: {why}"
        for why, names in groups.items()
    )


def ledger_path(take: Path) -> Path:
    return take / "video" / "movies.json"


def pending_path(take: Path) -> Path:
    """It exists until the hosts and cards are done with the take, so a finished take costs no reading."""
    return take / "video" / ".pending"
