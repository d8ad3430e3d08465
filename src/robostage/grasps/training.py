"""From a dataset to a world model's file."""

import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.grasps import published
from robostage.grasps.examples import Examples, examples_of, mount_from_tool
from robostage.grasps.generation import described
from robostage.grasps.model import CARD_KEY, INPUTS, OUTPUTS, ModelCard, WorldModel
from robostage.grasps.network import UNIT_M, UNIT_RAD, Deployed, WorldNetwork, features_of, tools_of
from robostage.grasps.things import some_points
from robostage.learning.export import commit_if_alike, write_partial
from robostage.learning.trainer import Subject, trained

MOST_GRASPS = 500_000
_MIRRORS = [np.array([x, y, 1.0]) for x, y in itertools.product((1, -1), repeat=2)]
"""A gripper looks the same in each."""
_BATCH, _LEARNING_RATE, _CHUNK, _MOST_DIFFERENCE = 256, 3e-3, 512, 1e-3


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _samples(examples: list[Examples], split: str, tool: Floats, mirrors: list[Floats], seed: int) -> list[Tensor]:
    """The features have no weights, so they are worked out once, on other points for each mirror."""
    random, rows = np.random.default_rng(seed), []
    for each in (each for each in examples if (each.splits == split).any()):
        chosen, features = np.flatnonzero(each.splits == split), published.read_features(each.cloud_path)
        for own, mirror in itertools.product(np.split(chosen, range(_CHUNK, len(chosen), _CHUNK)), mirrors):
            axes, origins = tools_of(_tensor(each.base_rel[own]), _tensor(tool))
            patches, whole = features_of(_tensor(some_points(features, random)), axes * _tensor(mirror), origins)
            moves, turned = published.pose_of_nine(each.targets[own]).reshape(-1, 4, 4), tool[:3, :3] * mirror
            turns = Rotation.from_matrix(moves[:, :3, :3]).as_rotvec() @ turned * mirror.prod() / UNIT_RAD
            motion = np.hstack([moves[:, :3, 3] @ turned / UNIT_M, turns]).reshape(len(own), -1, 6)
            rows.append((patches.half(), whole, _tensor(motion).half(), torch.tensor(each.outcomes[own])))
    return [torch.cat(parts) for parts in zip(*rows, strict=True)]


class _Subject(Subject):
    def __init__(self, training: list[Tensor], validation: list[Tensor], seed: int) -> None:
        super().__init__()
        self.network, self._training, self._validation, self._seed = WorldNetwork(), training, validation, seed
        # Few grasps tilt much, and those are the ones worth knowing of.
        weights = 1 + 2 * (training[2][:, -1, 3:].float().norm(dim=1) > 0.5).double().numpy()
        self._cumulative = np.cumsum(weights) / weights.sum()
        self._weights = _tensor(weights)

    def batch(self, step: int, rank: int) -> list[Tensor]:
        rows = torch.tensor(
            np.searchsorted(self._cumulative, np.random.default_rng([self._seed, step, rank]).random(_BATCH))
        )
        return [each[rows] for each in (*self._training, 1 / self._weights)]

    def losses(self, batch: list[Tensor], step: int, mixed: torch.autocast) -> dict[str, Tensor]:
        patches, whole, wanted, outcomes, shares = (each.to(self.network.between.device) for each in batch)
        motion, logits = self.network(patches.float(), whole)
        errors = ((motion - wanted).unflatten(-1, (2, 3)).square().sum(-1) + 1e-3).sqrt()
        shift, turn = (errors.mean(1) + errors[:, -1]).mean(0)
        surprise = nn.functional.cross_entropy(logits, outcomes, reduction="none")
        return {"shift": 0.3 * shift, "turn": turn, "outcome": (surprise * shares).sum() / shares.sum()}

    def validate(self) -> dict[str, float]:
        if not self._validation:
            return {}
        batch = [each[:4096] for each in self._validation]
        losses = self.losses([*batch, torch.ones(len(batch[0]))], 0, torch.autocast("cpu", enabled=False))
        return {name: float(each) for name, each in losses.items()}


def train(
    root: Path, out: Path, steps: int, seed: int = 0, device: str = "auto", restart: bool = False
) -> dict[str, Any] | None:
    """What was made. Of several processes, only the first says."""
    examples, recipe = list(examples_of(root)), described(root)
    learned = [each for each in examples if (each.splits == "train").any()]
    if not 1 <= (count := sum(int((each.splits == "train").sum()) for each in learned)) <= MOST_GRASPS:
        raise RefusedError(f"{root} has {count} grasps in its train split, and not 1 to {MOST_GRASPS:,}")
    print(f"Training on {count:,} grasps of {len(learned)} objects", file=sys.stderr)
    tool = mount_from_tool(learned)
    torch.manual_seed(seed)
    subject = _Subject(
        _samples(learned, "train", tool, _MIRRORS, seed), _samples(learned, "valgrasp", tool, _MIRRORS[:1], seed), seed
    )
    identity = {
        "steps": steps,
        "seed": seed,
        "grasps": xxhash.xxh3_64_hexdigest(b"".join(each.targets.tobytes() for each in learned)),
    }
    with trained(subject, out, identity, _LEARNING_RATE, device, restart) as trainer:
        if trainer is None:
            return None
        card = ModelCard(
            has_outcomes=recipe is not None,
            density_kg_m3=recipe.density if recipe else None,
            mount_from_tool=tool.tolist(),
            objects=len(learned),
            grasps=count,
            steps=trainer.step,
            train_s=round(trainer.spent_s, 1),
        )
        cloud = some_points(published.read_features(learned[0].cloud_path), np.random.default_rng(0))
        inputs, deployed = (
            (_tensor(cloud), _tensor(learned[0].base_rel[:16])),
            Deployed(subject.network.cpu(), _tensor(tool)).eval(),
        )
        axes = {name: {0: "grasps"} for name in (INPUTS[1], *OUTPUTS)}
        partial = write_partial(out, deployed, inputs, INPUTS, OUTPUTS, {CARD_KEY: card.model_dump_json()}, axes)
        with torch.no_grad():
            pairs = zip(
                WorldModel(partial, "cpu").predict(cloud, learned[0].base_rel[:16]), deployed(*inputs), strict=True
            )
        # Two points may tie for a place in a patch, and either runtime may keep either.
        difference = max(
            float(np.median(abs(made - wanted.numpy()).reshape(len(made), -1).max(axis=1))) for made, wanted in pairs
        )
        made = {"path": str(out), "onnx_difference": commit_if_alike(out, difference, _MOST_DIFFERENCE)}
    return made | card.model_dump(include={"objects", "grasps", "steps", "train_s"})
