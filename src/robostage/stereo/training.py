"""From a generated dataset to a stereo network's file."""

import abc
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from robostage.errors import RefusedError
from robostage.learning.export import commit_if_alike, write_partial
from robostage.learning.trainer import Subject, trained
from robostage.stereo import active_depth, cells, examples, generation, model, samples
from robostage.stereo.examples import Example
from robostage.stereo.heads import sight_losses
from robostage.stereo.matcher import matching_losses
from robostage.stereo.model import ModelCard, StereoModel, levels_for, optics_of, padded
from robostage.stereo.network import Network, depth_clues, halved, image_of
from robostage.stereo.schooling import Schooling

MOST_LABELS = 32
_HELD_OUT, _KEPT_BYTES, _MOST_DIFFERENCE = 32, 4 * 2**30, 1e-3


def _range_px(example: Example) -> float:
    return model.RANGE_SHARE * example.left.shape[1]


class _Pupil(Subject, abc.ABC):
    """The last few pairs are held out."""

    def __init__(self, network: Network, stems: list[Path], labels: list[str], schooling: Schooling) -> None:
        super().__init__()
        self.network, self._stems, self._labels, self._schooling = network, stems, labels, schooling
        self._count = len(stems) - min(_HELD_OUT, len(stems) // 10)

    @property
    def _device(self) -> torch.device:
        return self.network.matcher.sharpness.device

    @abc.abstractmethod
    def _sample(self, number: int, random: np.random.Generator) -> Sequence[Any]: ...

    def _batch_of(self, numbers: Any, random: np.random.Generator) -> list[Tensor]:
        parts = zip(*(self._sample(number, random) for number in numbers), strict=True)
        return [torch.from_numpy(np.stack(each)).to(self._device) for each in parts]

    def batch(self, step: int, rank: int) -> list[Tensor]:
        random = np.random.default_rng([self._schooling.seed, step, rank])
        return self._batch_of(random.integers(self._count, size=self._schooling.batch).tolist(), random)

    def validate(self) -> dict[str, float]:
        if not (numbers := range(self._count, len(self._stems))):
            return {}
        losses = self.losses(self._batch_of(numbers, np.random.default_rng(0)), 0, None)
        return {name: float(each) for name, each in losses.items()}


class _MatcherPupil(_Pupil):
    def _sample(self, number: int, random: np.random.Generator) -> Sequence[Any]:
        return samples.pair_of(examples.read(self._stems[number]), random)

    def losses(self, batch: list[Tensor], step: int, mixed: Any) -> dict[str, Tensor]:
        levels = torch.from_numpy(levels_for(samples.PAIR_RANGE_PX)).to(self._device)
        return matching_losses(self.network.match(batch[0], batch[1], levels), batch[2])


class _HeadsPupil(_Pupil):
    """Frozen stereo gives the same each time, so what it gave is kept."""

    def __init__(self, network: Network, stems: list[Path], labels: list[str], schooling: Schooling) -> None:
        super().__init__(network, stems, labels, schooling)
        self._frozen = StereoModel(schooling.start) if schooling.sense == "stereo" else None
        self._seen = functools.lru_cache(_KEPT_BYTES // examples.read(stems[0]).left.size)(self._look)

    def _look(self, number: int) -> samples.Seen:
        example = examples.read(self._stems[number])
        geometry, *_, boxes = example.labels()
        sensed = np.ones((2, *padded(example.left).shape[:2]), np.float32)
        if self._frozen:
            sensed = np.stack(self._frozen.run(example.left, example.right, _range_px(example), None)[:2])
        elif self._schooling.sense == "depth":
            sensed = padded(active_depth.sensed(example, np.random.default_rng(number))).transpose(2, 0, 1)
        clues = depth_clues(
            torch.from_numpy(sensed[:1]), torch.from_numpy(sensed[1:]), torch.from_numpy(optics_of(geometry))[None]
        )
        rows, columns = (kinds := samples.kinds_of(example)).shape
        image = cv2.resize(example.left, (columns, rows), interpolation=cv2.INTER_AREA)
        kept = clues[0, :, :rows, :columns].permute(1, 2, 0).half().contiguous().numpy()
        return samples.Seen(np.asarray(image, np.uint8), kept, kinds, geometry.lens, boxes)

    def _sample(self, number: int, random: np.random.Generator) -> Sequence[Any]:
        return samples.view_of(self._seen(number), self._labels, random)

    def losses(self, batch: list[Tensor], step: int, mixed: Any) -> dict[str, Tensor]:
        image, clues, focal_px, *wanted = batch
        sight = self.network.see(image_of(image), clues, focal_px)
        return sight_losses(sight, cells.Wanted(*wanted), focal_px, self.network.sense != "mono")


class _WholePupil(_Pupil):
    """On whole pairs, with the heads' errors reaching the matcher."""

    def _sample(self, number: int, random: np.random.Generator) -> Sequence[Any]:
        example = examples.read(self._stems[number])
        (left, right), (geometry, true_px, _, boxes) = example[:2], example.labels()
        order, more = random.permutation(3), [(0, -side % model.MULTIPLE_PX) for side in true_px.shape]
        kinds = np.pad(samples.kinds_of(example), np.array(more) // 2, constant_values=cells.UNKNOWN)
        pair = padded(left)[..., order], padded(right)[..., order], levels_for(_range_px(example))
        wanted = cells.encode(boxes, geometry.lens, self._labels, kinds)
        return *pair, optics_of(geometry), np.pad(true_px, more, constant_values=np.nan), *wanted

    def losses(self, batch: list[Tensor], step: int, mixed: Any) -> dict[str, Tensor]:
        left, right, levels, optics, true_px, *wanted = batch
        match = self.network.match(left, right, levels[0])
        clues = depth_clues(match.disparity_px, match.trust.sigmoid().detach(), optics)
        sight = self.network.see(halved(image_of(left)), clues, optics[:, 0])
        return matching_losses(match, true_px) | sight_losses(sight, cells.Wanted(*wanted), optics[:, 0])


def _export(network: Network, card: ModelCard, out: Path) -> float:
    """Returns the median difference from torch's outputs at another size, on speckles, since on blanks levels tie."""
    speckles = np.random.default_rng(0).integers(0, 256, (64, 100, 3), np.uint8).repeat(2, 0).repeat(2, 1)
    left, right, optics = speckles[:, :192], speckles[:, 8:], np.array([200, 10], np.float32)
    sensed = np.ones((*left.shape[:2], 2), np.float32)

    def inputs(rows: slice, range_px: int) -> list[Tensor]:
        values = left[None, rows], right[None, rows], levels_for(range_px), optics[None]
        return [torch.from_numpy(each) for each in (*values, sensed[None, rows].transpose(0, 3, 1, 2))]

    axes = {name: {1: "rows", 2: "columns"} for name in ("left", "right", "disparity", "trust")}
    axes |= {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in ("sensed", "masks", "heat", "boxes")}
    metadata, axes = {model.CARD_KEY: card.model_dump_json()}, axes | {"levels": {0: "levels"}}
    network.cpu().eval()
    partial = write_partial(
        out, network, inputs(np.s_[:64], 32), model.INPUTS, model.OUTPUTS, metadata, axes, fold=False
    )
    with torch.no_grad():
        pairs = zip(
            StereoModel(partial, "cpu").run(left, right, 48, optics, sensed),
            network(*inputs(np.s_[:], 48)),
            strict=True,
        )
    difference = max(float(np.median(abs(made - wanted[0].numpy()))) for made, wanted in pairs)
    return commit_if_alike(out, difference, _MOST_DIFFERENCE)


def train(
    root: Path, out: Path, schooling: Schooling, device: str = "auto", restart: bool = False
) -> dict[str, Any] | None:
    """What was made. Of several processes, only the first says."""
    stems, labels, pairs = generation.listing(root)
    if len(labels) > MOST_LABELS:
        raise RefusedError(f"{root} has {len(labels)} classes of object, and a network learns up to {MOST_LABELS}")
    start, first = None if schooling.is_afresh else StereoModel(schooling.start, "cpu"), examples.read(stems[0])
    card = ModelCard(sense=schooling.sense, has_heads=True, labels=labels, width_px=first.left.shape[1], schooling=[])
    if schooling.learn == "matcher":  # any heads stay as they are
        card = start.card.model_copy() if start else card.model_copy(update={"has_heads": False, "labels": []})
    torch.manual_seed(schooling.seed)
    network = Network(schooling.sense, len(card.labels))
    if start:
        start.require(heads=False)
        heads = (
            "heads"
            if start.card.labels == card.labels
            else ("heads.fusion", "heads.neck", "heads.masks", "heads.boxes")
        )
        parts = ["matcher"] * (schooling.sense == "stereo") + list(np.atleast_1d(heads)) * start.card.has_heads
        network.load(start.path, tuple(parts))
    network.matcher.requires_grad_(schooling.learn != "heads")
    network.heads.requires_grad_(schooling.learn != "matcher")
    pupil = {"matcher": _MatcherPupil, "heads": _HeadsPupil, "both": _WholePupil}[schooling.learn]
    identity = vars(schooling) | {"start": start and start.digest, "pairs": pairs}
    subject = pupil(network.to(memory_format=torch.channels_last), stems, labels, schooling)
    with trained(subject, out, identity, schooling.learning_rate, device, restart) as trainer:
        if trainer is None:
            return None
        card.schooling = [*(start.card.schooling if start else ()), identity | {"train_s": round(trainer.spent_s)}]
        return {"path": str(out), "onnx_difference": _export(network, card, out)} | card.model_dump()
