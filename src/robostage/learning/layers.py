"""Small parts that encoders and heads share. Each can be exported."""

import torch
from torch import Tensor, nn


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, outputs)
    )


def cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def unit(vectors: Tensor) -> Tensor:
    return vectors / (vectors.square().sum(-1, keepdim=True) + 1e-12).sqrt()


def solved(matrix: Tensor, wanted: Tensor, size: int) -> Tensor:
    """For small positive definite matrices, by Gauss and Jordan's elimination. ONNX has no solver."""
    table, ones = torch.cat([matrix, wanted[..., None]], -1), torch.eye(size, device=matrix.device)
    for n in range(size):
        row = table[..., n : n + 1, :]
        table = table - (table[..., n : n + 1] - ones[:, n : n + 1]) * (row / row[..., n : n + 1])
    return table[..., size]


class Whitening(nn.BatchNorm1d):
    """Of the last axis, however long the others are."""

    def __init__(self, width: int) -> None:
        super().__init__(width, affine=False)

    def forward(self, values: Tensor) -> Tensor:
        if self.training:
            return super().forward(values.flatten(0, -2)).view_as(values)
        return (values - self.running_mean) / (self.running_var + self.eps).sqrt()


class Attention(nn.Module):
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
