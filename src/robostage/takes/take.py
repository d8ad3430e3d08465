"""One take: a folder with take.json, labels.json, bag/, video/ and derived/."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from robostage import files
from robostage.errors import RefusedError
from robostage.rig.calibration import Calibration, read_calibration
from robostage.stored import Finding, Stored, read_stored
from robostage.takes import calibrations
from robostage.takes.attached import read_attached
from robostage.takes.ledger import Ledger, ledger_path, pending_path
from robostage.takes.verdicts import grade_of, read_verdict

MAX_TEXT = 2000
TEXTS = {
    "task": "What the operator is asked to do",
    "operator": "Who is demonstrating",
    "label": "How the take went, such as success or failure",
    "object": "What is handled",
    "material": "What that is made of",
}
_MOVIE_NAME = re.compile(r"[0-9]{3}\..*")
Text = Annotated[str, pydantic.Field(max_length=MAX_TEXT)]


class ClockStep(pydantic.BaseModel):
    """From `at_s` on, the stamps in message headers are `step_s` later than they would have been."""

    at_s: float
    step_s: float


class Record(Stored):
    """take.json: what was known when the take was recorded."""

    id: str
    status: Literal["recording", "complete", "recovered"] = "recording"
    start_ns: int
    duration_s: float = 0.0
    task: Text = ""
    operator: Text = ""
    label: Text = ""
    object: Text = ""
    material: Text = ""
    imported: str = ""
    """For a take that another tool recorded, a digest of its bag."""
    findings: list[Finding] = pydantic.Field(default_factory=list)
    clock_steps: list[ClockStep] = pydantic.Field(default_factory=list)
    joint_names: list[str]
    live_cameras: list[str]
    dslrs: list[str]
    missing_cameras: list[str] = pydantic.Field(default_factory=list)
    rig: dict[str, Any]
    calibration: dict[str, Any]


class Labels(Stored):
    """labels.json: what was said about the take afterwards. It overrides take.json."""

    label: Text | None = None
    task: Text | None = None
    operator: Text | None = None
    object: Text | None = None
    material: Text | None = None
    discarded: bool = False


class Take:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.bag = path / "bag"
        self.record_path = path / "take.json"
        self.lock_path = path / ".lock"
        self.spare_path = path / ".spare"
        """Room for the last take.json, so that a take can be closed on a full disk."""

    def record(self) -> Record:
        if not self.record_path.is_file():
            raise RefusedError(f"{self.path} is not a take: it has no take.json")
        return read_stored(self.record_path, Record)

    def save(self, record: Record) -> None:
        files.write_whole(self.record_path, record.model_dump_json(indent=1))

    def has_a_recorder(self) -> bool:
        return files.is_locked(self.lock_path)

    def labels(self) -> Labels:
        path = self.path / "labels.json"
        return read_stored(path, Labels) if path.exists() else Labels()

    def relabel(self, **changes: str | bool) -> None:
        if any(isinstance(value, str) and len(value) > MAX_TEXT for value in changes.values()):
            raise RefusedError(f"a label has at most {MAX_TEXT} characters")
        labels = self.labels().model_copy(update=changes)
        files.write_whole(self.path / "labels.json", labels.model_dump_json(indent=1))

    def movies(self, camera: str) -> list[Path]:
        return [self.path / "video" / camera / name for name in self._movie_names(camera)]

    def _movie_names(self, camera: str) -> list[str]:
        try:
            return sorted(filter(_MOVIE_NAME.fullmatch, os.listdir(f"{self.path}/video/{camera}")))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def movie_cameras(self, record: Record) -> list[str]:
        """The rig's DSLRs, and any whose movies were attached later."""
        return list(dict.fromkeys([*record.dslrs, *read_attached(self.path).cameras]))

    def camera_path(self, camera: str) -> Path:
        """Only a camera that was carried about has one: rows of a time and the 16 values of world_from_camera."""
        return self.path / "camera_paths" / f"{camera}.npy"

    def ledger(self) -> Ledger | None:
        """Only a take with Canons has one."""
        return read_stored(path, Ledger) if (path := ledger_path(self.path)).exists() else None

    def calibration(self) -> Calibration:
        """The newest, with each camera that a check found moved placed again."""
        if (path := calibrations.newest_file(self.path)) is None:
            return Calibration.model_validate(self.record().calibration)
        drift = calibrations.read_drift(self.path)
        return drift.applied_to(read_calibration(path)) if drift else read_calibration(path)

    def lacks_twin_movies(self) -> bool:
        return any(not card.with_suffix(".developed").exists() for card in self.path.glob("twin/[0-9][0-9][0-9].json"))

    def _may_get_movies(self) -> bool:
        return pending_path(self.path).exists() or self.lacks_twin_movies()

    def summary(self) -> dict[str, Any]:
        """A row of `robostage takes`."""
        record, labels, ledger, verdict = self.record(), self.labels(), self.ledger(), read_verdict(self.path)
        findings = [*record.findings, *(ledger.findings() if ledger else [])]
        findings += drift.findings() if (drift := calibrations.read_drift(self.path)) else []
        findings = [*(verdict.findings if verdict else []), *findings]
        missing = {*record.missing_cameras, *(ledger.missing if ledger else [])}
        arrived = [c for c in record.dslrs if self._movie_names(c) and (ledger is None or ledger.cameras[c].arrived)]
        missing -= set(arrived)
        if unsaid := [name for name in sorted(missing) if all(each.kind != "camera_missing" for each in findings)]:
            findings.append(Finding(kind="camera_missing", message=f"{', '.join(unsaid)}: it never joined the take"))
        if (awaited := set(record.dslrs) - missing - set(arrived)) and record.status != "recording":
            message = f"{len(awaited)} of {len(record.dslrs)} DSLR movies have not arrived"
            findings.append(
                Finding(kind="movies_missing", message=message, severity="note" if self._may_get_movies() else "flawed")
            )
        return {
            "id": record.id,
            "path": str(self.path),
            "status": "discarded" if labels.discarded else record.status,
            "imported": record.imported,
            "start_ns": record.start_ns,
            "duration_s": record.duration_s,
            "verdict": verdict and grade_of(findings),
            "verdict_complete": bool(verdict and verdict.complete and not (awaited and self._may_get_movies())),
            "findings": [finding.model_dump() for finding in findings],
            **{key: getattr(record, key) if (text := getattr(labels, key)) is None else text for key in TEXTS},
            "live_cameras": len(set(record.live_cameras) - missing),
            "movies": len(arrived) + len(read_attached(self.path).cameras),
            "missing_cameras": sorted(missing),
        }
