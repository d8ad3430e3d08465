"""Turn images into features. `look` is the costly part, and `combine` is trained on many more samples."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from robostage.learning.goals import MARKS
from robostage.learning.spotter import Patches, Spotter

_FREE_MAPS, _GRID = 3, 4


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, outputs)
    )


def _described(peaks: Tensor) -> Tensor:
    """One view's peaks, and the grasp's direction, which is too small a difference of two to be noticed."""
    return torch.cat([peaks.flatten(-2), peaks[..., MARKS - 1, :2] - peaks[..., 0, :2]], -1)


class FixedViews(nn.Module):
    """All views and frames are channels of one image."""

    def __init__(self, views: int, history: int, size_px: int, width: int, state: int, features: int) -> None:
        super().__init__()
        self.views, sights = views, views * (3 * MARKS + 2)
        self.patches = Patches(views, history, width)
        self.spotter = Spotter(self.patches.outputs, views * MARKS, size_px)
        self.norm, self.mixer = nn.BatchNorm1d(sights, affine=False), mlp(sights + state, 4 * width, features)

    def look(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """`frames` are by sample, view, history, row, column and colour. The maps are by sample, view and mark."""
        return self._look(self.patches.of_frames(frames))

    def look_at_strips(self, views: Sequence[Tensor]) -> Tensor:
        """For one sample, from what `resizing` makes of each view."""
        return self._look(self.patches.of_strips(torch.cat(list(views), 2)))[0]

    def _look(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        logs = self.spotter(patches)[0].unflatten(1, (self.views, MARKS))
        return _described(self.spotter.peaks(logs)).flatten(1), logs

    def combine(self, sights: Tensor, state: Tensor) -> Tensor:
        return self.mixer(torch.cat([self.norm(sights), state], -1))


class ArbitraryViews(nn.Module):
    """One CNN makes a token of each view, and a transformer that knows nothing of their order joins them."""

    def __init__(self, views: int, history: int, size_px: int, width: int, state: int, features: int) -> None:
        super().__init__()
        maps, token = MARKS + _FREE_MAPS, 2 * width
        self.views, sights = views, 3 * maps + 2 + 2 * _GRID**2
        self.patches = Patches(1, history, width // 2)
        self.spotter = Spotter(self.patches.outputs, maps, size_px)
        self.layout, self.norm = nn.Conv2d(self.spotter.wide, 2, 1), nn.BatchNorm1d(sights, affine=False)
        self.tokens, self.out = mlp(sights + state, 3 * width, token), nn.Linear(token, features)
        self.layers = nn.Sequential(*(_Attention(token) for _ in range(2)))

    def look(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return self._look(self.patches.of_frames(frames.flatten(0, 1)[:, None]))

    def look_at_strips(self, views: Sequence[Tensor]) -> Tensor:
        return self._look(self.patches.of_strips(torch.cat(list(views))))[0]

    def _look(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        (logs, _, coarse), by_view = self.spotter(patches), (-1, self.views)
        layout = nn.functional.avg_pool2d(self.layout(coarse).float(), int(coarse.shape[-1]) // _GRID).flatten(1)
        sights = torch.cat([_described(self.spotter.peaks(logs)), layout], 1)
        return sights.unflatten(0, by_view), logs[:, :MARKS].unflatten(0, by_view)

    def combine(self, sights: Tensor, state: Tensor) -> Tensor:
        sights = self.norm(sights.transpose(1, 2)).transpose(1, 2)
        tokens = self.tokens(torch.cat([sights, state[:, None].expand(-1, sights.shape[1], -1)], -1))
        return self.out(self.layers(tokens).mean(1))


class _Attention(nn.Module):
    """A transformer's layer. torch's own has a fused path that can't be exported."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend, self.out = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)), nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        queries, keys, values = self.attend(tokens).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        weights = (queries @ keys.transpose(-1, -2) / keys.shape[-1] ** 0.5).softmax(-1)
        tokens = tokens + self.out((weights @ values).transpose(1, 2).flatten(2))
        return tokens + self.feed(tokens)


ENCODERS = {"fixed": FixedViews, "arbitrary": ArbitraryViews}
