"""What can be chosen about a reconstruction. It needs no torch."""

import math
from dataclasses import dataclass
from typing import Literal

from robostage.dataset.exports.options import Options
from robostage.errors import RefusedError, out_of_range

_RANGES = {
    "iterations": (1, 10**6),
    "frame_iterations": (0, 10**4),
    "gaussians": (2000, 10**7),
    "degree": (0, 3),
    "held_out": (0, 10**4),
}


@dataclass(frozen=True)
class Settings:
    """What is reconstructed, and how finely."""

    mode: Literal["streaming", "per-frame"] = "streaming"
    """Streaming starts each frame from the last. Per-frame fits each afresh, as the Robo360 paper does."""
    from_s: float = 0.0
    """Leave out what comes before this, in seconds after the opening flash."""
    to_s: float = math.inf
    """Leave out what comes from this on. With the same value as --from-s, it gives that one instant."""
    fps: int = 30
    """Frames a second."""
    camera: tuple[str, ...] = ()
    """These cameras of a take, by name or by a pattern such as 'dslr*'."""
    width: int = 960
    """Shrink wider pictures to this."""
    held_out: int | None = None
    """How many views are used only for the score. Without it, 5 in 86."""
    iterations: int | None = None
    """Of each fit afresh. Without it 2,000 for streaming, and the paper's 10,000 for per-frame."""
    frame_iterations: int = 100
    """Of streaming, on close-ups of what is loose in each frame."""
    gaussians: int | None = None
    """At most, after a fit afresh. Without it, two for every five pixels of a view, and at least 20,000."""
    degree: int | None = None
    """Of the spherical harmonics. Without it 1 for streaming, and 3 for per-frame."""

    def __post_init__(self) -> None:
        if why := out_of_range(vars(self), _RANGES):
            raise RefusedError(why)
        self.options()

    def options(self) -> Options:
        return Options(self.camera, self.from_s, self.to_s, fps=self.fps, width=self.width, held_out=0)

    @property
    def streams(self) -> bool:
        return self.mode == "streaming"
