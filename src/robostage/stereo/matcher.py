"""From a rectified pair to disparity: shared features, their correlation along scan lines, and three rounds of votes.

Every weight belongs to a 2D convolution. They say how far each pixel's votes spread, and never see a disparity's value,
so what is learned on one range holds on any. A volume is batch x rows x columns x levels, at half of the image's size.
Its last level is a disparity of 0, and each before it is two pixels more.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from robostage.stereo.layers import Hourglass, Residual, quiet, unit

_FEATURES, _HIDDEN, _CLUES = 24, 16, 8
_BLOCK, _STRIDES = 8, (4, 1)
_ALIKE_PX, RIGHT_PX = 1.5, 2.0


class Match(NamedTuple):
    disparity_px: Tensor
    trust: Tensor
    """The logit of its being within `RIGHT_PX`."""
    volumes: list[Tensor]
    options_px: Tensor
    """For each cell, the disparities of the nine about it."""
    preferences: Tensor
    """Among those, of each of its four pixels."""


class _Features(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.kernels = nn.Parameter(0.1 * torch.randn(_FEATURES, 3, 4, 4))
        self.rest = nn.Sequential(Residual(_FEATURES), Residual(_FEATURES), nn.Conv2d(_FEATURES, _FEATURES, 1))

    def forward(self, images: Tensor) -> Tensor:
        """Of unit length, and blind to exposure, which two cameras never share."""
        edges = functional.conv2d(images, self.kernels - self.kernels.mean((2, 3), keepdim=True), stride=2, padding=1)
        features = self.rest(edges * (edges.square().mean(1, keepdim=True) + 1e-5).rsqrt()).permute(0, 2, 3, 1)
        return features * (features.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


def correlation(left: Tensor, right: Tensor, levels: Tensor) -> Tensor:
    """A block of columns meets all that it may match in one product, which is then sheared."""
    (batch, rows, columns, width), count = left.shape, levels.shape[0]
    starts = torch.arange(0, columns, _BLOCK, device=left.device)
    reach = (starts[:, None] + torch.arange(count + _BLOCK, device=left.device)).flatten()
    windows = functional.pad(right, (0, 0, count, 0)).index_select(2, reach).reshape(-1, count + _BLOCK, width)
    products = functional.pad((left.reshape(-1, _BLOCK, width) @ windows.transpose(1, 2)).flatten(1), (0, _BLOCK))
    return products.reshape(batch, rows, columns, count + _BLOCK + 1)[..., 1 : count + 1]


def _spread_along(volume: Tensor, places: Tensor, voices: Tensor) -> Tensor:
    """Lines x cells x levels. A cell hears its block and the two beside it, less as their `places` are further."""
    lines, count = places.shape[0], places.shape[1] // _BLOCK
    wanted = (torch.arange(count, device=places.device)[:, None] + torch.arange(-1, 2, device=places.device)).flatten()
    blocks = wanted.remainder(count)

    def about(values: Tensor) -> Tensor:
        return values.reshape(lines, count, -1).index_select(1, blocks)

    voices = about(voices) - 1e4 * (blocks != wanted)[:, None]
    apart = places.reshape(lines, count, _BLOCK, 1) - about(places).reshape(lines, count, 1, 3 * _BLOCK)
    weights = (voices.reshape(lines, count, 1, 3 * _BLOCK) - apart.abs()).softmax(-1)
    return weights @ about(volume).reshape(lines, count, 3 * _BLOCK, -1)


def spread(volume: Tensor, guide: Tensor, stride: int) -> Tensor:
    """Down the columns, then along the rows. For each, the guide has how much of an edge a cell is, and its voice."""
    for edges, voices in guide[:, :2].permute(0, 3, 2, 1).split(1, -1), guide[:, 2:4].permute(0, 2, 3, 1).split(1, -1):
        batch, cells, lines, _ = volume.shape
        volume = volume.reshape(batch, -1, stride, lines, volume.shape[3]).permute(0, 3, 2, 1, 4).flatten(0, 2)
        places, voices = (
            each.reshape(batch, lines, -1, stride, 1).transpose(2, 3).flatten(0, 2)
            for each in (functional.softplus(edges).cumsum(2), voices)
        )
        heard = _spread_along(volume, places, voices).reshape(batch, lines, stride, -1, volume.shape[2])
        volume = heard.transpose(2, 3).reshape(batch, lines, cells, -1)
    return volume


def _peak(logits: Tensor, scores: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    """The best disparity in cells, between levels, and clues to whether it is right."""
    count, columns = levels.shape[0], torch.arange(logits.shape[2], device=logits.device)
    best = logits.argmax(-1, keepdim=True).clamp(1, count - 2)
    around = torch.cat([best - 1, best, best + 1], -1)
    near = logits.gather(-1, around)
    cells = (near.softmax(-1) * levels[around]).sum(-1)[:, None]
    with torch.no_grad():
        chance = logits.softmax(-1).gather(-1, around).sum(-1)[:, None]
        score = scores.gather(-1, around).amax(-1)[:, None]
        # What is hidden from the right camera claims a cell there which another matches better.
        claimed, claim = (columns - cells).round().long().clamp(min=0), (8 * score).exp()
        share = claim / torch.zeros_like(claim).scatter_add(3, claimed, claim).gather(3, claimed)
        padded = functional.pad(cells, (1, 0, 1, 0), mode="replicate")
        slopes = cells - padded[..., 1:, :-1], cells - padded[..., :-1, 1:]
        rise = cells - functional.interpolate(functional.avg_pool2d(cells, 8), scale_factor=8.0, mode="bilinear")
        inside = (columns - cells) / 4, (columns / 32).expand_as(cells)
        clues = torch.cat(
            [2 * chance - 1, 2 * score - 1, 2 * share - 1, torch.cat([*slopes, rise / 4, *inside], 1).tanh()], 1
        )
    return cells, clues


class _Judge(nn.Module):
    """Thinks over the last round, and the picture."""

    def __init__(self, more: int, biases: list[float], outputs: int) -> None:
        super().__init__()
        self.thought = nn.Sequential(unit(_HIDDEN + _CLUES + more, _HIDDEN), Hourglass((_HIDDEN, 24, 32), 1))
        self.verdict = quiet(nn.Conv2d(_HIDDEN, outputs, 1), biases)

    def forward(self, hidden: Tensor, *more: Tensor) -> tuple[Tensor, Tensor]:
        hidden = hidden + self.thought(torch.cat([hidden, *more], 1).contiguous(memory_format=torch.channels_last))
        return hidden, self.verdict(hidden)


class Matcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = _Features()
        self.context = nn.Sequential(unit(3, _HIDDEN, 4, 2), Residual(_HIDDEN))
        self.first = quiet(nn.Conv2d(_HIDDEN, 4, 3, padding=1), [-0.5, 0, -0.5, 0])
        self.sharpness = nn.Parameter(torch.tensor([1.0, 1.5]))
        self.judges = nn.ModuleList(_Judge(0, [edge, 0, edge, 0, 0.5, 0.3, 0.1, 0], 8) for edge in (-1.2, -0.5))
        self.chooser = _Judge(8 + 12, [], 4 * 11)

    def forward(self, left: Tensor, right: Tensor, levels: Tensor) -> Match:
        """Images from 0 to 1, whose sides are multiples of 64. `levels` counts down to 0."""
        own, other = self.features(torch.cat([left, right])).chunk(2)
        scores = correlation(own, other, levels).contiguous()
        hidden = self.context(shown := 4 * left - 2)
        smooth = spread(scores, 2 * self.first(hidden), 1)
        volumes = [8 * self.sharpness[0] * scores, 10 * self.sharpness[1] * smooth]
        for judge, stride in zip(self.judges, _STRIDES, strict=True):
            hidden, guide = judge(hidden, _peak(volumes[-1].detach(), scores, levels)[1])
            votes = spread(volumes[-1].softmax(-1), 2 * guide, stride)
            of_votes, of_smooth, of_scores, nearer = guide[:, 4:].permute(0, 2, 3, 1).split(1, -1)
            logits = 2 * of_votes * (votes + 1e-3).log() + 10 * of_smooth * smooth + 10 * of_scores * scores
            volumes.append(logits + 0.2 * nearer * levels)
        cells, clues = _peak(volumes[-1], scores, levels)
        padded, ends = functional.pad(2 * cells, (1, 1, 1, 1), mode="replicate"), (-2, -1, None)
        options_px = torch.cat([padded[..., y : ends[y], x : ends[x]] for y in range(3) for x in range(3)], 1)
        differences = ((torch.cat([options_px[:, :4], options_px[:, 5:]], 1) - 2 * cells).detach() / 3).tanh()
        _, verdict = self.chooser(hidden, clues, differences, functional.pixel_unshuffle(shown, 2))
        verdict = verdict.reshape(verdict.shape[0], 11, 4, verdict.shape[2], verdict.shape[3])
        preferences = 3 * verdict[:, :9]
        # Only those that agree with the best are blended, so that no point hangs between an object and the wall.
        most, best = preferences.max(1)
        agree = (options_px[:, :, None] - options_px.gather(1, best)[:, None]).abs() <= _ALIKE_PX
        weights = (preferences - most[:, None]).exp() * agree
        disparity_px = (weights * options_px[:, :, None]).sum(1) / weights.sum(1) + 0.5 * verdict[:, 9]
        whole = functional.pixel_shuffle(torch.cat([disparity_px, 2 * verdict[:, 10]], 1), 2)
        return Match(whole[:, 0], whole[:, 1], volumes, options_px, preferences)


def matching_losses(match: Match, true_px: Tensor) -> dict[str, Tensor]:
    """`true_px` is NaN where it is not known. Past the range, only distrust is learned."""
    is_known, true_px, count = true_px.isfinite(), true_px.nan_to_num(-1.0), match.volumes[0].shape[-1]
    counts = ((true_px >= 0) & (true_px < 2 * (count - 1))).float()

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights).sum() / weights.sum().clamp(min=1)

    own, blended = true_px[:, ::2, ::2], functional.avg_pool2d(true_px, 2)
    place = (count - 1 - torch.where((blended - own).abs() < 1, blended, own) / 2).clamp(0, count - 1.001)[..., None]
    pair, shares = torch.cat([place.long(), place.long() + 1], -1), torch.cat([1 - place.frac(), place.frac()], -1)
    votes = sum(
        weight * mean(-(volume.log_softmax(-1).gather(-1, pair) * shares).sum(-1), counts[:, ::2, ::2])
        for volume, weight in zip(match.volumes, (0.1, 0.2, 0.3, 0.6), strict=True)
    )
    quarters_px, quarter_counts = (functional.pixel_unshuffle(each[:, None], 2) for each in (true_px, counts))
    misses_px = (match.options_px.detach()[:, :, None] - quarters_px[:, None]).abs().clamp(max=4)
    error_px = (match.disparity_px - true_px).abs()
    doubt = functional.binary_cross_entropy_with_logits(match.trust, (error_px < RIGHT_PX).float(), reduction="none")
    return {
        "votes": votes,
        "choice": mean(-(match.preferences.log_softmax(1) - misses_px).logsumexp(1), quarter_counts),
        "disparity": mean((1 + 2 * error_px).log(), counts),
        "trust": 0.5 * mean(doubt, is_known.float()),
    }
