"""A small U-Net that ends in heat maps. Their places generalise from few takes, where a flat vector doesn't."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from robostage.policy.optics import CELL_PX

_GAIN = 0.15


def _block(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = 0 if stride > 1 else dilation * (size // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def _sixteens(channels: float) -> int:
    """On a CPU, torch's bfloat16 gradient of a dilated convolution can be garbage with any other number."""
    return 16 * math.ceil(channels / 16)


def cell_places(side: int) -> Tensor:
    """The middle of each cell of a map, row by row, as x and y from -1 to 1."""
    along = (torch.arange(side) + 0.5) / side * 2 - 1
    return torch.stack(torch.meshgrid(along, along, indexing="xy"), -1).flatten(0, 1)


class Patches(nn.Module):
    """The first layer, which reads several RGB pictures as the channels of one."""

    def __init__(self, views: int, history: int, width: int) -> None:
        super().__init__()
        self.outputs, self._history = _sixteens(width), history
        self.backbone: nn.Module | None = None
        self.convolution, self.norm = _block(3 * views * history, self.outputs, CELL_PX, CELL_PX)[:2]

    def of_frames(self, frames: Tensor) -> Tensor:
        """From bytes, by sample, view, history, row, column and colour. Training varies each view's gain and tint.

        Moving pixels about costs more than the network does. So they move four at a time, and before they are widened.
        """
        samples, views, history, size_px = frames.shape[:4]
        side, kind = size_px // CELL_PX, frames.device.type
        words = frames.flatten(-2).view(torch.int32).reshape(samples, views * history, side, CELL_PX, side, 3)
        levels = words.permute(0, 2, 4, 1, 3, 5).reshape(samples, side, side, -1).view(torch.uint8)
        levels = levels.to(torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32)
        if self.training:
            draws = torch.randn(samples, views, 1, 4, device=frames.device)
            gain = (_GAIN * (draws[..., :1] + 0.3 * draws[..., 1:])).exp().expand(-1, -1, history * CELL_PX**2, -1)
            levels.mul_(gain.reshape(samples, 1, 1, -1).to(levels.dtype)).clamp_(max=255)
        weight = self.convolution.weight.unflatten(1, (-1, 3)).permute(0, 1, 3, 4, 2).flatten(1)
        made = self.norm(nn.functional.linear(levels.sub_(128), weight / 64).permute(0, 3, 1, 2))
        if self.backbone:
            made = made + self.backbone(frames[:, :, -1].flatten(0, 1).permute(0, 3, 1, 2), side)
        return made.relu_()

    def of_strips(self, views: Sequence[Tensor]) -> Tensor:
        """The same once trained, from each stacked view's bytes as a policy's file has them.

        Those are by sample, column of patches, depth and row of patches. The depth is by column in the patch, colour,
        history and row in the patch. One view at a time stays in the processor's cache.
        """
        gain = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        weights = self.convolution.weight.unflatten(1, (-1, self._history, 3)).permute(1, 0, 5, 3, 2, 4).flatten(2)
        weights = weights * gain[:, None] / 64
        first, *others = (weight @ strips.float() for weight, strips in zip(weights, views, strict=True))
        offset = self.norm.bias - gain * self.norm.running_mean - 128 * weights.sum((0, 2))
        # Added by a convolution, after which ONNX Runtime keeps to its own fast layout.
        ones = offset.new_ones(self.outputs, 1, 1, 1)
        made = nn.functional.conv2d(sum(others, first).permute(0, 2, 3, 1), ones, offset, groups=self.outputs)
        if self.backbone:
            side = int(views[0].shape[1])
            newest = torch.cat(list(views)).reshape(-1, side, CELL_PX, 3, self._history, CELL_PX, side)[:, :, :, :, -1]
            made = made + self.backbone(newest.permute(0, 3, 5, 4, 1, 2).reshape(-1, 3, *[CELL_PX * side] * 2), side)
        return made.relu()


class Spotter(nn.Module):
    places: Tensor

    def __init__(self, inputs: int, maps: int, size_px: int, hints: int = 2) -> None:
        super().__init__()
        self.wide = wide = max(inputs, 32)
        self.down, self.up = _block(inputs, wide, 2, 2), nn.Conv2d(wide, inputs, 1, bias=False)
        self.slope = nn.Linear(hints, wide, bias=False)
        self.far = nn.Sequential(_block(wide, wide, 3, dilation=2), _block(wide, wide, 3))
        self.near, self.heat = _block(inputs, _sixteens(inputs / 2), 3), nn.Conv2d(_sixteens(inputs / 2), maps, 1)
        self.register_buffer("places", cell_places(size_px // CELL_PX), False)
        self.register_buffer("coarse_places", cell_places(size_px // CELL_PX // 2), False)

    def forward(self, patches: Tensor, hints: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Each map's log probabilities, the fine features and the coarse ones.

        `hints` say where each coarse cell is, by sample and cell. Without them, that is its place in the picture.
        """
        coarse = self.down(patches)
        hinted = self.slope(self.coarse_places[None] if hints is None else hints).to(coarse.dtype)
        coarse = coarse + self.far(coarse + hinted.unflatten(1, tuple(map(int, coarse.shape[2:]))).permute(0, 3, 1, 2))
        fine = self.near(patches + nn.functional.interpolate(self.up(coarse), scale_factor=2.0))
        heat = self.heat(fine)
        with torch.autocast(patches.device.type, enabled=False):
            return heat.float().flatten(2).log_softmax(-1), fine, coarse

    def peaks(self, logs: Tensor) -> Tensor:
        """Each map's mean place, and its spread."""
        with torch.autocast(logs.device.type, enabled=False):
            moments = logs.exp() @ torch.cat([self.places, self.places.square().sum(-1, keepdim=True)], -1)
            spread = moments[..., 2:] - moments[..., :2].square().sum(-1, keepdim=True)
            return torch.cat([moments[..., :2], (spread.clamp(min=0) + 1e-3).sqrt()], -1)
