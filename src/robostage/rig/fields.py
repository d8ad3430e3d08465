"""The kinds of value in a rig file, each with the range that catches a wrong unit."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

MAX_DISTANCE_M = 10.0


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _metres(value: float) -> float:
    if abs(value) > MAX_DISTANCE_M:
        raise ValueError(
            f"{value:g} is over the limit of {MAX_DISTANCE_M:g} m. "
            f"Lengths are in metres: for {value:g} mm write {value / 1000:g}"
        )
    return value


def _degrees(value: float) -> float:
    if not 5 <= value <= 150:
        raise ValueError(f"{value:g} is no field of view. Write it in degrees, from 5 to 150")
    return value


def _ros_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9]){0,39}", name):
        raise ValueError(
            f"{name[:50]!r} is not a legal ROS name. Start with a letter, and use up to 40 letters and digits, "
            "with single underscores between them"
        )
    return name


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)
Metres = Annotated[float, AfterValidator(_metres)]
PointM = tuple[Metres, Metres, Metres]
FovDeg = Annotated[float, AfterValidator(_degrees)]
RosName = Annotated[str, AfterValidator(_ros_name)]
_Side = Annotated[int, Field(ge=16, le=4096, multiple_of=2)]  # H.264 needs even sides
SizePx = tuple[_Side, _Side]
