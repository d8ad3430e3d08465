"""After PerAct: voxels, text and the tool's state meet in a few latent vectors, and each cell is scored from those.

PerAct cuts its grid into cubes. Here a patch is a whole column, so the convolutions are flat and a CPU can train it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from robostage.hands.voxels import CHOICES, LAYERS, MARKS, SIDE, STATE, WORDS

_WIDTHS, _LATENTS, _HIDDEN = (24, 48, 64), 12, 128
_MARK_CELLS = 1.5, 10.0


def _convolutions(inputs: int, outputs: int, stride: int = 1, count: int = 1) -> nn.Sequential:
    layers: list[nn.Module] = []
    for number in range(count):
        convolution = nn.Conv2d(outputs if number else inputs, outputs, 3, 1 if number else stride, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.ask, self.tell = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.after = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    def forward(self, askers: Tensor, tellers: Tensor) -> Tensor:
        keys, values = self.tell(self.norms[1](tellers)).chunk(2, -1)
        askers = (
            askers
            + (self.ask(self.norms[0](askers)) @ keys.transpose(1, 2) / keys.shape[-1] ** 0.5).softmax(-1) @ values
        )
        return askers + self.after(self.norms[2](askers))


class _Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.columns, self.tops = nn.Conv2d(4 * LAYERS, fine, 1), nn.Conv2d(5 + 2 * MARKS, fine, 1)
        self.fine, self.middle = _convolutions(fine, fine), _convolutions(fine, middle, 2, 2)
        self.coarse = _convolutions(middle, coarse, 2, 2)
        self.latents = nn.Parameter(torch.randn(_LATENTS, coarse) / 4)
        self.gather, self.think, self.spread = (_Attention(coarse) for _ in range(3))

    def forward(self, voxels: Tensor, marks: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        heights = voxels[:, :1] * torch.arange(1.0, LAYERS + 1, device=voxels.device)[:, None, None]
        top = heights.amax(2, keepdim=True)
        rgb = (voxels[:, 1:] * (heights == top)).sum(2)
        # The tint of what is uppermost tells things apart in any light.
        tints = 6 * ((rgb + 0.02) / (rgb.sum(1, keepdim=True) + 0.06) - 1 / 3)
        tops = torch.cat([top[:, :, 0].clamp(max=12) / 3, rgb.mean(1, keepdim=True), tints, marks], 1)
        fine = self.fine(
            (self.columns(voxels.flatten(1, 2)) + self.tops(tops)).relu().contiguous(memory_format=torch.channels_last)
        )
        coarse = self.coarse(middle := self.middle(fine))
        patches = coarse.flatten(2).transpose(1, 2) + context[:, None]
        latents = self.gather(self.latents + context[:, None], patches)
        latents = self.think(latents, latents)
        return fine, middle, self.spread(patches, latents).transpose(1, 2).reshape(coarse.shape), latents.mean(1)


class AgentNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.backbone = _Backbone()
        self.context = nn.Sequential(
            nn.Linear(STATE - 2 * MARKS + WORDS, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, coarse)
        )
        self.gates = nn.Linear(2 * coarse, 2 * (middle + fine))
        self.from_coarse, self.from_middle = nn.Conv2d(coarse, middle, 1), nn.Conv2d(middle, fine, 1)
        self.from_marks = nn.Conv2d(2 * MARKS, fine, 1)
        self.middle, self.fine = _convolutions(middle, middle), _convolutions(fine, fine)
        self.score = nn.Conv2d(fine, 1, 1)
        self.choose = nn.Sequential(
            nn.Linear(fine + middle + 2 * coarse, 2 * _HIDDEN),
            nn.ReLU(),
            nn.Linear(2 * _HIDDEN, sum(each.steps for each in CHOICES)),
        )

    def forward(
        self, voxels: Tensor, state: Tensor, text: Tensor, column: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The logits of each column, and of the choices at the best one, or in training at `column`."""
        cells = torch.arange(SIDE, device=state.device)
        apart = (cells - state[:, : 2 * MARKS].reshape(-1, MARKS, 2, 1)) ** 2
        apart = apart[:, :, 0, :, None] + apart[:, :, 1, None]
        marks = torch.cat([2 * (-apart / (2 * width**2)).exp() for width in _MARK_CELLS], 1)
        context = self.context(torch.cat([state[:, 2 * MARKS :], text], 1))
        fine, middle, coarse, gist = self.backbone(voxels, marks, context)
        gist = torch.cat([gist, context], 1)
        gates = self.gates(gist)[..., None, None].split([_WIDTHS[1]] * 2 + [_WIDTHS[0]] * 2, 1)
        middle = self.middle((middle + _doubled(self.from_coarse(coarse))) * (1 + gates[0]) + gates[1])
        fine = self.fine(
            (fine + _doubled(self.from_middle(middle)) + self.from_marks(marks)) * (1 + gates[2]) + gates[3]
        )
        columns = self.score(fine)[:, 0]
        at = columns.flatten(1).argmax(1) if column is None else column
        halved = at // (2 * SIDE) * (SIDE // 2) + at % SIDE // 2
        there = [
            each.flatten(2).gather(2, index[:, None, None].expand(-1, width, 1))[..., 0]
            for each, index, width in ((fine, at, _WIDTHS[0]), (middle, halved, _WIDTHS[1]))
        ]
        return columns, self.choose(torch.cat([*there, gist], 1))


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="nearest")
