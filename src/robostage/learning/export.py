"""A trained network as one ONNX file, with its resizing, its scales, its unrolled sampler and its card inside."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from robostage import files
from robostage.errors import RefusedError
from robostage.learning.network import Network
from robostage.learning.samples import Batch
from robostage.policy import shrinking
from robostage.policy.card import METADATA_KEY, Card
from robostage.policy.runtime import Policy

MOST_DIFFERENCE = 1e-4


class Deployed(nn.Module):
    """For one observation, with each view's frames at any size."""

    def __init__(self, network: Network, card: Card) -> None:
        super().__init__()
        self.network, self._size_px, self._history, self._steps = (
            network,
            card.size_px,
            card.history,
            card.sampling_steps,
        )

    def _shrunk(self, frames: Tensor) -> Tensor:
        """A row for each column of pixels. ONNX Runtime is fast only at picking rows, and at transposing matrices."""
        size_px, count = self._size_px, shrinking.SAMPLES
        counting = torch.arange(count * size_px).reshape(size_px, count).T
        rows, columns = (shrinking.sampled(counting, frames.shape[axis], size_px) for axis in (1, 2))
        by_column = [frames.flatten(2).index_select(1, own).flatten(0, 1).T.reshape(-1, size_px) for own in rows]
        channels = torch.arange(3 * self._history).reshape(3, -1).T.flatten()
        picks = [(own[:, None] * len(channels) + channels).flatten() for own in columns]
        first, *others = (each.index_select(0, own).float() for each in by_column for own in picks)
        return (sum(others, first) * (1 / count**2) + 0.5).floor().reshape(size_px, -1)

    def forward(self, joints: Tensor, noise: Tensor, *views: Tensor) -> Tensor:
        shape = 1, 3 * self._history * len(views), self._size_px, self._size_px
        images = torch.cat([self._shrunk(view) for view in views], 1).T.reshape(shape)
        return self.network.act(self.network.encoder.look_at(images)[0], joints[None], noise[None], self._steps)[0]


def export(network: Network, card: Card, example: Batch, path: Path) -> float:
    """Returns the largest difference of the file's actions from torch's, on the example's samples."""
    network, names = network.cpu().eval(), [f"view{number}" for number in range(len(card.views))]
    inputs = example.joints[0], torch.zeros(network.shape), *example.frames[0]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            Deployed(network, card).eval(),
            inputs,
            written := io.BytesIO(),
            input_names=["joints", "noise", *names],
            output_names=["actions"],
            dynamic_axes={name: {1: f"{name}_height", 2: f"{name}_width"} for name in names},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(written.getvalue())
    for node in model.graph.node:
        node.doc_string = ""  # it holds paths on the machine that trained it
    onnx.helper.set_model_props(model, {METADATA_KEY: card.model_dump_json()})
    files.partial_path(path).write_bytes(model.SerializeToString())
    policy = Policy(files.partial_path(path), "cpu")
    with torch.no_grad():
        noise = torch.from_numpy(policy.noise).expand(len(example.joints), -1, -1)
        wanted = network(example.frames, example.joints, noise, card.sampling_steps).numpy()
    made = [
        policy.actions(frames.numpy(), joints.numpy())
        for frames, joints in zip(example.frames, example.joints, strict=True)
    ]
    if not (difference := float(np.abs(made - wanted).max())) <= MOST_DIFFERENCE:
        files.partial_path(path).unlink()
        raise RefusedError(
            f"the exported policy's actions differ from torch's by {difference:.2g}, so {path} was not written"
        )
    files.commit(path)
    return difference
