"""A trained network as one ONNX file, with its resizing, its scales, its unrolled sampler and its card inside."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from robostage import files
from robostage.errors import RefusedError
from robostage.learning.network import Network
from robostage.learning.resizing import OPSET, resizing_each, resizing_graph
from robostage.learning.samples import Batch
from robostage.policy.card import LEAST_VIEWS, METADATA_KEY, Card
from robostage.policy.optics import CELL_PX, Optics
from robostage.policy.runtime import Policy

MOST_DIFFERENCE = 1e-4
type Axes = dict[str, dict[int, str]]


class _Deployed(nn.Module):
    """For one observation. A calibration-aware policy has its optics, and then the strips of all its views as one."""

    def __init__(self, network: Network, card: Card) -> None:
        super().__init__()
        self.network, self._steps, self._is_calibrated = network, card.sampling_steps, card.is_calibrated

    def forward(self, joints: Tensor, noise: Tensor, *more: Tensor) -> Tensor:
        optics, strips = (Optics(*(each[None] for each in more[:3])), more[3:]) if self._is_calibrated else (None, more)
        sights = self.network.encoder.look_at_strips(strips, self.network.sightlines(joints[None], optics))
        return self.network.act(sights, joints[None], noise[None], self._steps)[0]


def _traced(
    module: nn.Module,
    example: Sequence[Tensor],
    inputs: list[str],
    outputs: list[str],
    axes: Axes | None,
    fold: bool = True,
) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        names = {"input_names": inputs, "output_names": outputs, "dynamic_axes": axes, "do_constant_folding": fold}
        torch.onnx.export(
            module.eval(), tuple(example), written := io.BytesIO(), opset_version=OPSET, dynamo=False, **names
        )
    model = onnx.load_from_string(written.getvalue())
    for node in model.graph.node:
        node.doc_string = ""  # it holds paths on the machine that trained it
    return model


def write_partial(
    path: Path,
    module: nn.Module,
    example: Sequence[Tensor],
    inputs: list[str],
    outputs: list[str],
    metadata: dict[str, str],
    axes: Axes | None = None,
    fold: bool = True,
) -> Path:
    """Returns where it waits for `commit_if_alike`. Unless it may `fold` them, the weights keep their names."""
    onnx.helper.set_model_props(model := _traced(module, example, inputs, outputs, axes, fold), metadata)
    files.partial_path(path).write_bytes(model.SerializeToString())
    return files.partial_path(path)


def _model_of(network: Network, card: Card, example: Batch) -> onnx.ModelProto:
    side, count = card.size_px // CELL_PX, len(card.views)
    strips = torch.zeros(count, side, 3 * card.history * CELL_PX**2, side, dtype=torch.uint8)
    if example.optics:
        views = {"views": resizing_each(card.size_px, card.history)}
        more = {name: each[0] for name, each in example.optics._asdict().items()} | {"views_strips": strips}
    else:
        views = {f"view{n}": resizing_graph(f"view{n}", card.size_px, card.history) for n in range(count)}
        more = {f"{name}_strips": strips[:1] for name in views}
    tensors = example.joints[0], torch.zeros(network.shape), *more.values()
    axes = {name: {0: "view_count"} for name in more if example.optics}
    model = _traced(_Deployed(network, card), tensors, ["joints", "noise", *more], ["actions"], axes)
    for name, graph in views.items():
        model.graph.CopyFrom(onnx.compose.merge_graphs(graph, model.graph, [(f"{name}_strips",) * 2], name="policy"))
    onnx.helper.set_model_props(model, {METADATA_KEY: card.model_dump_json()})
    return model


def export(network: Network, card: Card, example: Batch, path: Path) -> float:
    """Returns the largest difference of the file's actions from torch's, on the example's samples."""
    files.partial_path(path).write_bytes(_model_of(network.cpu().eval(), card, example).SerializeToString())
    policy, differences = Policy(files.partial_path(path), "cpu"), []
    for number, (frames, joints) in enumerate(zip(example.frames, example.joints, strict=True)):
        kept = max(len(frames) - number % 3 * card.is_calibrated, LEAST_VIEWS)  # any number of views must do
        optics = example.optics and Optics(*(part[number : number + 1, :kept] for part in example.optics))
        with torch.no_grad():
            noise = torch.from_numpy(policy.noise).expand(1, *network.shape)
            wanted = network(frames[None, :kept], joints[None], noise, card.sampling_steps, optics)[0].numpy()
        made = policy.actions(
            frames[:kept].numpy(), joints.numpy(), optics and Optics(*(part[0].numpy() for part in optics))
        )
        differences.append(np.abs(made - wanted).max())
    return commit_if_alike(path, float(np.max(differences)), MOST_DIFFERENCE)


def commit_if_alike(path: Path, difference: float, most: float) -> float:
    if not difference <= most:
        files.partial_path(path).unlink()
        raise RefusedError(
            f"the exported file's outputs differ from torch's by {difference:.2g}, so {path} was not written"
        )
    files.commit(path)
    return difference
