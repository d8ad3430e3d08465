"""What a policy is trained to do, step by step."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robostage.errors import RefusedError
from robostage.learning.disturbances import disturbed
from robostage.learning.goals import MARKED_GOALS
from robostage.learning.kinematics import Chain
from robostage.learning.network import Network
from robostage.learning.samples import Batch
from robostage.learning.syllabus import Syllabus
from robostage.policy.optics import Optics

_REPLAYED, _REMEMBERED = 12, 256  # in batches
_SCALE_SAMPLES, _VALIDATION_SAMPLES = 4096, 256
_NUDGE_RAD, _RETURN_STEPS = 0.025, 16
_BLURRED_SHARE, _BLURRED_RAD = 0.3, 0.001
_HEAT_WEIGHT, _HEAT_CELLS, _FLAT_WEIGHT = 0.1, 0.6, 0.1


def as_tensors(batch: Batch, device: torch.device | str = "cpu") -> Batch:
    def moved(parts: Any) -> list[Any]:
        return [torch.from_numpy(part).to(device, non_blocking=True) for part in parts]

    return Batch._make([*moved(batch[:-1]), batch.optics and Optics(*moved(batch.optics))])


def network_for(syllabus: Syllabus) -> Network:
    settings = syllabus.settings
    needs_chain = settings.aux == "on" or settings.actions == "tool" or settings.is_calibrated
    if needs_chain and not syllabus.robot:
        raise RefusedError("the takes don't describe their robot. Give --aux off, with --actions joints")
    chain = Chain(syllabus.robot, syllabus.first.joint_names) if needs_chain and syllabus.robot else None
    usual = as_tensors(syllabus.training.batch([settings.seed], _SCALE_SAMPLES, with_frames=False))
    return Network(settings, len(syllabus.views), chain, usual)


class Imitation(nn.Module):
    """Images cost far more than the rest. So what was seen in them is remembered, and learned from again."""

    def __init__(self, syllabus: Syllabus) -> None:
        super().__init__()
        settings = syllabus.settings
        assert settings.batch
        self.network, self._syllabus, self._settings = network_for(syllabus), syllabus, settings
        self._seed, self._size, self.memory = settings.seed, settings.batch, list[Tensor]()

    def batch(self, step: int, rank: int) -> Batch:
        batch, progress = (
            self._syllabus.training.batch([self._seed, step, rank], self._size),
            step / (self._settings.steps or 1),
        )
        return disturbed(batch, self._settings, progress, np.random.default_rng([self._seed, step, rank, 1]))

    def losses(self, numbers: Batch, step: int, mixed: Any) -> dict[str, Tensor]:
        batch = as_tensors(numbers, self.network.action.mean.device)
        lines = self.network.sightlines(batch.joints, batch.optics)
        with mixed:
            sights, logs = self.network.encoder.look(batch.frames, lines)
        fresh = [sights, batch.joints, batch.actions, batch.goals]
        self.memory = self.memory or [part.new_zeros(_REMEMBERED * len(part), *part.shape[1:]) for part in fresh]
        for kept, part in zip(self.memory, fresh, strict=True):
            kept.view(_REMEMBERED, *part.shape)[step % _REMEMBERED] = part.detach()
        # Only the newest tenth of the run, since the encoder saw things otherwise before.
        back = torch.randint(
            min(step // 10 + 1, _REMEMBERED) * self._size, (_REPLAYED * self._size,), device=sights.device
        )
        picks = ((step + 1) * self._size - 1 - back) % len(self.memory[0])
        parts = [torch.cat([part, kept[picks]]) for part, kept in zip(fresh, self.memory, strict=True)]
        return self._losses(*parts) | self._heat_loss(logs, batch)

    def _losses(self, sights: Tensor, joints: Tensor, actions: Tensor, goals: Tensor) -> dict[str, Tensor]:
        network, losses = self.network, {}
        features = network.features(sights, joints)
        if network.has_goals:
            wanted = network.scaled(goals[:, :2]).flatten(1)
            errors = nn.functional.smooth_l1_loss(features, wanted.nan_to_num(), reduction="none", beta=0.02)
            losses["aux"] = 6 * (errors * wanted.isfinite()).mean()
            # A take with no grasp leaves these to be whatever helps the actions.
            features = torch.where(wanted.isfinite(), features.detach(), features)
        if self.training:
            joints, actions = _nudged(joints, actions)
        wanted = network.action(network.space.encode(actions, joints[:, -1])).flatten(1)
        return {"action": network.head.loss(network.known(features, joints), wanted), **losses}

    def _heat_loss(self, logs: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Where a camera's pose is known, its first maps are to peak at the auxiliary points."""
        if not self.network.has_goals:
            return {}
        places, is_seen = self.network.encoder.spotter.places, batch.marks.isfinite().all(-1)
        cells = torch.cdist(batch.marks.nan_to_num().flatten(0, 2), places).view_as(logs) * len(places) ** 0.5 / 2
        surprise = -((cells / _HEAT_CELLS).square().div(-2).softmax(-1) * logs).sum(-1)
        total = (surprise * is_seen).sum()
        if batch.optics:  # a mark that is out of a picture is to leave its map flat, which gives that view no say
            is_known = batch.goals[:, None, MARKED_GOALS, 0, 0].isfinite()
            total = total - _FLAT_WEIGHT * ((logs.mean(-1) + math.log(len(places))) * (is_known & ~is_seen)).sum()
        return {"heat": _HEAT_WEIGHT * total / is_seen.sum().clamp(min=1)}

    def validate(self) -> dict[str, float]:
        if (samples := self._syllabus.validation) is None:
            return {}
        rounds, device = [], self.network.action.mean.device
        for number in range(max(_VALIDATION_SAMPLES // max(self._size, 32), 1)):
            batch = as_tensors(samples.batch([self._seed, number], self._size), device)
            sights, logs = self.network.encoder.look(batch.frames, self.network.sightlines(batch.joints, batch.optics))
            rounds.append(self._losses(sights, batch.joints, batch.actions, batch.goals) | self._heat_loss(logs, batch))
        return {name: sum(each[name].item() for each in rounds) / len(rounds) for name in rounds[0]}

    def own_state(self) -> list[Tensor]:
        return [part.cpu() for part in self.memory]

    def load_own_state(self, state: list[Tensor]) -> None:
        self.memory = [part.to(self.network.action.mean.device) for part in state]


def _nudged(joints: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Puts the arm a little off the demonstration, with actions that lead back to it. Nobody demonstrates that.

    Its speed is blurred too, or the policy would only carry on the way it is going, and never look.
    """
    steps, is_arm = torch.arange(1, actions.shape[1] + 1, device=joints.device), torch.ones_like(joints[0, 0])
    is_arm[-1] = 0
    nudge = 2 * _NUDGE_RAD * is_arm * torch.randn_like(joints[:, :1]) * torch.rand_like(joints[:, :1, :1])
    back = (joints - joints[:, -1:]) * is_arm
    blur = _BLURRED_SHARE * (back.abs().amax(-1, keepdim=True) + _BLURRED_RAD * back.ne(0).any(-1, keepdim=True))
    moved = joints + nudge + blur * is_arm * torch.randn_like(joints[:, :1])
    return moved, actions + nudge * (1 - steps / _RETURN_STEPS).clamp(min=0)[:, None]
