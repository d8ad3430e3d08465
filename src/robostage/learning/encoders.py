"""Turn images into features. `look` is the costly part, and `combine` is trained on many more samples."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from robostage.learning.goals import MARKS
from robostage.learning.layers import Attention, Whitening, cross, mlp, unit
from robostage.learning.spotter import Patches, Spotter, cell_places
from robostage.learning.triangulation import Sightlines, closeness, triangulated
from robostage.policy.optics import CELL_PX

_FREE_MAPS, _GRID = 3, 4
_PLAN_SIDE, _PLAN_REACH, _PLAN_CHANNELS, _PLAN_CELLS = 5, 0.6, 4, 1.2


class Sizes(NamedTuple):
    views: int
    history: int
    size_px: int
    width: int
    state: int
    features: int


class Encoder(nn.Module, abc.ABC):
    """What it sees in a sample are its sights. `lines` are None for one that knows nothing of calibration."""

    patches: Patches

    def look(self, frames: Tensor, lines: Sightlines | None) -> tuple[Tensor, Tensor]:
        """`frames` are by sample, view, history, row, column and colour. Also gives maps, by sample, view and mark."""
        return self._look(self.patches.of_frames(frames.flatten(0, 1)[:, None]), lines, len(frames))

    def look_at_strips(self, views: Sequence[Tensor], lines: Sightlines | None) -> Tensor:
        """For one sample, from what `resizing` makes of each view."""
        return self._look(self.patches.of_strips([torch.cat(list(views))]), lines, 1)[0]

    @abc.abstractmethod
    def _look(self, patches: Tensor, lines: Sightlines | None, samples: int) -> tuple[Tensor, Tensor]: ...


def _described(peaks: Tensor) -> Tensor:
    """One view's peaks, and the grasp's direction, which is too small a difference of two to be noticed."""
    return torch.cat([peaks.flatten(-2), peaks[..., MARKS - 1, :2] - peaks[..., 0, :2]], -1)


def _by_sample(values: Tensor, samples: int) -> Tensor:
    return values.reshape(samples, -1, *map(int, values.shape[1:]))


class FixedViews(Encoder):
    """All views and frames are channels of one image."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.views, sights = sizes.views, sizes.views * (3 * MARKS + 2)
        self.patches = Patches(sizes.views, sizes.history, sizes.width)
        self.spotter = Spotter(self.patches.outputs, sizes.views * MARKS, sizes.size_px)
        self.norm = Whitening(sights)
        self.mixer = mlp(sights + sizes.state, 4 * sizes.width, sizes.features)

    def look(self, frames: Tensor, lines: Sightlines | None) -> tuple[Tensor, Tensor]:
        return self._look(self.patches.of_frames(frames), lines, len(frames))

    def look_at_strips(self, views: Sequence[Tensor], lines: Sightlines | None) -> Tensor:
        return self._look(self.patches.of_strips(views), lines, 1)[0]

    def _look(self, patches: Tensor, lines: Sightlines | None, samples: int) -> tuple[Tensor, Tensor]:
        logs = self.spotter(patches)[0].unflatten(1, (self.views, MARKS))
        return _described(self.spotter.peaks(logs)).flatten(1), logs

    def combine(self, sights: Tensor, state: Tensor) -> Tensor:
        return self.mixer(torch.cat([self.norm(sights), state], -1))


