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
from robostage.learning.resizing import OPSET, resizing_graph
from robostage.learning.samples import Batch
from robostage.policy.card import METADATA_KEY, Card
from robostage.policy.runtime import Policy

MOST_DIFFERENCE = 1e-4


class _Deployed(nn.Module):
    """For one observation."""

    def __init__(self, network: Network, steps: int) -> None:
        super().__init__()
        self.network, self._steps = network, steps

    def forward(self, joints: Tensor, noise: Tensor, *strips: Tensor) -> Tensor:
        return self.network.act(self.network.encoder.look_at_strips(strips), joints[None], noise[None], self._steps)[0]


def _model_of(network: Network, card: Card, joints: Tensor) -> onnx.ModelProto:
    resizing, names = resizing_graph(card.size_px, card.history), [f"view{n}" for n in range(len(card.views))]
    shape = [each.dim_value for each in resizing.output[0].type.tensor_type.shape.dim]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _Deployed(network, card.sampling_steps).eval(),
            (joints, torch.zeros(network.shape), *(torch.zeros(shape, dtype=torch.uint8) for _ in names)),
            written := io.BytesIO(),
            input_names=["joints", "noise", *(f"{name}_strips" for name in names)],
            output_names=["actions"],
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(written.getvalue())
    for node in model.graph.node:
        node.doc_string = ""  # it holds paths on the machine that trained it
    for name in names:
        own = onnx.compose.add_prefix_graph(resizing, f"{name}_")
        for node in own.node:
            node.input[:] = [name if each == own.input[0].name else each for each in node.input]
        own.input[0].name = name
        for dimension in own.input[0].type.tensor_type.shape.dim[1:3]:
            dimension.dim_param = f"{name}_{dimension.dim_param}"
        model.graph.CopyFrom(onnx.compose.merge_graphs(own, model.graph, [(f"{name}_strips",) * 2], name="policy"))
    return model


def export(network: Network, card: Card, example: Batch, path: Path) -> float:
    """Returns the largest difference of the file's actions from torch's, on the example's samples."""
    model = _model_of(network.cpu().eval(), card, example.joints[0])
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
