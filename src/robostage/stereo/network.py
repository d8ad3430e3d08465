"""The matcher and the heads as one network, and as one file."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from robostage.errors import RefusedError
from robostage.stereo.heads import Heads, Sight
from robostage.stereo.matcher import Match, Matcher
from robostage.stereo.model import Sense

_LEAST_PX = 0.25


def image_of(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float() / 255


def halved(maps: Tensor) -> Tensor:
    return functional.avg_pool2d(maps, 2)


def depth_clues(disparity_px: Tensor, trust: Tensor, optics: Tensor) -> Tensor:
    """Nearness and trust. A row of `optics` is a focal length, and that times the baseline."""
    return halved(torch.stack([disparity_px.clamp(min=_LEAST_PX) / optics[:, 1, None, None], trust], 1))


class Network(nn.Module):
    def __init__(self, sense: Sense, classes: int) -> None:
        super().__init__()
        self.sense, self.matcher, self.heads = sense, Matcher(), Heads(max(classes, 1))

    def match(self, left: Tensor, right: Tensor, levels: Tensor) -> Match:
        return self.matcher(image_of(left), image_of(right), levels)

    def see(self, image: Tensor, clues: Tensor, focal_px: Tensor) -> Sight:
        clues = torch.ones_like(image[:, :2]) if self.sense == "mono" else clues
        return self.heads(image, clues[:, :1], clues[:, 1:], focal_px)

    def forward(
        self, left: Tensor, right: Tensor, levels: Tensor, optics: Tensor, sensed: Tensor
    ) -> tuple[Tensor, ...]:
        """`sensed` is a depth camera's disparity and trust."""
        disparity_px, trust = (0 * image_of(left)[:, :2] if self.sense == "mono" else sensed).unbind(1)
        if self.sense == "stereo":
            match = self.match(left, right, levels)
            disparity_px, trust = match.disparity_px, match.trust.sigmoid()
        sight = self.see(halved(image_of(left)), depth_clues(disparity_px, trust, optics), optics[:, 0])
        return disparity_px + 0, trust + 0, sight.masks, sight.heat.sigmoid(), sight.boxes

    def load(self, path: Path, parts: tuple[str, ...]) -> None:
        """Those weights of an exported file whose names start so."""
        graph = onnx.load(path).graph
        stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        for node in graph.node:  # weights that are equal are stored once
            if node.op_type == "Identity" and node.input[0] in stored:
                stored[node.output[0]] = stored[node.input[0]]
        for name, own in self.state_dict().items():
            if name.startswith(parts) and own.is_floating_point():
                if name not in stored or stored[name].shape != own.shape:
                    raise RefusedError(f"{path} is of another version's network, so training can't start from it")
                own.copy_(torch.tensor(stored[name]))
