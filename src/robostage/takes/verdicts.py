"""derived/verdict.json: how good a take is, and why."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

import pydantic

from robostage.errors import RefusedError
from robostage.stored import Finding, Stored, read_stored

Grade = Literal["good", "flawed", "unusable"]
GRADES: tuple[Grade, ...] = get_args(Grade)


class Verdict(Stored):
    complete: bool
    """Whether the movies, the sync and the drift check are in it."""
    inputs: str = ""
    """A digest of the files that it was made from."""
    findings: list[Finding] = pydantic.Field(default_factory=list)
    span_s: tuple[float, float] = (0.0, 0.0)
    """What lies between the flashes, after the take's start."""
    dropped_cameras: dict[str, str] = pydantic.Field(default_factory=dict)
    """Those that are of no use, and why."""


def grade_of(findings: Iterable[Finding]) -> Grade:
    severities = {finding.severity for finding in findings}
    return "unusable" if "unusable" in severities else "flawed" if "flawed" in severities else "good"


def verdict_path(take: Path) -> Path:
    return take / "derived" / "verdict.json"


def read_verdict(take: Path) -> Verdict | None:
    """None if there is none, or it can't be read. It can always be made again."""
    try:
        return read_stored(verdict_path(take), Verdict)
    except (OSError, RefusedError):
        return None
