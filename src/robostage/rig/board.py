"""A board file: the printed pattern, and where it is if that is known."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.fields import AnyCase, PointM, Section
from robostage.rig.typed_yaml import Document, KeyedError
from robostage.rig.urdf import WORLD, Shape

DICTIONARIES = {
    **{f"DICT_{bits}X{bits}_{count}": count for bits in range(4, 8) for count in (50, 100, 250, 1000)},
    "DICT_ARUCO_ORIGINAL": 1024,
    "DICT_ARUCO_MIP_36H12": 250,
    "DICT_APRILTAG_16H5": 30,
    "DICT_APRILTAG_25H9": 35,
    "DICT_APRILTAG_36H10": 2320,
    "DICT_APRILTAG_36H11": 587,
}
"""OpenCV's, with the number of markers in each."""
SHAPE_NAME = "calibration_board"
_LARGEST_SQUARE_M = 0.9
_SLACK_M = 0.01  # for a board that is not held quite where its file says
_Count = Annotated[int, Field(ge=1, le=40)]
_Degrees = Annotated[float, Field(ge=-360, le=360)]


def _dictionary(text: Any) -> str:
    name = "DICT_" + re.sub(r"^((CV2?[._:]+)?ARUCO[.:]+)?(DICT_)?", "", re.sub(r"[\s-]+", "_", str(text).upper()))
    if name not in DICTIONARIES:
        raise ValueError(f"{str(text)[:50]!r} is not one of OpenCV's: {', '.join(DICTIONARIES)}")
    return name


class Place(Section):
    """The board's x is to the right of its print, y is up, and z is out of its face, from its centre."""

    link: str = WORLD
    centre_m: PointM
    rpy_deg: tuple[_Degrees, _Degrees, _Degrees] = (0.0, 0.0, 0.0)

    @property
    def link_from_board(self) -> Floats:
        return poses.pose(self.centre_m, poses.rotation_from_rpy(*map(math.radians, self.rpy_deg)))


class Board(Section):
    type: Annotated[Literal["charuco", "aruco"], AnyCase]
    columns: _Count
    rows: _Count
    square_m: float = Field(ge=0.002)
    """Of an ArUco board, a marker and the gap after it."""
    marker_m: float = Field(ge=0.001)
    dictionary: Annotated[str, BeforeValidator(_dictionary)]
    first_id: int = Field(default=0, ge=0)
    margin_m: float = Field(default=0.01, ge=0, le=0.5)
    """From the pattern to the edge of what it is mounted on."""
    thickness_m: float = Field(default=0.005, gt=0, le=0.2)
    place: Place | None = None

    @model_validator(mode="after")
    def _check_pattern(self) -> Self:
        if self.square_m > _LARGEST_SQUARE_M:
            fix = f"Lengths are in metres: for {self.square_m:g} mm write {self.square_m / 1000:g}"
            raise KeyedError(("square_m",), f"{self.square_m:g} is over the limit of {_LARGEST_SQUARE_M:g} m. {fix}")
        if not 0.2 * self.square_m <= self.marker_m < self.square_m:
            raise KeyedError(("marker_m",), "a marker is smaller than square_m, and at least a fifth of it")
        if self.type == "charuco" and min(self.columns, self.rows) < 3:
            raise KeyedError(("columns",), "a ChArUco board has at least 3 squares each way")
        needed = self.first_id + self.columns * self.rows // (2 if self.type == "charuco" else 1)
        if needed > (count := DICTIONARIES[self.dictionary]):
            raise KeyedError(("dictionary",), f"it has {count} markers, and this board needs {needed}")
        return self

    @property
    def size_m(self) -> tuple[float, float]:
        """With its margin."""
        return self.columns * self.square_m + 2 * self.margin_m, self.rows * self.square_m + 2 * self.margin_m

    @property
    def shape(self) -> Shape:
        """What the safety filter keeps clear."""
        assert self.place is not None
        half_m = tuple(side_m / 2 + _SLACK_M for side_m in (*self.size_m, self.thickness_m))
        return Shape("box", half_m, self.place.link_from_board @ poses.pose((0, 0, -self.thickness_m / 2)), "")


def find_board(name_or_path: str | Path) -> Path:
    shipped = {path.stem: path for path in sorted((share_dir() / "params" / "boards").glob("*.yaml"))}
    path = shipped.get(str(name_or_path).lower(), Path(name_or_path).expanduser())
    if not path.exists():
        raise RefusedError(f"there is no board {str(name_or_path)!r}. Give a file, or one of: {', '.join(shipped)}")
    return path


def load_board(name_or_path: str | Path) -> Board:
    return Document(find_board(name_or_path)).validate(Board)
