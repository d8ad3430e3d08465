"""The fit of one frame that starts from the last."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import KDTree

from robostage.splats.cloud import FIRST_LINK, LOOSE, Cloud
from robostage.splats.fitting import Fit, Knob, Recipe
from robostage.splats.tracking import kinship

_HANDLES_APART, _HANDLES_EACH = 2.5, 3
_RATES, _LAST_SHARE = Cloud(5e-4, 0.03, 0.05, 0.2, 0.04, 0, 0, 0), 0.1
# Adam starts afresh at each frame, and would otherwise take full steps on noise.
_DEADBANDS = Cloud(30.0, *[0.1] * 7)
_SHIFT_RATE, _SHIFT_DEADBAND, _KICK_RATE, _KICK_DEADBAND = 1.5e-3, 300.0, 0.02, 10.0
_ARM_SHARES = 0.01, 0.01, 0.01, 0.01, 0.2
"""Of each gradient. The arm's shape is known by now, but its shading changes as it turns."""
_FADING = 0.005


class Refit(Fit):
    """Loose Gaussians also move with their kin, by a few shared handles, and fade unless they are of use."""

    def __init__(
        self, cloud: Cloud, iterations: int, size_m: float, device: str, backdrop: Sequence[Cloud], step_s: float
    ) -> None:
        loose, self._step_s = np.flatnonzero(cloud.carriers == LOOSE), step_s
        kin = kinship(cloud.only(loose), size_m) / _HANDLES_APART
        handles = kin[np.unique(np.floor(kin), axis=0, return_index=True)[1]]
        distances, nearest = KDTree(handles).query(kin, _HANDLES_EACH)  # one past the last, where there are too few
        self._loose, self._nearest = torch.tensor(loose, device=device), torch.tensor(nearest, device=device)
        self._weights = torch.tensor(-(distances**2), dtype=torch.float32, device=device).softmax(1)[..., None]
        self._shifts_m, self._kicks_m_s = (torch.zeros(len(handles) + 1, 3, device=device) for _ in range(2))
        self._knobs = [
            Knob(self._shifts_m, size_m * _SHIFT_RATE, _LAST_SHARE, _SHIFT_DEADBAND / size_m),
            Knob(self._kicks_m_s, size_m * _KICK_RATE, _LAST_SHARE, _KICK_DEADBAND / size_m),
        ]
        is_arm = torch.tensor(cloud.carriers >= FIRST_LINK, device=device)
        self._shares = [torch.where(is_arm, share, 1.0)[:, None] for share in _ARM_SHARES]
        recipe = Recipe(iterations, _RATES, Cloud(*[_LAST_SHARE] * 8), _DEADBANDS)
        super().__init__(cloud, recipe, size_m, device, backdrop)

    def _posed(self) -> Cloud:
        """What has gone further than was foreseen has also gone faster."""
        cloud, handles = self._cloud, torch.cat([self._shifts_m, self._shifts_m / self._step_s + self._kicks_m_s], 1)
        shifts_m, kicks_m_s = (handles[self._nearest] * self._weights).sum(1).split(3, 1)
        return cloud._replace(
            means_m=cloud.means_m.index_add(0, self._loose, shifts_m),
            velocities_m_s=cloud.velocities_m_s.index_add(0, self._loose, kicks_m_s),
        )

    def _restrain(self) -> None:
        for part, shares in zip(self._cloud, self._shares, strict=False):
            part.grad.view(len(shares), -1).mul_(shares)
        self._cloud.logits.grad[self._loose] += _FADING
