"""One picture's camera."""

from typing import Any, NamedTuple

import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens

NEAR_SIZES = 0.15
"""A usual `near_m`, as a share of the cameras' distance."""
Window = tuple[int, int, int, int]
"""Left, top, right and bottom. The last two are just outside it."""


class View(NamedTuple):
    lens: Lens
    """A pinhole."""
    world_from_camera: Floats
    offset_s: float = 0.0
    """From its frame's time to the exposure of its middle row."""
    readout_s: float = 0.0
    near_m: float = 0.1
    """Nothing nearer is drawn, since a Gaussian beside the lens would fill the picture."""

    @property
    def whole(self) -> Window:
        return 0, 0, *self.lens.size_px

    @property
    def camera_from_world(self) -> Floats:
        return poses.inverse(self.world_from_camera)

    @property
    def pixel_from_world(self) -> Floats:
        """3x4. Its last row gives depth."""
        return np.asarray(self.lens.matrix @ self.camera_from_world[:3])

    def depths_m(self, points_m: Any) -> Any:
        return (points_m - self.world_from_camera[:3, 3]) @ self.world_from_camera[:3, 2]

    def as_seen(self, means_m: Any, velocities_m_s: Any) -> Any:
        """Where moving points are when this camera exposes the rows that they fall on. Arrays or tensors."""
        height, (_, row, depth) = self.lens.size_px[1], self.pixel_from_world
        lines = np.array([(row - depth * (height - 1) / 2) / height, depth], np.float32).T
        seen = means_m @ (lines[:3] if isinstance(means_m, np.ndarray) else means_m.new_tensor(lines[:3]))
        down = (seen[:, :1] + float(lines[3, 0])) / (seen[:, 1:] + float(lines[3, 1])).clip(self.near_m, None)
        return means_m + velocities_m_s * (down.clip(-0.5, 0.5) * self.readout_s + self.offset_s)


def cropped(picture: Any, window: Window) -> Any:
    return picture[window[1] : window[3], window[0] : window[2]]
