"""One take: a folder with take.json, labels.json, bag/, video/ and derived/."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic

from robostage import files
from robostage.errors import RefusedError

FORMAT_VERSION = 1
MAX_TEXT = 2000
TEXTS = {
    "task": "What the operator is asked to do",
    "operator": "Who is demonstrating",
    "label": "How the take went, such as success or failure",
}
Text = Annotated[str, pydantic.Field(max_length=MAX_TEXT)]


class _Stored(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")
    format_version: int = FORMAT_VERSION


_StoredT = TypeVar("_StoredT", bound=_Stored)


class Finding(pydantic.BaseModel):
    """Something about a take that whoever uses it should know."""

    kind: str
    message: str
    at_s: float | None = None
    """After the start of the take."""


class ClockStep(pydantic.BaseModel):
    """From `at_s` on, the stamps in message headers are `step_s` later than they would have been."""

    at_s: float
    step_s: float


class Record(_Stored):
    """take.json: what was known when the take was recorded."""

    id: str
    status: Literal["recording", "complete", "recovered"] = "recording"
    start_ns: int
    duration_s: float = 0.0
    task: Text = ""
    operator: Text = ""
    label: Text = ""
    findings: list[Finding] = []
    clock_steps: list[ClockStep] = []
    joint_names: list[str]
    live_cameras: list[str]
    dslrs: list[str]
    rig: dict[str, Any]
    calibration: dict[str, Any]


class Labels(_Stored):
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
        return _read(self.record_path, Record)

    def save(self, record: Record) -> None:
        files.write_whole(self.record_path, record.model_dump_json(indent=1))

    def labels(self) -> Labels:
        path = self.path / "labels.json"
        return _read(path, Labels) if path.exists() else Labels()

    def relabel(self, **changes: str | bool) -> None:
        if any(isinstance(value, str) and len(value) > MAX_TEXT for value in changes.values()):
            raise RefusedError(f"a label has at most {MAX_TEXT} characters")
        labels = self.labels().model_copy(update=changes)
        files.write_whole(self.path / "labels.json", labels.model_dump_json(indent=1))

    def movies(self, camera: str) -> list[Path]:
        return sorted((self.path / "video" / camera).glob("[0-9][0-9][0-9].*"))

    def summary(self) -> dict[str, Any]:
        """A row of `robostage takes`."""
        record, labels = self.record(), self.labels()
        findings = list(record.findings)
        missing = [camera for camera in record.dslrs if not self.movies(camera)]
        if missing and record.status != "recording":
            message = f"{len(missing)} of {len(record.dslrs)} DSLR movies have not arrived"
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
            "live_cameras": len(record.live_cameras),
            "movies": len(record.dslrs) - len(missing),
        }


def _read(path: Path, model: type[_StoredT]) -> _StoredT:
    try:
        values = json.loads(path.read_bytes())
        if (version := _Stored.model_validate(values).format_version) > FORMAT_VERSION:
            raise RefusedError(f"{path} has format version {version}, which needs a newer RoboStage")
        return model.model_validate(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise RefusedError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except ValueError as error:
        raise RefusedError(f"{path} is damaged: {error}") from error
