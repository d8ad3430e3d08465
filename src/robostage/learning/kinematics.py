"""The arm's kinematics, forward and inverse, inside a network."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from robostage.learning.layers import cross, solved
from robostage.rig.urdf import TOOL, Robot

_NEWTON_STEPS, _MOST_STEP_RAD, _DAMPING_M2, _LEVER_M = 5, 0.5, 1e-4, 0.2


class Chain(nn.Module):
    """From the world to the tool. The last of the joints is the gripper."""

    terms: Tensor
    drivers: Tensor
    turns: Tensor
    slides: Tensor

    def __init__(self, robot: Robot, joint_names: Sequence[str]) -> None:
        """A joint's pose is a sum of constant matrices, weighted by 1, its sine, 1 - its cosine, and its value."""
        super().__init__()
        joints, terms = robot.joints_above(TOOL), []
        turns, slides = ([j.axis * (j.kind == kind) for j in joints] for kind in ("revolute", "prismatic"))
        for joint, turn_axis, slide_axis in zip(joints, turns, slides, strict=True):
            turn, slide = np.zeros((2, 4, 4))
            turn[:3, :3], slide[:3, 3] = np.cross(np.eye(3), turn_axis), slide_axis
            terms.append((joint.parent_from_joint @ np.array([np.eye(4), turn, turn @ turn, slide])).reshape(4, 16))
        drivers = [[name == joint.name for name in joint_names] for joint in joints]
        for name, values in {"terms": terms, "drivers": drivers, "turns": turns, "slides": slides}.items():
            self.register_buffer(name, torch.tensor(np.array(values), dtype=torch.float32), False)

    def _steps(self, joints: Tensor) -> Tensor:
        values = self.drivers @ joints.T
        weights = torch.stack([torch.ones_like(values), values.sin(), 1 - values.cos(), values], -1)
        return (weights @ self.terms).unflatten(-1, (4, 4))

    def forward(self, joints: Tensor) -> Tensor:
        """The tool's position, its x axis and its z axis."""
        *others, last = self._steps(joints).unbind()
        columns = last[..., [3, 0, 2]]
        for step in reversed(others):
            columns = step @ columns
        return columns[:, :3].transpose(1, 2)

    def world_from_links(self, joints: Tensor) -> Tensor:
        """By sample and link, from the world itself to the tool."""
        links = [torch.eye(4, device=joints.device).expand(joints.shape[0], 4, 4)]
        for step in self._steps(joints).unbind():
            links.append(links[-1] @ step)
        return torch.stack(links, 1)

    def reaching(self, tool: Tensor, joints: Tensor) -> Tensor:
        """Joints near these that give the tool such a pose as `forward` does. Damping bounds them if none can."""
        wanted, count = _with_y(tool[:, 1:]), self.drivers.shape[1]
        for _ in range(_NEWTON_STEPS):
            links = self.world_from_links(joints)[:, 1:, :3]
            turns, slides = ((links[..., :3] @ axes[..., None])[..., 0] for axes in (self.turns, self.slides))
            here = links[:, -1].transpose(1, 2)
            rates = self.drivers.T @ torch.cat(
                [cross(turns, here[:, 3:] - links[..., 3]) + slides, _LEVER_M * turns], -1
            )
            error = torch.cat([tool[:, 0] - here[:, 3], _LEVER_M / 2 * cross(here[:, :3], wanted).sum(1)], -1)
            matrix = rates @ rates.transpose(1, 2) + _DAMPING_M2 * torch.eye(count, device=joints.device)
            change = solved(matrix, (rates @ error[..., None])[..., 0], count)
            joints = joints + change / (change.abs().amax(-1, keepdim=True) / _MOST_STEP_RAD).clamp(min=1)
        return joints


def _with_y(axes: Tensor) -> Tensor:
    return torch.stack([axes[:, 0], cross(axes[:, 1], axes[:, 0]), axes[:, 1]], 1)
