"""Turn what a policy knows into a normalised chunk of actions."""

import math

import torch
from torch import Tensor, nn

from robostage.learning.layers import Attention, mlp

_BLOCKS, _WAVES = 3, 4
_STYLE, _STYLE_WEIGHT, _STEPS_A_TOKEN, _KNOWN_TOKENS = 8, 1.0, 8, 2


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
    def __init__(self, known: int, width: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.trunk = _Trunk(known, width, math.prod(shape))

    def loss(self, known: Tensor, actions: Tensor) -> Tensor:
        return _error(self.trunk(known), actions)

    def forward(self, known: Tensor, noise: Tensor, steps: int) -> Tensor:
        return self.trunk(known)


class Diffusion(nn.Module):
    """It predicts the clean chunk, on a cosine schedule. That stays sound with two or three DDIM steps."""

    def __init__(self, known: int, width: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.trunk = _Trunk(known + math.prod(shape) + 2 * _WAVES, width, math.prod(shape))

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


class Act(nn.Module):
    """Action Chunking with Transformers: a conditional VAE whose decoder has a query for each part of the chunk.

    In training a style, drawn from the chunk itself, takes up what differs between demonstrations. Later it is zero.
    """

    def __init__(self, known: int, width: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        token, parts, self._outputs = width // 3, math.ceil(shape[0] / _STEPS_A_TOKEN), math.prod(shape)
        self.part = _STEPS_A_TOKEN * shape[1]
        self.context, self.style = mlp(known, width, _KNOWN_TOKENS * token), nn.Linear(_STYLE, token)
        self.queries = nn.Parameter(0.5 * torch.randn(parts, token))
        self.reader, self.posterior = nn.Linear(self.part, token), nn.Linear(token, 2 * _STYLE)
        self.encoder = nn.Sequential(Attention(token), nn.LayerNorm(token))
        self.decoder = nn.Sequential(*(Attention(token) for _ in range(2)), nn.Linear(token, self.part))

    def _decoded(self, context: Tensor, style: Tensor) -> Tensor:
        tokens = torch.cat([context, self.queries + self.style(style)[:, None]], 1)
        return self.decoder(tokens)[:, _KNOWN_TOKENS:].flatten(1)[:, : self._outputs]

    def loss(self, known: Tensor, actions: Tensor) -> Tensor:
        context = self.context(known).unflatten(1, (_KNOWN_TOKENS, -1))
        parts = nn.functional.pad(actions, (0, -self._outputs % self.part)).unflatten(1, (-1, self.part))
        read = self.encoder(torch.cat([context, self.reader(parts) + self.queries], 1))
        mean, log_variance = self.posterior(read[:, 0]).chunk(2, -1)
        style = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1).mean() / 2
        return _error(self._decoded(context, style), actions) + _STYLE_WEIGHT * divergence

    def forward(self, known: Tensor, noise: Tensor, steps: int) -> Tensor:
        return self._decoded(self.context(known).unflatten(1, (_KNOWN_TOKENS, -1)), torch.zeros_like(known[:, :_STYLE]))


HEADS = {"bc": Cloning, "diffusion": Diffusion, "act": Act}
