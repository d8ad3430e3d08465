"""One take: a folder with take.json, labels.json, bag/, video/ and derived/."""

import fcntl
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from robostage import files
from robostage.errors import RefusedError
from robostage.rig.calibration import Calibration, read_calibration
from robostage.stored import Finding, Stored, read_stored
from robostage.takes import calibrations
from robostage.takes.ledger import Ledger, ledger_path

MAX_TEXT = 2000
TEXTS = {
    "task": "What the operator is asked to do",
    "operator": "Who is demonstrating",
    "label": "How the take went, such as success or failure",
}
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
        try:
            with self.lock_path.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def labels(self) -> Labels:
        path = self.path / "labels.json"
        return read_stored(path, Labels) if path.exists() else Labels()

    def relabel(self, **changes: str | bool) -> None:
        if any(isinstance(value, str) and len(value) > MAX_TEXT for value in changes.values()):
            raise RefusedError(f"a label has at most {MAX_TEXT} characters")
        labels = self.labels().model_copy(update=changes)
        files.write_whole(self.path / "labels.json", labels.model_dump_json(indent=1))

    def movies(self, camera: str) -> list[Path]:
        return sorted((self.path / "video" / camera).glob("[0-9][0-9][0-9].*"))

    def ledger(self) -> Ledger | None:
        """Only a take with Canons has one."""
        return read_stored(path, Ledger) if (path := ledger_path(self.path)).exists() else None

    def calibration(self) -> Calibration:
        """The newest, with each camera that a check found moved placed again."""
        if (path := calibrations.newest_file(self.path)) is None:
            return Calibration.model_validate(self.record().calibration)
        drift = calibrations.read_drift(self.path)
        return drift.applied_to(read_calibration(path)) if drift else read_calibration(path)

    def summary(self) -> dict[str, Any]:
        """A row of `robostage takes`."""
        record, labels = self.record(), self.labels()
        ledger = self.ledger()
        findings = [*record.findings, *(ledger.findings() if ledger else [])]
        findings += drift.findings() if (drift := calibrations.read_drift(self.path)) else []
        missing = {*record.missing_cameras, *(ledger.missing if ledger else [])}
        arrived = [c for c in record.dslrs if self.movies(c) and (ledger is None or ledger.cameras[c].arrived)]
        missing -= set(arrived)
        if (awaited := set(record.dslrs) - missing - set(arrived)) and record.status != "recording":
            message = f"{len(awaited)} of {len(record.dslrs)} DSLR movies have not arrived"
            findings.append(Finding(kind="movies_missing", message=message))
        return {
            "id": record.id,
            "path": str(self.path),
            "status": "discarded" if labels.discarded else record.status,
            "duration_s": record.duration_s,
            "verdict": None,
            "findings": [finding.model_dump() for finding in findings],
            "task": record.task,
            "operator": record.operator,
            "label": record.label if labels.label is None else labels.label,
            "live_cameras": len(set(record.live_cameras) - missing),
            "movies": len(arrived),
            "missing_cameras": sorted(missing),
        }
