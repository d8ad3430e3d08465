"""What the drivers of live cameras have in common."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from robostage.errors import RefusedError
from robostage.geometry.arrays import DepthMm, Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.rig.cameras import Camera

_RATE_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Imager(Lens):
    colour_from_lens: Floats | None = None
    """Of an infrared one."""


class Frame(NamedTuple):
    device_s: float
    """On the camera's own clock."""
    arrived_s: float
    """Monotonic."""
    number: int | None
    rgb: Pixels
    depth_mm: DepthMm | None = None
    infrared: tuple[Pixels, ...] = ()


class LiveCamera(Protocol):
    lenses: list[Imager]
    """Colour, and then any infrared pair."""

    def read(self, timeout_s: float) -> Frame | None: ...

    def close(self, stalled: bool) -> None: ...


def check_mode(camera: Camera, size_px: tuple[int, int], rate_hz: float) -> None:
    if size_px != camera.size_px or abs(rate_hz / camera.rate_hz - 1) > _RATE_TOLERANCE:
        raise RefusedError(
            f"{camera.name} gives {size_px[0]}x{size_px[1]} at {rate_hz:.4g} Hz, and the rig says "
            f"{camera.size_px[0]}x{camera.size_px[1]} at {camera.rate_hz:g}. Change its size_px or rate_hz"
        )
