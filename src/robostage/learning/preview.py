"""A sheet that shows what the augmentations do to a take's picture, and to the marks on it."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from robostage.learning.samples import Samples
from robostage.learning.settings import Settings
from robostage.policy.warping import KINDS, random_warp, warp_of, warped, warped_places

_COLUMNS, _CANDIDATES = 7, 16


def write_preview(path: Path, samples: Samples, settings: Settings) -> None:
    """A row for each kind, from one end of its range to the other, and one of draws as training makes them."""
    batch, random = samples.batch([settings.seed], _CANDIDATES), np.random.default_rng(settings.seed)
    apart = np.nan_to_num(np.ptp(batch.marks[:, :, :3], axis=2).sum(-1))  # nothing unless all of them are in view
    best = np.unravel_index(apart.argmax(), apart.shape)
    rows = {
        str(kind): [warp_of(kind, [amount] * 3) for amount in np.linspace(-1, 1, _COLUMNS)]
        for kind in settings.warps or KINDS
    }
    rows["drawn"] = [random_warp(settings.warps or KINDS, random) for _ in range(_COLUMNS)]
    figure = Figure((1.5 * _COLUMNS, 1.5 * len(rows)), layout="constrained")
    for row, (name, warps) in zip(figure.subplots(len(rows), _COLUMNS), rows.items(), strict=True):
        row[0].set_ylabel(name)
        for axes, warp in zip(row, warps, strict=True):
            axes.imshow(warped(batch.frames[best][-1], warp), extent=(-1, 1, 1, -1))
            axes.plot(*warped_places(batch.marks[best][:3], warp).T, "+", color="cyan")
            axes.set(xticks=[], yticks=[], xlim=(-1, 1), ylim=(1, -1))
    figure.savefig(path, dpi=100)
