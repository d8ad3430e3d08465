"""The world model. In each grasp's frame a few of the cloud's points are touched, and the rest is mass."""

import torch
from torch import Tensor, nn

from robostage.grasps.outcomes import OUTCOMES, H
from robostage.learning.layers import Whitening, cross, mlp, unit

PATCH, POINT, WHOLE = 64, 7, 41
UNIT_M, UNIT_RAD = 0.005, 0.1
_PAD_HALF_M, _PAD_LENGTH_M, _JAW_M = 0.016, 0.06, 0.046
_GRID, _WIDTH, _KNOTS = 12, 256, 9


def _normals(cloud: Tensor) -> Tensor:
    """Each Gaussian's shortest axis, either way along it."""
    w, vector = cloud[:, 3:4], cloud[:, 4:7]
    axis = (cloud[:, 7:10].argmin(1, keepdim=True) == torch.arange(3, device=cloud.device)).to(cloud.dtype)
    return axis + 2 * cross(vector, cross(vector, axis) + w * axis)


def _bulk(points: Tensor) -> Tensor:
    """Guesses at the litres in it: between the outermost points along each axis, and by the cells that they fill."""
    low, size = points.amin(0), points.amax(0) - points.amin(0) + 1e-6
    shares, volumes = (points - low) / size, []
    cells = (shares * _GRID).long().clamp(0, _GRID - 1)
    for axis in range(3):
        columns, empty = cells[:, axis - 1] * _GRID + cells[:, axis - 2], points.new_zeros(_GRID**2)
        ends = [empty.scatter_reduce(0, columns, each, "amax") for each in (shares[:, axis], 1 - shares[:, axis])]
        volumes.append((ends[0] + ends[1] - 1).relu().mean())
    filled = points.new_zeros(_GRID**3).scatter(0, columns * _GRID + cells[:, 2], torch.ones_like(shares[:, 0]))
    return 1000 * size[0] * size[1] * size[2] * torch.stack([*volumes, filled.mean()])


def _spread(points: Tensor, weights: Tensor, axes: Tensor) -> tuple[Tensor, Tensor]:
    """Their mean in the object's frame, and their covariance along each grasp's axes."""
    mean = (weights := weights[:, None] / weights.sum()).T @ points
    covariance = axes.transpose(1, 2) @ ((points - mean).T @ (weights * (points - mean))) @ axes
    return mean, covariance.flatten(1)[:, [0, 1, 2, 4, 5, 8]] * 400


def features_of(cloud: Tensor, axes: Tensor, origins: Tensor) -> tuple[Tensor, Tensor]:
    """For each tool, whose axes may be mirrored: the points that each jaw meets first, and what it has to lift."""
    points = cloud[:, :3]

    def placed(point: Tensor) -> Tensor:
        return ((point - origins)[:, None] @ axes)[:, 0]

    x, y, z = (axes[:, :, n] @ points.T - (axes[:, :, n] * origins).sum(1, keepdim=True) for n in range(3))
    outside = (x.abs() - _PAD_HALF_M).relu() + ((z + _PAD_LENGTH_M / 2).abs() - _PAD_LENGTH_M / 2 - 0.003).relu()
    outside = 5 * outside + 100 * (y.abs() - _JAW_M).relu()
    normals, patches, faces = _normals(cloud), [], []
    for side in 1, -1:  # the second jaw is the first, half a turn about z
        scores, rows = (side * y - outside).topk(PATCH, 1)
        normal = normals[rows] @ axes
        normal = normal * torch.where(normal[..., 1:2] * side < 0, -1.0, 1.0)
        own = (
            side * x.gather(1, rows) / 0.012,
            z.gather(1, rows) / 0.015 + 1,
            side * normal[..., 0] * 3,
            normal[..., 2] * 3,
        )
        behind = scores[:, :1] - side * y.gather(1, rows)
        patches.append(
            torch.stack(
                [*own, (behind / 0.002).tanh(), behind.clamp(-0.02, 0.04) * 50, (outside.gather(1, rows) * 100).tanh()],
                -1,
            )
        )
        faces.append(scores[:, :1].clamp(-0.05, 0.05) * 50)
    table, bulk = points[:, 2].min(), _bulk(points)
    middle, spread = _spread(points, torch.ones_like(points[:, 0]), axes)
    foot, foot_spread = _spread(points, ((table - points[:, 2]) / 0.0015).exp(), axes)
    centre, up = placed(torch.zeros_like(middle)), axes[:, 2]
    lever = cross(centre, up) * 25
    whole = [
        *faces,
        centre * 25,
        placed(middle) * 25,
        placed(foot) * 25,
        spread,
        foot_spread,
        up,
        lever,
        lever * bulk[:3].min() * 3,
    ]
    whole += [(origins[:, 2:] - table) * 25, lever.abs()]
    whole += [torch.cat([(bulk + 0.01).log(), table[None] * 25]).expand(origins.shape[0], -1)]
    return torch.stack(patches, 1), torch.cat(whole, 1)


