"""From each view's heat map of a point to that point in space, whatever some of the views wrongly make of it.

Each step is continuous, so gradients pass, and a policy's file can't take another branch than torch does.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from robostage.learning.layers import solved, unit

_BEST_CELLS, _WINDOW_CELLS = 24, 1.5
_LEAST_AGREEMENT, _SHARPNESS = 0.1, 20.0
_PULL, _NEAREST = (3e-4, 3e-4, 4e-3), 3.0


class Sightlines(NamedTuple):
    """In the world's axes and the network's units. Each is by sample first."""

    origins: Tensor
    """By view."""
    rays: Tensor
    """By view, row and column of cells."""
    tool: Tensor
    opening: Tensor
    usual: Tensor
    """By mark alone: where each usually is."""

    @property
    def cell_rad2(self) -> Tensor:
        """The square of the angle between two cells in the middle of each view."""
        middle = int(self.rays.shape[2]) // 2
        here, beside, below = (self.rays[:, :, middle + a, middle + b] for a, b in ((0, 0), (0, 1), (1, 0)))
        return ((beside - here).square() + (below - here).square()).sum(-1) / 2


def _equations(origins: Tensor, rays: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each line's part of those that give the point nearest to several."""
    across = weights[..., None, None] * (torch.eye(3, device=rays.device) - rays[..., None] * rays[..., None, :])
    return across, (across * origins[..., None, :]).sum(-1)


def _nearest(matrix: Tensor, wanted: Tensor, usual: Tensor) -> Tensor:
    """A weak pull to the usual place, and most to its height, settles what one line or parallel ones leave open."""
    pull = torch.tensor(_PULL, dtype=matrix.dtype, device=matrix.device)
    return solved(matrix + pull * torch.eye(3, device=matrix.device), wanted + pull * usual, 3)


def closeness(lines: Sightlines, points: Tensor, rays: Tensor) -> Tensor:
    """The square of the angle, in cells, at which rays miss points. It is by sample, view, ..., point and ray."""
    by_view, middle = (int(points.shape[0]), -1, *[1] * (points.dim() - 2)), int(lines.rays.shape[2]) // 2
    # From the middle of the view, or rounding would swamp such small angles.
    ahead = lines.rays[:, :, middle, middle].reshape(*by_view, 3)
    a, b = unit(points[:, None] - lines.origins.reshape(*by_view, 3)) - ahead, rays - ahead
    a2, b2 = a.square().sum(-1, keepdim=True), b.square().sum(-1, keepdim=True)
    left = torch.cat([-2 * a, a2, torch.ones_like(a2)], -1) / lines.cell_rad2.reshape(*by_view, 1)
    return left @ torch.cat([b, torch.ones_like(b2), b2], -1).transpose(-1, -2)


def triangulated(logs: Tensor, lines: Sightlines) -> tuple[Tensor, Tensor]:
    """Each point, by sample and point, and how far each view bears it out, by sample, view and point.

    Each pair of views proposes where its peaks meet, and the proposals that all the maps agree with most win. So a
    view that is blocked, or that has picked another object, has no say. Only cells near the winner then place it.
    """
    best, cells = logs.topk(_BEST_CELLS + 1)
    shares = (best[..., :-1].exp() - best[..., -1:].exp()).double()  # nearly parallel lines need the precision
    rays = lines.rays.flatten(2, 3).gather(2, cells[..., :-1].flatten(2)[..., None].expand(-1, -1, -1, 3))
    rays, origins = unit(rays.double()).unflatten(2, (-1, _BEST_CELLS)), lines.origins[:, :, None].double()

    def near(points: Tensor) -> Tensor:
        return shares[..., None, :] * (closeness(lines, points, rays) / (-2 * _WINDOW_CELLS**2)).exp()

    with torch.no_grad():
        peaks = unit((((shares + 1e-9) / (shares[..., :1] + 1e-9))[..., None] ** 4 * rays).sum(-2))
        parts = _equations(origins, peaks, torch.ones_like(peaks[..., 0]))
        matrix, wanted = ((part[:, None] + part[:, :, None]).flatten(1, 2).transpose(1, 2) for part in parts)
        proposals = _nearest(matrix, wanted, lines.usual[:, None])
        scores = (near(proposals).sum(-1) + _LEAST_AGREEMENT).log().sum(1)
        winner = (_SHARPNESS * scores).softmax(-1)[..., None, :] @ proposals
    weights = near(winner)
    agreement, distances2 = weights.sum((-1, -2)), (winner[:, None, :, 0] - origins).square().sum(-1)
    trust = (agreement.square() + 1e-4) * _NEAREST**2 / (distances2 + _NEAREST**2)
    matrix, wanted = _equations(origins, unit((weights @ rays)[..., 0, :] + 1e-4 * peaks), trust)
    total = trust.sum(1)[..., None]
    return _nearest(matrix.sum(1) / total[..., None], wanted.sum(1) / total, lines.usual).float(), agreement.float()
