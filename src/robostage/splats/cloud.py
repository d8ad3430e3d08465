"""Gaussians, with the values that a splat PLY keeps, and how each moves."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robostage.splats.view import View

FLAT_HARMONIC = 0.28209479177387814
STAGE, STILL, LOOSE, FIRST_LINK = -1, 0, 1, 2
"""What carries a Gaussian: the table, the floor or the frame; nothing for now; its own velocity; or an arm's link."""


class Cloud(NamedTuple):
    """Each is a float32 array or tensor, with a row for each Gaussian."""

    means_m: Any
    wxyz: Any
    """Of any length."""
    log_scales: Any
    logits: Any
    """Of opacity."""
    colours: Any
    """The first harmonic of red, green and blue."""
    sheens: Any
    """The other 0, 3, 8 or 15, by colour and harmonic."""
    velocities_m_s: Any
    carriers: Any

    @property
    def size(self) -> int:
        return len(self.logits)

    @property
    def opacities(self) -> Any:
        return 0.5 + 0.5 * np.tanh(self.logits / 2)

    @property
    def rgb(self) -> Any:
        """From 0 to 1, as it looks on average."""
        return (0.5 + FLAT_HARMONIC * self.colours).clip(0, 1)

    def each(self, change: Callable[[Any], Any]) -> "Cloud":
        return Cloud(*map(change, self))

    def only(self, chosen: Any) -> "Cloud":
        return self.each(lambda part: part[chosen])

    def seen_by(self, view: View) -> "Cloud":
        is_timed = view.offset_s or view.readout_s
        return self._replace(means_m=view.as_seen(self.means_m, self.velocities_m_s)) if is_timed else self


def joined(clouds: Sequence[Cloud], join: Callable[[Any], Any] = np.concatenate) -> Cloud:
    return Cloud(*map(join, zip(*clouds, strict=True)))


def sheen_count(degree: int) -> int:
    return (degree + 1) ** 2 - 1


def specks(
    points_m: ArrayLike, rgb: ArrayLike, scales_m: ArrayLike, opacity: float, sheens: int, carriers: ArrayLike = STILL
) -> Cloud:
    """Round, or with three scales each, square to the world."""
    count = len(means_m := np.reshape(points_m, (-1, 3)))
    scales_m = np.asarray(scales_m)
    parts: list[tuple[Any, tuple[int, ...]]] = [
        (means_m, (3,)),
        ((1, 0, 0, 0), (4,)),
        (np.log(scales_m if scales_m.ndim == 2 else scales_m[..., None]), (3,)),
        (np.log(opacity / (1 - opacity)), ()),
        ((np.asarray(rgb) - 0.5) / FLAT_HARMONIC, (3,)),
        (0, (3, sheens)),
        (0, (3,)),
        (carriers, ()),
    ]
    return Cloud(*(np.array(np.broadcast_to(value, (count, *shape)), np.float32, order="C") for value, shape in parts))
