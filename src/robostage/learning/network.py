"""A policy's network: any encoder with any head, and the scales of what goes in and comes out."""

from typing import Any

import torch
from torch import Tensor, nn

from robostage.learning.action_spaces import JointSpace, ToolSpace
from robostage.learning.backbones import Backbone
from robostage.learning.encoders import ENCODERS, Sizes
from robostage.learning.goals import MARKED_GOALS, MARKS
from robostage.learning.heads import HEADS
from robostage.learning.kinematics import Chain
from robostage.learning.layers import cross, unit
from robostage.learning.samples import Batch
from robostage.learning.settings import Settings
from robostage.learning.triangulation import Sightlines
from robostage.policy.optics import Optics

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


class Network(nn.Module):
    usual: Tensor

    def __init__(self, settings: Settings, views: int, chain: Chain | None, usual: Batch) -> None:
        """`usual` gives the scales."""
        super().__init__()
        assert settings.width
        self.chain, self.has_goals, width = chain, settings.aux == "on", settings.width
        self.space = ToolSpace(chain) if chain and settings.actions == "tool" else JointSpace()
        actions = self.space.encode(usual.actions, usual.joints[:, -1])
        self.shape, joints = tuple(actions.shape[1:]), usual.joints.shape[-1]
        self.position = _Scale(usual.joints[:, -1], _LEAST_SPREAD["position"])
        self.motion = _Scale(usual.joints.diff(dim=1), _LEAST_SPREAD["motion"])
        self.action = _Scale(actions, _LEAST_SPREAD["action"])
        # The first steps of a chunk are tiny, and would be all noise on their own scale.
        self.action.spread = torch.maximum(self.action.spread, self.action.spread.amax(0) / 2)
        self.centre = _Scale(usual.goals[:, 2, 0].nan_to_num(), REACH_M)
        if settings.is_calibrated:  # or its space would be squashed
            self.centre.spread.fill_(REACH_M)
            to_come = usual.goals[(usual.goals[:, 0, 0] - usual.goals[:, 2, 0]).norm(dim=-1) > REACH_M / 2]
            marks = self.centre(torch.cat([to_come[:, MARKED_GOALS, 0], to_come.new_full((1, MARKS, 3), torch.nan)]))
            self.register_buffer("usual", marks.nanmedian(0).values.nan_to_num())
        features = 18 if self.has_goals else max(2 * width, 18)
        sizes = Sizes(views, settings.history, settings.size, width, joints + 3 * bool(chain), features)
        self.encoder: Any = ENCODERS[settings.encoder](sizes)
        if settings.backbone:
            own, stacked = self.encoder.patches, views if settings.encoder == "fixed" else 1
            own.backbone = Backbone(settings.backbone, settings.tune_backbone, stacked, own.outputs, settings.size)
        known = settings.history * joints + (51 if self.has_goals else features)
        self.head: Any = HEADS[settings.head](known, 6 * width, self.shape)

    def scaled(self, poses: Tensor) -> Tensor:
        """Positions and axes, in the network's units."""
        return torch.cat([self.centre(poses[..., :1, :]), poses[..., 1:, :]], -2)

    def sightlines(self, joints: Tensor, optics: Optics | None) -> Sightlines | None:
        if not (optics and self.chain):
            return None
        links, side = self.chain.world_from_links(joints[:, -1]), int(optics.rays.shape[2])
        cameras = links.gather(1, optics.links[..., None, None].expand(-1, -1, 4, 4)) @ optics.link_from_camera
        rays = unit(optics.rays.flatten(2, 3) @ cameras[..., :3, :3].transpose(2, 3))
        origins, tool = self.centre(cameras[..., :3, 3]), self.centre(links[:, -1, :3, 3])
        return Sightlines(
            origins, rays.reshape(int(rays.shape[0]), -1, side, side, 3), tool, joints[:, -1, -1:] * 20 - 1, self.usual
        )

    def features(self, sights: Tensor, joints: Tensor) -> Tensor:
        """With the auxiliary target, these are the poses in which it will grasp and let go."""
        tool = [self.centre(self.chain(joints[:, -1])[:, 0])] if self.chain else []
        return self.encoder.combine(sights, torch.cat([self.position(joints[:, -1]), *tool], -1))

    def known(self, features: Tensor, joints: Tensor) -> Tensor:
        parts = [self.position(joints[:, -1]), self.motion(joints[:, 1:] - joints[:, :-1]), features]
        if self.has_goals and self.chain:
            goals, tool = features.unflatten(1, (2, 3, 3)), self.scaled(self.chain(joints[:, -1]))[:, None]
            away, turn_rad = goals[:, :, 0] - tool[:, :, 0], cross(tool[:, :, 1:], goals[:, :, 1:]).sum(2)
            parts += [tool, away, (away / _NEAR).tanh(), turn_rad, (turn_rad / _NEAR_RAD).tanh()]
        return torch.cat([part.flatten(1) for part in parts], -1)

    def act(self, sights: Tensor, joints: Tensor, noise: Tensor, steps: int) -> Tensor:
        chunk = self.head(self.known(self.features(sights, joints), joints), noise.flatten(1), steps)
        return self.space.decode(self.action.undo(chunk.unflatten(1, self.shape)), joints[:, -1])

    def forward(
        self, frames: Tensor, joints: Tensor, noise: Tensor, steps: int, optics: Optics | None = None
    ) -> Tensor:
        return self.act(self.encoder.look(frames, self.sightlines(joints, optics))[0], joints, noise, steps)
