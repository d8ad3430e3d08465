"""A policy's network: any encoder with any head, and the scales of what goes in and comes out."""

from typing import Any

import torch
from torch import Tensor, nn

from robostage.learning.encoders import ENCODERS
from robostage.learning.heads import HEADS
from robostage.learning.kinematics import ToolPose, cross
from robostage.learning.samples import Batch
from robostage.learning.settings import Settings

REACH_M = 0.1
"""The unit of positions inside the network."""
_NEAR, _NEAR_RAD = 0.25, 0.2
_LEAST_SPREAD = {"position": 0.05, "motion": 2e-3, "action": 0.025}  # a joint that never moved has none


class _Scale(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, values: Tensor, least: float) -> None:
        super().__init__()
        self.register_buffer("mean", values.mean(0))
        self.register_buffer("spread", (values - self.mean).square().mean(0).sqrt().clamp(min=least))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread

    def undo(self, values: Tensor) -> Tensor:
        return values * self.spread + self.mean


def deltas(actions: Tensor, joints: Tensor) -> Tensor:
    """Commanded positions as a policy gives them: changes of the arm's joints, and the gripper's opening."""
    return torch.cat([actions[..., :-1] - joints[:, -1:, :-1], actions[..., -1:]], -1)


class Network(nn.Module):
    def __init__(self, settings: Settings, views: int, tool: ToolPose | None, usual: Batch) -> None:
        """`usual` gives the scales. Without `tool` there is no auxiliary target."""
        super().__init__()
        assert settings.width
        self.tool, self.shape, width = tool, tuple(usual.actions.shape[1:]), settings.width
        self.position = _Scale(usual.joints[:, -1], _LEAST_SPREAD["position"])
        self.motion = _Scale(usual.joints.diff(dim=1), _LEAST_SPREAD["motion"])
        self.action = _Scale(deltas(usual.actions, usual.joints), _LEAST_SPREAD["action"])
        # The first steps of a chunk are tiny, and would be all noise on their own scale.
        self.action.spread = torch.maximum(self.action.spread, self.action.spread.amax(0) / 2)
        self.centre = _Scale(usual.goals[:, 2, 0].nan_to_num(), REACH_M)
        joints, features = self.shape[1], 18 if tool else 2 * width
        self.encoder: Any = ENCODERS[settings.encoder](
            views, settings.history, settings.size, width, joints + 3 * bool(tool), features
        )
        known = settings.history * joints + (51 if tool else features)
        self.head: Any = HEADS[settings.head](known, 6 * width, self.shape[0] * joints)

    def scaled(self, poses: Tensor) -> Tensor:
        """Positions and axes, in the network's units."""
        return torch.cat([self.centre(poses[..., :1, :]), poses[..., 1:, :]], -2)

    def features(self, sights: Tensor, joints: Tensor) -> Tensor:
        """With the auxiliary target, these are the poses in which it will grasp and let go."""
        tool = [self.centre(self.tool(joints[:, -1])[:, 0])] if self.tool else []
        return self.encoder.combine(sights, torch.cat([self.position(joints[:, -1]), *tool], -1))

    def known(self, features: Tensor, joints: Tensor) -> Tensor:
        parts = [self.position(joints[:, -1]), self.motion(joints[:, 1:] - joints[:, :-1]), features]
        if self.tool:
            goals, tool = features.unflatten(1, (2, 3, 3)), self.scaled(self.tool(joints[:, -1]))[:, None]
            away = goals[:, :, 0] - tool[:, :, 0]
            turn_rad = cross(tool[:, :, 1:], goals[:, :, 1:]).sum(2)
            parts += [tool, away, (away / _NEAR).tanh(), turn_rad, (turn_rad / _NEAR_RAD).tanh()]
        return torch.cat([part.flatten(1) for part in parts], -1)

    def act(self, sights: Tensor, joints: Tensor, noise: Tensor, steps: int) -> Tensor:
        chunk = self.head(self.known(self.features(sights, joints), joints), noise.flatten(1), steps)
        return self.action.undo(chunk.unflatten(1, self.shape))

    def forward(self, frames: Tensor, joints: Tensor, noise: Tensor, steps: int) -> Tensor:
        return self.act(self.encoder.look(frames)[0], joints, noise, steps)
