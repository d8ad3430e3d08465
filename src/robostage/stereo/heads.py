"""Masks and boxes, from the left image and its depth, which meet in the first layer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from robostage.stereo import cells
from robostage.stereo.layers import Hourglass, Residual, quiet, unit

_WIDTHS = 32, 48, 80, 96


class Sight(NamedTuple):
    masks: Tensor
    """Logits of background, surface and object, at half of the image's size."""
    heat: Tensor
    """For each class, the logit of a centre's being in each cell."""
    boxes: Tensor
    """As `cells` describes."""


def _blurred(maps: Tensor, side: int) -> Tensor:
    coarse = functional.avg_pool2d(functional.pad(functional.avg_pool2d(maps, side), (1,) * 4, mode="replicate"), 3, 1)
    return functional.interpolate(coarse, scale_factor=float(side), mode="bilinear")


class Heads(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        width = _WIDTHS[0]
        self.fusion = nn.Sequential(unit(8, width, 4, 2), Residual(width), Hourglass(_WIDTHS, 1))
        self.masks = quiet(nn.Conv2d(width, 3 * 4, 3, padding=1))
        self.neck = unit(width, width)
        self.heat = quiet(nn.Conv2d(width, classes, 1), [-4.0] * classes)
        self.boxes = quiet(nn.Conv2d(width, cells.CHANNELS, 1))

    def forward(self, image: Tensor, nearness: Tensor, trust: Tensor, focal_px: Tensor) -> Sight:
        """At half of the image's size. `nearness` is one over the depth in metres.

        It sees only relief, in pixels, which is the same for any baseline and any size of scene, and is 0 on a plane.
        """
        padded, px = functional.pad(nearness, (1,) * 4, mode="replicate"), focal_px.reshape(-1, 1, 1, 1) / nearness
        slopes = (
            (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 12,
            (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 12,
        )
        rises = (nearness - _blurred(nearness, 2)) / 8, (nearness - _blurred(nearness, 8)) / 25
        relief = 2 * (torch.cat([*slopes, *rises], 1) * px).tanh()
        seen = torch.cat([4 * image - 2, relief, 2 * trust - 1], 1).contiguous(memory_format=torch.channels_last)
        neck = self.neck(fused := self.fusion(seen))
        log_depth = -functional.avg_pool2d(nearness, 2).log()
        boxes = torch.cat([self.boxes(neck), log_depth], 1)
        return Sight(functional.pixel_shuffle(self.masks(fused), 2), 2 * self.heat(neck) + 4, boxes)


def sight_losses(
    sight: Sight, wanted: cells.Wanted[Tensor], focal_px: Tensor, has_depth: bool = True
) -> dict[str, Tensor]:
    """One picture can hardly tell how far things are, and that error must not drown the rest."""
    chance, is_centre = sight.heat.sigmoid(), wanted.heat == 1
    missed = -functional.logsigmoid(sight.heat) * (1 - chance) ** 2
    invented = -functional.logsigmoid(-sight.heat) * chance**2 * (1 - wanted.heat) ** 4 * wanted.counts[:, None]
    made, true = (each.permute(0, 2, 3, 1)[wanted.shares > 0] for each in (sight.boxes, wanted.boxes))
    focals_px = focal_px[:, None, None].expand_as(wanted.shares)[wanted.shares > 0]
    # The truth has the whole depth, and the network only what to add to the cell's own.
    depth = (true[:, cells.DEPTH] - made[:, -1].detach()) * focals_px / true[:, -1]
    true = torch.cat([true[:, : cells.DEPTH], depth[:, None].clamp(-cells.DEEPEST, cells.DEEPEST)], 1)
    errors = functional.smooth_l1_loss(made[:, :-1], true, reduction="none", beta=0.03)
    shares, objects = wanted.shares[wanted.shares > 0, None], is_centre.sum().clamp(min=1)
    flat, solid = (errors * shares / objects).sum(0).split([cells.FLAT, cells.CHANNELS - cells.FLAT])
    return {
        "masks": 3 * functional.cross_entropy(sight.masks, wanted.masks, ignore_index=cells.UNKNOWN),
        "centres": torch.where(is_centre, missed, invented).sum() / objects,
        "boxes_2d": flat.sum(),
        "boxes_3d": 0.7 * solid[:-1].sum() + (1.7 if has_depth else 0.05) * solid[-1],
    }
