"""What is reconstructed: posed pinhole pictures, frame by frame, of which some are held out."""

import abc
from collections.abc import Sequence

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.jobs import threads
from robostage.splats.arm import Arm
from robostage.splats.view import View

LEAST_VIEWS = 6


class Footage(abc.ABC):
    trained: list[str]
    held_out: list[str]
    times_s: Floats
    centre_m: Floats
    size_m: float
    """How far the cameras usually are from the centre. Other lengths are shares of it."""
    up: Floats
    calibration: str
    """Changes with the poses and lenses."""
    has_rig: bool
    """Whether each picture had a camera of its own, which stood there throughout."""
    arm: Arm | None = None

    @abc.abstractmethod
    def view(self, name: str, row: int) -> View: ...

    @abc.abstractmethod
    def picture(self, name: str, row: int) -> Pixels: ...

    @abc.abstractmethod
    def points_m(self, row: int) -> Floats:
        """That are known to lie on things."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def pictures(self, names: Sequence[str], row: int) -> list[Pixels]:
        return threads.each(lambda name: self.picture(name, row), names)


def held_out_count(views: int, asked: int | None) -> int:
    """Unless asked, as the Robo360 paper's 5 of 86."""
    most = min(views - LEAST_VIEWS, views // 2)
    if (asked or 0) > most:
        raise RefusedError(f"of {views} views, at most {most} can be held out")
    return min(round(views * 5 / 86), most) if asked is None else asked
