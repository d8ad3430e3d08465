"""The JSON files of takes and calibrations, each with a format version."""

import json
from pathlib import Path
from typing import Literal

import pydantic

from robostage.errors import RefusedError

FORMAT_VERSION = 1


class Stored(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")
    format_version: int = FORMAT_VERSION


class Finding(pydantic.BaseModel):
    """Something about a take that whoever uses it should know."""

    kind: str
    message: str
    at_s: float | None = None
    """After the start of the take."""
    until_s: float | None = None
    """With this, it marks the rows from `at_s` on."""
    camera: str | None = None
    severity: Literal["note", "flawed", "unusable"] = "flawed"


def read_stored[StoredT: Stored](path: Path, model: type[StoredT]) -> StoredT:
    return parse_stored(path.read_bytes(), model, path)


def parse_stored[StoredT: Stored](text: str | bytes, model: type[StoredT], path: Path) -> StoredT:
    try:
        values = json.loads(text)
        if (version := Stored.model_validate(values).format_version) > FORMAT_VERSION:
            raise RefusedError(f"{path} has format version {version}, which needs a newer RoboStage")
        return model.model_validate(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise RefusedError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"{path} is damaged: {error}") from error
