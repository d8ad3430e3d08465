"""A take's calibrations: the one that it was recorded with, any that were applied later, and what a check found."""

import shutil
from pathlib import Path
from typing import Literal

import pydantic

from robostage import files
from robostage.errors import RefusedError
from robostage.rig.calibration import Calibrated, Calibration, Reference
from robostage.stored import Finding, Stored, read_stored

_MOST = 1000
_FAR_DEG, _FAR_MM, _FAR_ZOOM = 1.0, 15.0, 0.03
State = Literal["steady", "bumped", "zoomed", "swapped", "resized", "unrecognised", "unchecked"]


class CameraDrift(pydantic.BaseModel):
    state: State
    message: str = ""
    turn_deg: float | None = None
    slide_mm: float | None = None
    zoom: float | None = None
    midway: bool = False
    """Whether it changed during the take, so that no one pose holds throughout."""
    corrected: Calibrated | None = None
    """As it was at the end of the take."""
    reference: Reference | None = None

    @property
    def has_no_pose(self) -> bool:
        """That holds for the whole take, if it has changed."""
        return self.midway or not self.corrected

    @property
    def is_displaced(self) -> bool:
        """By more than a policy that goes by the old calibration is known to bear."""
        is_far = (
            (self.turn_deg or 0) > _FAR_DEG or (self.slide_mm or 0) > _FAR_MM or abs((self.zoom or 1) - 1) > _FAR_ZOOM
        )
        return self.state in ("swapped", "unrecognised") or (is_far and self.corrected is not None)


class Drift(Stored):
    """derived/drift.json"""

    calibration: str
    """The name of the file that it was checked against."""
    cameras: dict[str, CameraDrift]

    @property
    def changed(self) -> dict[str, CameraDrift]:
        return {name: each for name, each in self.cameras.items() if each.state not in ("steady", "unchecked")}

    def findings(self) -> list[Finding]:
        return [
            Finding(kind=f"camera_{each.state}", message=f"{name} {each.message}", camera=name)
            for name, each in self.changed.items()
        ]

    def applied_to(self, calibration: Calibration) -> Calibration:
        """A camera at another resolution is left out."""
        cameras, references, unplaced = (
            dict(calibration.cameras),
            dict(calibration.references),
            dict(calibration.unplaced),
        )
        for name, each in self.changed.items():
            if each.corrected and each.reference:
                cameras[name], references[name] = each.corrected, each.reference
            elif each.state == "resized":
                del cameras[name], references[name]
                unplaced[name] = f"it {each.message}"
        return calibration.model_copy(update={"cameras": cameras, "references": references, "unplaced": unplaced})


def newest_file(take: Path) -> Path | None:
    return max((take / "calibration").glob("[0-9][0-9][0-9].json"), default=None)


def add(take: Path, calibration: Calibration, as_recorded: bool = False) -> None:
    """The takes of a folder share one copy on the disk, where it has hard links."""
    newest = newest_file(take)
    if (number := 0 if as_recorded else 1 + int(newest.stem if newest else 0)) >= _MOST:
        raise RefusedError(f"{take} has {_MOST} calibrations, which is the limit")
    shared, own = take.parent / ".calibrations" / f"{calibration.id}.json", take / "calibration" / f"{number:03}.json"
    for folder in shared.parent, own.parent:
        folder.mkdir(exist_ok=True)
    if not shared.exists():
        calibration.save(shared)
        shared.chmod(0o444)  # or editing one take's would change them all
    try:
        own.hardlink_to(shared)
    except OSError:
        shutil.copyfile(shared, files.partial_path(own))
        files.commit(own)


def drift_path(take: Path) -> Path:
    return take / "derived" / "drift.json"


def read_drift(take: Path) -> Drift | None:
    """None unless the take has been checked against its newest calibration."""
    try:
        drift, newest = read_stored(drift_path(take), Drift), newest_file(take)
    except (OSError, RefusedError):
        return None  # a damaged one is made again
    return drift if newest and drift.calibration == newest.name else None