class WorldNetwork(nn.Module):
    """From those features to shifts and rotation vectors along the tool's axes, and the logits of the outcomes."""

    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Sequential(nn.Linear(POINT, 32), nn.ReLU(), nn.Linear(32, 48), nn.ReLU())
        self.whitening, self.first = Whitening(2 * (3 * 48) + WHOLE), nn.Linear(2 * (3 * 48) + WHOLE, _WIDTH)
        self.blocks = nn.ModuleList(nn.Sequential(nn.LayerNorm(_WIDTH), mlp(_WIDTH, _WIDTH, _WIDTH)) for _ in range(2))
        self.last = nn.Linear(_WIDTH, 6 * _KNOTS + len(OUTCOMES))
        # A motion is straight between knots, and starts from nothing.
        between = 1 - (torch.arange(H)[:, None] * _KNOTS / (H - 1) - torch.arange(1, _KNOTS + 1)).abs()
        self.register_buffer("between", between.relu())

    def forward(self, patches: Tensor, whole: Tensor) -> tuple[Tensor, Tensor]:
        each, touching = self.points(patches), 1.001 - patches[..., 4:5].abs()
        touching = touching.square() / touching.square().sum(2, keepdim=True)
        pooled = torch.cat([each.amax(2), each.mean(2), (touching.transpose(2, 3) @ each)[:, :, 0]], -1)
        hidden = self.first(self.whitening(torch.cat([pooled.flatten(1), whole], 1)))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        made = self.last(hidden)
        return self.between @ made[:, len(OUTCOMES) :].reshape(-1, _KNOTS, 6), made[:, : len(OUTCOMES)]


def tools_of(base_rel: Tensor, mount_from_tool: Tensor) -> tuple[Tensor, Tensor]:
    first, second = unit(base_rel[:, 3:6]), unit(base_rel[:, 6:])
    axes = torch.stack([first, second, cross(first, second)], -1)
    return axes @ mount_from_tool[:3, :3], base_rel[:, :3] + axes @ mount_from_tool[:3, 3]


class Deployed(nn.Module):
    """In the published terms: a raw cloud and `base_rel` in, and `target` and the outcomes' chances out."""

    def __init__(self, network: WorldNetwork, mount_from_tool: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mount_from_tool", mount_from_tool)

    def forward(self, cloud: Tensor, base_rel: Tensor) -> tuple[Tensor, Tensor]:
        patches, whole = features_of(cloud, *tools_of(base_rel, self.mount_from_tool))
        motion, logits = self.network(patches, whole)
        shift, turn = (
            each @ self.mount_from_tool[:3, :3].T for each in (motion[..., :3] * UNIT_M, motion[..., 3:] * UNIT_RAD)
        )
        angle = (turn.square().sum(-1, keepdim=True) + 1e-12).sqrt()
        axis, columns = turn / angle, []
        for way in torch.eye(3, device=cloud.device)[:2]:
            across = cross(axis, way.expand_as(axis))
            columns.append(way + angle.sin() * across + (1 - angle.cos()) * cross(axis, across))
        return torch.cat([shift, *columns], -1), logits.softmax(-1)
