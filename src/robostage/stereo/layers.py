"""The convolutions that the matcher and the heads are both made of."""

import itertools
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


def unit(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.unit = unit(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.unit(maps)


class Hourglass(nn.Module):
    """Halves its input for each width after the first, and comes back up with what it saw on the way down."""

    def __init__(self, widths: Sequence[int], depth: int) -> None:
        super().__init__()
        steps = list(itertools.pairwise(widths))
        self.downs = nn.ModuleList(
            nn.Sequential(unit(fine, coarse, 4, 2), *(Residual(coarse) for _ in range(depth))) for fine, coarse in steps
        )
        self.narrowings = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps)
        self.ups = nn.ModuleList(unit(fine, fine) for fine, _ in steps)

    def forward(self, maps: Tensor) -> Tensor:
        kept = [maps]
        for down in self.downs:
            kept.append(down(kept[-1]))
        maps = kept.pop()
        for narrowing, up in zip(self.narrowings[::-1], self.ups[::-1], strict=True):
            maps = up(kept.pop() + functional.interpolate(narrowing(maps), scale_factor=2.0))
        return maps


def quiet(convolution: nn.Conv2d, biases: Sequence[float] = ()) -> nn.Conv2d:
    """A last layer that starts by giving about its biases."""
    assert convolution.bias is not None
    convolution.weight.data *= 0.1
    convolution.bias.data.zero_()[: len(biases)] = Tensor(list(biases))
    return convolution