class ArbitraryViews(Encoder):
    """One CNN makes a token of each view, and a transformer that knows nothing of their order joins them."""

    pooling: Tensor
    hints, more_sights = 2, 0

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        maps, token = MARKS + _FREE_MAPS, 2 * sizes.width
        self.views, sights = sizes.views, 3 * maps + 2 + 2 * _GRID**2 + self.more_sights
        self.patches = Patches(1, sizes.history, sizes.width // 2)
        self.spotter = Spotter(self.patches.outputs, maps, sizes.size_px, self.hints)
        self.layout, self.norm = nn.Conv2d(self.spotter.wide, 2, 1), Whitening(sights)
        self.tokens, self.out = mlp(sights + sizes.state, 3 * sizes.width, token), nn.Linear(token, sizes.features)
        self.layers = nn.Sequential(*(Attention(token) for _ in range(2)))
        self.register_buffer(
            "pooling", nn.functional.adaptive_avg_pool1d(torch.eye(sizes.size_px // CELL_PX // 2), _GRID), False
        )

    def _look(self, patches: Tensor, lines: Sightlines | None, samples: int) -> tuple[Tensor, Tensor]:
        return self._tokens(patches, None, samples)

    def _pooled(self, maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):
            return self.pooling.T @ maps @ self.pooling

    def _tokens(self, patches: Tensor, hints: Tensor | None, samples: int) -> tuple[Tensor, Tensor]:
        logs, _, coarse = self.spotter(patches, hints)
        layout = self._pooled(self.layout(coarse).float()).flatten(1)
        sights = torch.cat([_described(self.spotter.peaks(logs)), layout], 1)
        return _by_sample(sights, samples), _by_sample(logs[:, :MARKS], samples)

    def combine(self, sights: Tensor, state: Tensor) -> Tensor:
        sights = self.norm(sights)
        tokens = self.tokens(torch.cat([sights, state[:, None].expand(-1, sights.shape[1], -1)], -1))
        return self.out(self.layers(tokens).mean(1))


class RayViews(ArbitraryViews):
    """The same, with each cell's line of sight in Plücker's coordinates. The transformer must learn to cross them."""

    hints, more_sights = 6, 6 * MARKS

    def _look(self, patches: Tensor, lines: Sightlines | None, samples: int) -> tuple[Tensor, Tensor]:
        assert lines
        embedded = torch.cat([lines.rays, cross(lines.origins[:, :, None, None], lines.rays) / 3], -1)
        sights, logs = self._tokens(patches, embedded[:, :, ::2, ::2].flatten(2, 3).flatten(0, 1), samples)
        with torch.autocast(patches.device.type, enabled=False):
            sights = torch.cat([sights, (logs.exp() @ embedded.flatten(2, 3)).flatten(2)], -1)
        if self.training:  # sights of all batches are remembered together, so one that has lost views repeats others
            sights = sights[:, torch.arange(self.views) % sights.shape[1]]
        return sights, logs


class Keypoints(Encoder):
    """Finds each mark in each view and triangulates it, so nothing after the CNN depends on where the cameras are.

    Around the grasp and the release it also draws a plan, level and square to the world, which shows how things lie.
    """

    grid: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        sights, self._features = 4 * MARKS + 2 * _PLAN_SIDE**2 * _PLAN_CHANNELS, sizes.features
        self.patches = Patches(1, sizes.history, sizes.width // 2)
        self.spotter = Spotter(self.patches.outputs, MARKS, sizes.size_px, 5)
        self.plan = nn.Linear(self.spotter.heat.in_channels, _PLAN_CHANNELS)
        self.norm = Whitening(sights + 3 * MARKS)
        self.mixer = mlp(sights + 3 * MARKS + sizes.state, 4 * sizes.width, sizes.features)
        self.register_buffer("grid", nn.functional.pad(_PLAN_REACH * cell_places(_PLAN_SIDE), (0, 1)), False)

    def _hints(self, lines: Sightlines) -> Tensor:
        """What holds from any viewpoint: how near a ray passes to the tool, and where it crosses the grasps' level."""
        rays, origins = (
            unit(lines.rays[:, :, ::2, ::2] + lines.rays[:, :, 1::2, 1::2]).flatten(2, 3),
            lines.origins[:, :, None],
        )
        missed2 = cross(lines.tool[:, None, None] - origins, rays).square().sum(-1, keepdim=True)
        level = origins[..., :2] + rays[..., :2] * (origins[..., 2:] - lines.usual[0, 2]) / (-rays[..., 2:]).clamp(
            min=0.05
        )
        near, nearer = (missed2 / -2).exp(), (missed2 * -4).exp()
        return torch.cat([(level / 3).tanh(), near, nearer, near * lines.opening[:, None, None]], -1).flatten(0, 1)

    def _look(self, patches: Tensor, lines: Sightlines | None, samples: int) -> tuple[Tensor, Tensor]:
        assert lines
        logs, fine, _ = self.spotter(patches, self._hints(lines))
        logs, drawn = _by_sample(logs, samples), _by_sample(self.plan(fine.flatten(2).transpose(1, 2)).float(), samples)
        with torch.autocast(patches.device.type, enabled=False):
            points, agreement = triangulated(logs, lines)
            with torch.no_grad():
                missed = closeness(lines, (points[:, :2, None] + self.grid).flatten(1, 2), lines.rays.flatten(2, 3))
                shares = missed.neg_().add_(_PLAN_CELLS**2).relu_()
            seen = shares @ nn.functional.pad(drawn, (0, 1), value=1.0)
            seen = (seen / (seen[..., -1:] + 0.5)).unflatten(2, (2, -1))
            seen = (seen * (agreement[:, :, :2, None, None].detach() + 0.05)).sum(1)
            plans = seen[..., :-1] / (seen[..., -1:] + 0.01)
            return torch.cat([points.flatten(1), agreement.mean(1), plans.flatten(1)], 1), logs

    def combine(self, sights: Tensor, state: Tensor) -> Tensor:
        """The tool's mark, against where the tool is known to be, tells how the calibration errs."""
        points, tool = sights[:, : 3 * MARKS].unflatten(1, (MARKS, 3)), state[:, None, -3:]
        apart = torch.cat([points[:, :3] - tool, points[:, 3:] - points[:, :1]], 1)
        change = self.mixer(torch.cat([self.norm(torch.cat([sights, (2 * apart).tanh().flatten(1)], 1)), state], 1))
        goals = nn.functional.pad(points[:, :2], (0, 6)).flatten(1)
        return change + nn.functional.pad(goals, (0, self._features - int(goals.shape[1])))


ENCODERS = {"fixed": FixedViews, "arbitrary": ArbitraryViews, "rays": RayViews, "keypoints": Keypoints}
