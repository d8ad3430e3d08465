"""The training loop's two needs on a CPU: a picture that has gradients, and the loss's slope."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from robostage.control.compiled import compiled_inner, compiled_parallel
from robostage.splats import likeness
from robostage.splats.cloud import Cloud
from robostage.splats.raster import Drawing
from robostage.splats.view import View, Window

_moments, _similarity = compiled_inner(likeness.moments), compiled_inner(likeness.similarity)
_loss_slope = compiled_inner(likeness.loss_slope)


class _Draw(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, drawing: Drawing, pulls: list[Tensor], *parts: Tensor) -> Tensor:
        context.drawing, context.pulls = drawing, pulls
        return torch.from_numpy(drawing.image)

    @staticmethod
    def backward(context: Any, of_image: Tensor) -> Any:
        of_cloud, pulls = context.drawing.back(of_image.contiguous().numpy())
        context.pulls.append(torch.from_numpy(pulls))
        return None, None, *map(torch.from_numpy, of_cloud[:6])


def draw(clouds: Sequence[Cloud], view: View, window: Window, sheens: int) -> tuple[Tensor, Any]:
    """Also a function that gives the first cloud's pulls, once the gradients have been worked out."""
    drawing, pulls = Drawing([c.each(lambda part: part.detach().numpy()) for c in clouds], view, window, sheens), []  # type: ignore[var-annotated]
    return _Draw.apply(drawing, pulls, *clouds[0][:6]), pulls.pop


@compiled_parallel
def _products(made: Any, true: Any, out: Any) -> None:
    for i in prange(len(made)):
        _, _, out[0, i], out[1, i] = _moments(made[i], true[i])


@compiled_parallel
def _slopes(made: Any, true: Any, squares: Any, product: Any, out: Any) -> None:
    for i in prange(len(made)):
        _, out[0, i], out[1, i], out[2, i] = _similarity(made[i], true[i], squares[i], product[i])


@compiled_parallel
def _total(made: Any, true: Any, by_mean: Any, by_squares: Any, by_product: Any, out: Any) -> None:
    for i in prange(len(made)):
        out[0, i] = _loss_slope(made[i], true[i], by_mean[i], by_squares[i], by_product[i])


def _each_pixel(kernel: Any, count: int, *pictures: Any) -> Any:
    out = np.empty((count, pictures[0].size), np.float32)
    kernel(*(each.ravel() for each in pictures), out)
    return out.reshape(count, *pictures[0].shape)


def loss_slope(made: Tensor, true: Tensor) -> Tensor:
    """In three passes, where torch would make forty."""
    pair = made.numpy(), true.numpy()
    slopes = _each_pixel(_slopes, 3, *map(likeness.blurred, (*pair, *_each_pixel(_products, 2, *pair))))
    return torch.from_numpy(_each_pixel(_total, 1, *pair, *map(likeness.blurred, slopes))[0])
