"""What a head predicts. Whichever it is, a policy gives changes of the arm's joints, and the gripper's opening."""

import torch
from torch import Tensor, nn

from robostage.learning.kinematics import Chain
from robostage.learning.layers import unit

_RAD_PER_M = 2.5  # so that one least spread suits both


class JointSpace(nn.Module):
    def encode(self, commanded: Tensor, now: Tensor) -> Tensor:
        """Commanded positions are by sample, step and joint, and the present ones by sample and joint."""
        return torch.cat([commanded[..., :-1] - now[:, None, :-1], commanded[..., -1:]], -1)

    def decode(self, predicted: Tensor, now: Tensor) -> Tensor:
        return predicted


class ToolSpace(JointSpace):
    """The tool's position and two of its axes, in the world's frame, from where they are now."""

    def __init__(self, chain: Chain) -> None:
        super().__init__()
        self.chain = chain

    def encode(self, commanded: Tensor, now: Tensor) -> Tensor:
        change = self.chain(commanded.flatten(0, 1)).unflatten(0, commanded.shape[:2]) - self.chain(now)[:, None]
        return torch.cat([_RAD_PER_M * change[:, :, 0], change[:, :, 1:].flatten(2), commanded[..., -1:]], -1)

    def decode(self, predicted: Tensor, now: Tensor) -> Tensor:
        change, here = predicted[..., :9].unflatten(-1, (3, 3)), self.chain(now)[:, None]
        tool = torch.cat([here[:, :, :1] + change[:, :, :1] / _RAD_PER_M, unit(here[:, :, 1:] + change[:, :, 1:])], 2)
        start = now[:, None].expand(-1, predicted.shape[1], -1)
        moved = self.chain.reaching(tool.flatten(0, 1), start.flatten(0, 1)).reshape(start.shape) - start
        return torch.cat([moved[..., :-1], predicted[..., -1:]], -1)
