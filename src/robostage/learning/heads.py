"""Turn what a policy knows into a normalised chunk of actions."""

import math

import torch
from torch import Tensor, nn

_BLOCKS, _WAVES = 3, 4


class _Trunk(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(_BLOCKS)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.first(inputs)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.last(hidden)


def _error(made: Tensor, wanted: Tensor) -> Tensor:
    """Near L1, which follows the usual case where L2 would blend it with the rare one."""
    return nn.functional.smooth_l1_loss(made, wanted, beta=0.05)


class Cloning(nn.Module):
    def __init__(self, known: int, width: int, outputs: int) -> None:
        super().__init__()
        self.trunk = _Trunk(known, width, outputs)

    def loss(self, known: Tensor, actions: Tensor) -> Tensor:
        return _error(self.trunk(known), actions)

    def forward(self, known: Tensor, noise: Tensor, steps: int) -> Tensor:
        return self.trunk(known)


class Diffusion(nn.Module):
    """It predicts the clean chunk, on a cosine schedule. That stays sound with two or three DDIM steps."""

    def __init__(self, known: int, width: int, outputs: int) -> None:
        super().__init__()
        self.trunk = _Trunk(known + outputs + 2 * _WAVES, width, outputs)

    def _denoised(self, known: Tensor, noisy: Tensor, angle: Tensor) -> Tensor:
        """The angle's cosine is the signal's share. Scaled by it, pure noise needn't be learned to be ignored."""
        phases = angle * 2.0 ** torch.arange(_WAVES, device=angle.device)
        return self.trunk(torch.cat([known, angle.cos() * noisy, phases.sin(), phases.cos()], -1))

    def loss(self, known: Tensor, actions: Tensor) -> Tensor:
        # Mostly at high noise, where the images and not the noisy chunk must decide.
        angle = math.pi / 2 * (1 - torch.rand(len(known), 1, device=known.device) ** 3)
        return _error(
            self._denoised(known, angle.cos() * actions + angle.sin() * torch.randn_like(actions), angle), actions
        )

    def forward(self, known: Tensor, noise: Tensor, steps: int) -> Tensor:
        noisy = noise
        for step in range(steps):
            angle, then = (math.pi / 2 * (1 - number / steps) for number in (step, step + 1))
            clean = self._denoised(known, noisy, torch.full_like(known[:, :1], angle))
            noisy = math.cos(then) * clean + math.sin(then) / math.sin(angle) * (noisy - math.cos(angle) * clean)
        return noisy


HEADS = {"bc": Cloning, "diffusion": Diffusion}
