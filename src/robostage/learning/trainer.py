"""One training loop for any network: its schedule, precision, processes, checkpoints and curves."""

import contextlib
import ctypes
import itertools
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from robostage import files
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.learning.curves import Point, write_curves

_WARMING_SHARE, _CLIPPED_NORM, _WEIGHT_DECAY = 0.04, 2.0, 0.01
_CHECKPOINT_S, _REPORTS = 300.0, 20
_MMAP_MAX, _TRIM_THRESHOLD = -4, -1  # of mallopt
_STOPS = signal.SIGTERM, signal.SIGINT, signal.SIGUSR1


@dataclass(frozen=True)
class Team:
    """This process among those that `torchrun` started, if it did."""

    rank: int
    size: int
    device: torch.device

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def average(self, tensors: list[torch.Tensor]) -> None:
        if self.size > 1:
            distributed.all_reduce(flat := torch.cat([each.flatten() for each in tensors]))
            for each, part in zip(tensors, flat.div(self.size).split([each.numel() for each in tensors]), strict=True):
                each.copy_(part.view_as(each))


@contextlib.contextmanager
def team_on(device: str) -> Iterator[Team]:
    if device == "cuda" and not torch.cuda.is_available():
        raise RefusedError("torch finds no GPU here. Give --device cpu, or install a CUDA build of torch")
    rank, size, local = (
        int(os.environ.get(name, default)) for name, default in (("RANK", 0), ("WORLD_SIZE", 1), ("LOCAL_RANK", 0))
    )
    place = torch.device("cuda", local) if device != "cpu" and torch.cuda.is_available() else torch.device("cpu")
    torch.set_num_threads(min(torch.get_num_threads(), threads.cores()))
    # Or each step would hand its tensors' pages back to the system, and the next would fault them in again.
    for option, value in (_MMAP_MAX, 0), (_TRIM_THRESHOLD, 2**31 - 1):
        ctypes.CDLL(None).mallopt(option, value)
    with contextlib.ExitStack() as stack:
        if place.type == "cuda":
            torch.cuda.set_device(place)
            torch.backends.cudnn.deterministic = True
        if size > 1:
            distributed.init_process_group("nccl" if place.type == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)
        yield Team(rank, size, place)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than full precision."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


class Subject(torch.nn.Module):
    """One with nothing held out, and nothing that each process keeps apart."""

    def validate(self) -> dict[str, float]:
        return {}

    def own_state(self) -> None:
        return None

    def load_own_state(self, _: None) -> None:
        pass


@contextlib.contextmanager
def team_for(out: Path, device: str) -> Iterator[Team]:
    """The only one that trains this file."""
    (folder := out.with_suffix(".training")).mkdir(parents=True, exist_ok=True)
    with team_on(device) as team:
        if (lock := files.try_lock(folder / f".lock{team.rank}")) is None:
            raise RefusedError(f"another run is training {out}")
        with lock:
            yield team


@contextlib.contextmanager
def trained(
    subject: Subject, out: Path, identity: dict[str, Any], learning_rate: float, device: str, restart: bool
) -> Iterator["Trainer | None"]:
    """Trains it in full precision. The first process then has the trainer, and is to write the file."""
    with team_for(out, device) as team:
        trainer = Trainer(subject, team, out.with_suffix(".training"), identity, learning_rate, is_mixed=False)
        if not restart:
            trainer.resume()
        trainer.run()
        yield None if team.rank else trainer


