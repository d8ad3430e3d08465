"""Densification and pruning."""

import math

import torch
from torch import Tensor

from robostage.splats.cloud import Cloud, joined

LEAST_OPACITY = 0.02
_LEAST_PULL, _MOST_SHARE, _BACKDROP_SIZES = 0.5, 0.4, 0.1
_APART, _SHORTER, _NARROWER, _FAINTER = 0.7, 0.65, 0.9, 0.8


def grown(
    cloud: Cloud, pulls: Tensor, sightings: Tensor, most: int, growths_left: int, size_m: float
) -> tuple[Cloud, Tensor]:
    """Without those that are clear or never seen, and with the hardest pulled cut in two. Also each one's old row."""
    is_backdrop = cloud.log_scales.amin(1) > math.log(_BACKDROP_SIZES * size_m)  # which other views may need
    is_kept = (cloud.logits.sigmoid() > LEAST_OPACITY) & ((sightings > 0) | is_backdrop)
    strain, count = is_kept * pulls / sightings.clamp(min=1) ** 0.5, int(is_kept.sum())
    room = min(
        (most - count) / growths_left, _MOST_SHARE * count, int((is_kept & (pulls > _LEAST_PULL * sightings)).sum())
    )
    cut = strain.topk(max(int(room), 0)).indices
    is_kept[cut] = False
    parents, whole = cloud.only(cut), is_kept.nonzero()[:, 0]
    log_longest, axes = parents.log_scales.max(1)
    own = torch.nn.functional.one_hot(axes, 3).float()
    w, vector = torch.nn.functional.normalize(parents.wxyz, dim=1).split([1, 3], 1)
    turned = 2 * torch.linalg.cross(vector, own)
    away = _APART * log_longest.exp()[:, None] * (own + w * turned + torch.linalg.cross(vector, turned))
    log_scales = parents.log_scales + math.log(_SHORTER) * own + math.log(_NARROWER) * (1 - own)
    halves = parents._replace(log_scales=log_scales, logits=(parents.logits.sigmoid() * _FAINTER).logit())
    sides = [halves._replace(means_m=parents.means_m + sign * away) for sign in (-1, 1)]
    return joined([cloud.only(whole), *sides], torch.cat), torch.cat([whole, cut, cut])
