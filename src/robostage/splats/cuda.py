"""The training loop's two needs on a GPU, by gsplat and torch."""

from collections.abc import Sequence
from typing import Any

import gsplat
import torch
from torch import Tensor

from robostage.splats import likeness
from robostage.splats.cloud import Cloud, joined
from robostage.splats.projection import BLUR_PX2
from robostage.splats.view import View, Window, cropped


def draw(clouds: Sequence[Cloud], view: View, window: Window, sheens: int) -> tuple[Tensor, Any]:
    """Also a function that gives the first cloud's pulls, once the gradients have been worked out."""
    cloud, matrix = joined(clouds, torch.cat), view.lens.matrix.copy()
    matrix[:2, 2] += 0.5  # where gsplat has the first pixel's centre
    images, _, about = gsplat.rasterization(
        cloud.means_m,
        cloud.wxyz,
        cloud.log_scales.exp(),
        cloud.logits.sigmoid(),
        torch.cat([cloud.colours[:, None], cloud.sheens.mT], 1),
        cloud.means_m.new_tensor(view.camera_from_world)[None],
        cloud.means_m.new_tensor(matrix)[None],
        *view.lens.size_px,
        near_plane=view.near_m,
        eps2d=BLUR_PX2,
        sh_degree=round((min(sheens, cloud.sheens.shape[2]) + 1) ** 0.5) - 1,
        packed=False,
        absgrad=True,
    )
    return cropped(images[0], window), lambda: about["means2d"].absgrad[0, : clouds[0].size]


def _blurred(pictures: Sequence[Tensor]) -> Tensor:
    planes = torch.stack(list(pictures)).permute(0, 3, 1, 2).contiguous()  # or cuDNN may round to TF32
    window = planes.new_tensor(likeness.WINDOW).expand(3, 1, -1, -1)
    for each in window, window.mT:
        planes = torch.nn.functional.conv2d(planes, each, padding="same", groups=3)
    return planes.permute(0, 2, 3, 1)


def loss_slope(made: Tensor, true: Tensor) -> Tensor:
    slopes = likeness.similarity(*_blurred(likeness.moments(made, true)))[1:]
    return likeness.loss_slope(made, true, *_blurred(slopes))
