"""From folders of takes to a voxel agent's file."""

import base64
import dataclasses
import io
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robostage.errors import RefusedError
from robostage.hands.agent import CARD_KEY, INPUTS, OUTPUTS, WEIGHTS_KEY, Agent, AgentCard
from robostage.hands.agent_network import AgentNetwork
from robostage.hands.examples import Demonstration, Example, grid_around, sample
from robostage.hands.schooling import Schooling
from robostage.hands.voxels import CHOICES, SIDE, Grid
from robostage.learning.export import commit_if_alike, write_partial
from robostage.learning.trainer import Subject, trained
from robostage.takes.catalogue import Selection, chosen_takes

MOST_TAKES = 500
_MOST_DIFFERENCE = 1e-3


def _spread(steps: Tensor, count: int, width: float, wraps: bool = False) -> Tensor:
    """A target that gives the neighbouring steps their share, so that a peak falls between them."""
    away = torch.arange(count, device=steps.device) - (steps if wraps else steps.clamp(0, count - 1))[:, None]
    away = (away + count / 2) % count - count / 2 if wraps else away
    return (-0.5 * (away / width) ** 2).softmax(1)


class _Subject(Subject):
    def __init__(self, examples: list[Example], grid: Grid, schooling: Schooling) -> None:
        super().__init__()
        self.network, self._examples, self._grid, self._schooling = AgentNetwork(), examples, grid, schooling

    def train(self, mode: bool = True) -> "_Subject":
        super().train(mode)
        self.network.backbone.train(mode and not self._schooling.fine_tune)
        return self

    def batch(self, step: int, rank: int) -> list[Tensor]:
        schooling, random = self._schooling, np.random.default_rng([self._schooling.seed, step, rank])
        chosen = [self._examples[index] for index in random.integers(len(self._examples), size=schooling.batch)]
        samples = [sample(each, self._grid, math.radians(schooling.turn_deg), random) for each in chosen]
        return [torch.from_numpy(np.array(parts)) for parts in zip(*samples, strict=True)]

    def losses(self, batch: list[Tensor], step: int, mixed: torch.autocast) -> dict[str, Tensor]:
        *inputs, answers = (each.to(self.network.score.weight.device) for each in batch)
        near = (answers[:, :2] + torch.randn_like(answers[:, :2]) * 0.6).round().clamp(0, SIDE - 1).long()
        with mixed:
            columns, choices = self.network(*inputs, near[:, 0] * SIDE + near[:, 1])
        wanted = _spread(answers[:, 0], SIDE, 0.7)[:, :, None] * _spread(answers[:, 1], SIDE, 0.7)[:, None]
        parts = [
            _divergence(logits, _spread(answers[:, 2 + number], each.steps, 0.7 if each.steps > 2 else 0.1, each.wraps))
            for number, (each, logits) in enumerate(
                zip(CHOICES, choices.split([c.steps for c in CHOICES], 1), strict=True)
            )
        ]
        position = _divergence(columns.flatten(1), wanted.flatten(1)) + parts[0]
        return {
            "position": position,
            "rotation": 0.3 * torch.stack(parts[1:4]).sum(),
            "grip": parts[4],
            "last": parts[5],
        }


def _divergence(logits: Tensor, wanted: Tensor) -> Tensor:
    return nn.functional.kl_div(logits.float().log_softmax(1), wanted, reduction="batchmean")


def _demonstrations(folders: Sequence[Path], selection: Selection) -> dict[str, Demonstration]:
    (chosen, problems), found = chosen_takes(folders, selection), {}
    if len(chosen) > MOST_TAKES:
        raise RefusedError(f"an agent learns from up to {MOST_TAKES} takes, and these are {len(chosen)}")
    for take in chosen:
        try:
            if why := selection.passes_over(take):
                raise RefusedError(why)
            found[f"{take['id']} {take['start_ns']} {take['task']}"] = Demonstration(Path(take["path"]))
        except RefusedError as error:
            problems.append(f"{take['path']} is left out: {error}")
    for problem in problems:
        print(problem, file=sys.stderr)
    if not found:
        raise RefusedError("there is no take to learn from")
    return found


def train_agent(
    folders: Sequence[Path],
    selection: Selection,
    out: Path,
    schooling: Schooling,
    device: str = "auto",
    restart: bool = False,
) -> dict[str, Any] | None:
    """What was made. Of several processes, only the first says."""
    earlier, found = schooling.fine_tune and Agent(schooling.fine_tune, "cpu"), _demonstrations(folders, selection)
    demonstrations = list(found.values())
    grid = earlier.card.grid if earlier else grid_around(demonstrations)
    if any((abs(grid.cells(each.visited_m)[:, :2] - (SIDE - 1) / 2) > SIDE / 2).any() for each in demonstrations):
        raise RefusedError(f"these takes go outside the grid of {schooling.fine_tune}. Train on both sets together")
    examples = [example for each in demonstrations for example in each.examples(grid)]
    torch.manual_seed(schooling.seed)
    subject = _Subject(examples, grid, schooling)
    if earlier:
        subject.network.load_state_dict(
            torch.load(io.BytesIO(base64.b64decode(earlier.metadata[WEIGHTS_KEY])), weights_only=True)
        )
        subject.network.backbone.requires_grad_(False)
    identity = dataclasses.asdict(schooling) | {"takes": list(found), "fine_tune": earlier and earlier.digest}
    with trained(subject, out, identity, schooling.learning_rate, device, restart) as trainer:
        if trainer is None:
            return None
        card = AgentCard(
            grid=grid,
            tasks=sorted({*(each.text for each in demonstrations), *(earlier.card.tasks if earlier else ())}),
            most_keys=max(earlier.card.most_keys if earlier else 1, *(len(each.keys) - 1 for each in demonstrations)),
            takes=len(found),
            steps=trainer.step,
            train_s=round(trainer.spent_s, 1),
        )
        difference = _export(subject.network.cpu().eval(), card, examples, out)
    return {"path": str(out), "key_poses": len(examples), "onnx_difference": difference} | card.model_dump(
        include={"takes", "steps", "train_s"}
    )


def _export(network: AgentNetwork, card: AgentCard, examples: list[Example], path: Path) -> float:
    """The file also holds torch's own weights, for fine-tuning. Returns how far its logits are from torch's."""
    samples = [[torch.from_numpy(part[None]) for part in sample(each, card.grid, 0, None)[:3]] for each in examples[:4]]
    with torch.no_grad():
        wanted = [torch.cat([part.flatten() for part in network(*each)]).numpy() for each in samples]
    torch.save(network.state_dict(), weights := io.BytesIO())
    metadata = {CARD_KEY: card.model_dump_json(), WEIGHTS_KEY: base64.b64encode(weights.getvalue()).decode()}
    agent = Agent(write_partial(path, network, samples[0], INPUTS, OUTPUTS, metadata), "cpu")
    made = [np.concatenate([part.ravel() for part in agent.logits(*(x.numpy() for x in each))]) for each in samples]
    return commit_if_alike(path, float(np.abs(np.subtract(made, wanted)).max()), _MOST_DIFFERENCE)