class Trainer:
    """A subject is a module with `batch`, `losses`, `validate`, and `own_state` for what each process keeps apart.

    A parameter with a `rate_share` learns at that share of the rate.
    """

    def __init__(
        self, subject: Any, team: Team, folder: Path, identity: dict[str, Any], learning_rate: float, is_mixed: bool
    ) -> None:
        """`identity` has `steps`, `seed` and all else that must be the same for a run to carry on."""
        self._subject, self._team, self._folder = subject.to(team.device), team, folder
        self._identity, self._rate, self._steps = (
            identity | {"processes": team.size},
            learning_rate,
            int(identity["steps"]),
        )
        self._mixed = torch.autocast(team.device.type, torch.bfloat16, enabled=is_mixed)
        groups: dict[float, list[torch.Tensor]] = {}
        for each in (each for each in subject.parameters() if each.requires_grad):
            groups.setdefault(getattr(each, "rate_share", 1.0), []).append(each)
        self._optimiser = torch.optim.AdamW(
            [{"params": own, "share": share} for share, own in groups.items()],
            learning_rate,
            (0.9, 0.98),
            weight_decay=_WEIGHT_DECAY,
            fused=True,
        )
        self.step, self.spent_s, self._curve, self._recent = 0, 0.0, list[Point](), list[dict[str, float]]()

    def resume(self) -> list[str]:
        """From the folder's checkpoint. Another run's is refused, unless it finished: then what differs is returned."""
        if not (path := self._folder / "checkpoint.pt").exists():
            return []
        try:
            saved = torch.load(path, "cpu", weights_only=True)
            changed = [name for name, value in self._identity.items() if saved["identity"].get(name) != value]
        except Exception as error:  # its errors share no class
            raise RefusedError(f"{path} is damaged. Give --restart to train afresh") from error
        if changed and saved["step"] < saved["identity"]["steps"]:
            raise RefusedError(
                f"{path} is of an unfinished run with other {', '.join(changed)}. Put that back, or give --restart"
            )
        if not changed:
            try:
                self._subject.load_state_dict(saved["subject"])
            except RuntimeError as error:
                raise RefusedError(f"{path} is of another version's network. Give --restart to train afresh") from error
            self._subject.load_own_state(saved["own"][self._team.rank])
            self._optimiser.load_state_dict(saved["optimiser"])
            self.step, self.spent_s, self._curve, self._recent = (
                saved[key] for key in ("step", "spent_s", "curve", "recent")
            )
        return changed

    def _save(self) -> None:
        own = self._team.gather(self._subject.own_state())
        if self._team.rank == 0:
            saved = {
                "identity": self._identity,
                "subject": self._subject.state_dict(),
                "optimiser": self._optimiser.state_dict(),
            }
            saved |= {
                "own": own,
                "step": self.step,
                "spent_s": self.spent_s,
                "curve": self._curve,
                "recent": self._recent,
            }
            torch.save(saved, files.partial_path(path := self._folder / "checkpoint.pt"))
            files.commit(path)
            write_curves(self._folder, self._curve)

    def run(self, after_step: Callable[[int], None] = lambda _: None) -> None:
        """A signal to stop is answered with a checkpoint, and then a refusal."""
        asked: list[int] = []
        with contextlib.ExitStack() as stack:
            for number in _STOPS:
                stack.callback(signal.signal, number, signal.signal(number, lambda number, _: asked.append(number)))
            loader, saved_s = stack.enter_context(ThreadPoolExecutor(1)), self.spent_s
            loads = (loader.submit(self._subject.batch, step, self._team.rank) for step in itertools.count(self.step))
            for load, _ in itertools.pairwise(loads) if self.step < self._steps else ():
                started_s = time.monotonic()
                wishes = self._take_step(load.result(), [bool(asked), self.spent_s - saved_s > _CHECKPOINT_S])
                self.spent_s += time.monotonic() - started_s
                after_step(self.step)
                if self.step % math.ceil(self._steps / _REPORTS) == 0 or self.step == self._steps:
                    self._report()
                if any(wishes) or self.step == self._steps:
                    self._save()
                    saved_s = self.spent_s
                if self.step == self._steps:
                    break
                if wishes[0]:
                    raise RefusedError(
                        f"stopped at step {self.step} of {self._steps}, and saved. The same command carries on"
                    )

    def _take_step(self, batch: Any, wishes: list[bool]) -> list[bool]:
        """Returns which of the wishes any process has, so that all act on them at the same step."""
        torch.manual_seed(hash((self._identity["seed"], self.step, self._team.rank)) % 2**63)
        progress = (self.step + 1) / self._steps
        for group in self._optimiser.param_groups:
            group["lr"] = (
                group["share"]
                * self._rate
                * min(progress / _WARMING_SHARE, 0.505 + 0.495 * math.cos(math.pi * progress))
            )
        losses = self._subject.train().losses(batch, self.step, self._mixed)
        self._optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        news = torch.cat([torch.stack(list(losses.values())).detach(), torch.tensor(wishes, device=self._team.device)])
        self._team.average([news, *(each.grad for each in self._subject.parameters() if each.grad is not None)])
        if not torch.nn.utils.clip_grad_norm_(self._subject.parameters(), _CLIPPED_NORM).isfinite():
            raise RefusedError(f"training diverged at step {self.step}. Lower --learning-rate, and give --restart")
        self._optimiser.step()
        self.step += 1
        self._recent.append(dict(zip(losses, news.tolist(), strict=False)))
        return [each > 0 for each in news.tolist()[len(losses) :]]

    def _report(self) -> None:
        training, self._recent = (
            {name: sum(each[name] for each in self._recent) / len(self._recent) for name in self._recent[0]},
            [],
        )
        if self._team.rank == 0:
            with torch.no_grad():
                torch.manual_seed(0)
                validation = self._subject.eval().validate()
            self._curve.append((self.step, training, validation))
            write_curves(self._folder, self._curve, with_plot=False)
            said = ", ".join(
                f"{n} {v:.3f}" + (f" (held out {validation[n]:.3f})" if validation else "") for n, v in training.items()
            )
            left_min = self.spent_s / self.step * (self._steps - self.step) / 60
            print(f"step {self.step}/{self._steps}: {said}; {left_min:.1f} min left", file=sys.stderr)
