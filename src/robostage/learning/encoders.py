"""Turn images into features. `look` is the costly part, and `combine` is trained on many more samples."""

import math

import torch
from torch import Tensor, nn

from robostage.learning.lessons import POINTS

STRIDE = 4
_FREE_POINTS, _GRID = 4, 4


def _block(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = 0 if stride > 1 else dilation * (size // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class _Spotter(nn.Module):
    """A CNN that ends in heat maps. Their places generalise from few takes, where a flat vector doesn't."""

    places: Tensor

    def __init__(self, channels: int, width: int, maps: int, size_px: int) -> None:
        super().__init__()
        # On a CPU, torch's bfloat16 gradient of a dilated convolution can be garbage unless channels come in 16s.
        side, width = size_px // STRIDE, 16 * math.ceil(width / 16)
        self.patches = _block(channels, width, STRIDE, STRIDE)
        self.near, self.far = _block(width, width, 3), _block(width, width, 3, dilation=2)
        self.heat, self.layout = nn.Conv2d(width, maps, 1), nn.Conv2d(width, 2, 1)
        along = (torch.arange(side) + 0.5) / side * 2 - 1
        self.register_buffer(
            "places", torch.stack(torch.meshgrid(along, along, indexing="xy"), -1).flatten(0, 1), False
        )
        self.slope = nn.Linear(2, width, bias=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each map's place and certainty, a coarse view of the whole, and each map's log probabilities."""
        near = self.near(patches := self.patches((images - 128) * (1 / 64)))
        features = near + self.far(near + self.slope(self.places).T.reshape(patches.shape[1:]).to(near.dtype))
        heat, layout = self.heat(features), self.layout(nn.functional.avg_pool2d(features, features.shape[-1] // _GRID))
        with torch.autocast(images.device.type, enabled=False):
            logs = heat.float().flatten(2).log_softmax(-1)
            shares = logs.exp()
            places = shares @ self.places
            spread = shares @ self.places.square().sum(-1, keepdim=True) - places.square().sum(-1, keepdim=True)
            return torch.cat([places, (spread.clamp(min=0) + 1e-3).sqrt()], -1), layout.float().flatten(1), logs


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, outputs)
    )


class FixedViews(nn.Module):
    """All views and frames are channels of one image."""

    def __init__(self, views: int, history: int, size_px: int, width: int, state: int, features: int) -> None:
        super().__init__()
        self.views, maps = views, views * (POINTS + 1)
        self.spotter = _Spotter(views * history * 3, width, maps, size_px)
        self.norm, self.mixer = nn.BatchNorm1d(3 * maps, affine=False), mlp(3 * maps + state, 4 * width, features)

    def look(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """`frames` are by sample, view, history, row, column and colour. The maps are by sample, view and point."""
        return self.look_at(_as_float(frames.permute(0, 3, 4, 1, 2, 5).flatten(3)).permute(0, 3, 1, 2))

    def look_at(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The same for images whose channels, of all views, come before their rows."""
        points, _, logs = self.spotter(images)
        return points.flatten(1), logs.unflatten(1, (self.views, -1))[:, :, :POINTS]

    def combine(self, sights: Tensor, state: Tensor) -> Tensor:
        return self.mixer(torch.cat([self.norm(sights), state], -1))


class ArbitraryViews(nn.Module):
    """One CNN makes a token of each view, and a transformer that knows nothing of their order joins them."""

    def __init__(self, views: int, history: int, size_px: int, width: int, state: int, features: int) -> None:
        super().__init__()
        self.views, self.channels = views, history * 3
        maps, token = POINTS + _FREE_POINTS, 2 * width
        self.spotter = _Spotter(history * 3, width // 2, maps, size_px)
        self.norm = nn.BatchNorm1d(3 * maps + 2 * _GRID**2, affine=False)
        self.tokens, self.out = mlp(3 * maps + 2 * _GRID**2 + state, 3 * width, token), nn.Linear(token, features)
        self.layers = nn.Sequential(*(_Attention(token) for _ in range(2)))

    def look(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return self.look_at(_as_float(frames.flatten(0, 1).permute(0, 2, 3, 1, 4).flatten(3)).permute(0, 3, 1, 2))

    def look_at(self, images: Tensor) -> tuple[Tensor, Tensor]:
        points, layout, logs = self.spotter(images.reshape(-1, self.channels, *images.shape[2:]))
        by_view = (-1, self.views)
        return torch.cat([points.flatten(1), layout], 1).unflatten(0, by_view), logs[:, :POINTS].unflatten(0, by_view)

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


def _as_float(levels: Tensor) -> Tensor:
    kind = levels.device.type
    return levels.to(torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32)


ENCODERS = {"fixed": FixedViews, "arbitrary": ArbitraryViews}
