"""The tool's pose from the joints, inside a network."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from robostage.rig.urdf import TOOL, Robot


def cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


class ToolPose(nn.Module):
    terms: Tensor
    columns: Tensor

    def __init__(self, robot: Robot, joint_names: Sequence[str]) -> None:
        """A joint's pose is a sum of constant matrices, weighted by 1, its sine, 1 - its cosine, and its value."""
        super().__init__()
        joints, terms = robot.joints_above(TOOL), []
        for joint in joints:
            turn, slide = np.zeros((2, 4, 4))
            turn[:3, :3] = np.cross(np.eye(3), joint.axis) * (joint.kind == "revolute")
            slide[:3, 3] = joint.axis * (joint.kind == "prismatic")
            terms.append(joint.parent_from_joint @ np.array([np.eye(4), turn, turn @ turn, slide]))
        self.register_buffer("terms", torch.tensor(np.array(terms), dtype=torch.float32).flatten(2), False)
        self.register_buffer(
            "columns", torch.tensor([joint_names.index(j.name) if j.kind != "fixed" else 0 for j in joints]), False
        )

    def forward(self, joints: Tensor) -> Tensor:
        """Its position, its x axis and its z axis."""
        values = joints[:, self.columns].T
        weights = torch.stack([torch.ones_like(values), values.sin(), 1 - values.cos(), values], -1)
        steps = (weights @ self.terms).unflatten(-1, (4, 4))
        columns = steps[-1][..., [3, 0, 2]]
        for number in reversed(range(len(self.terms) - 1)):
            columns = steps[number] @ columns
        return columns[:, :3].transpose(1, 2)
