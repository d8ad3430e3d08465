"""From folders of takes to a policy's file."""

import dataclasses
import math
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from robostage import files
from robostage.learning.export import export
from robostage.learning.imitation import Imitation, as_tensors
from robostage.learning.settings import SAMPLING_STEPS, Settings
from robostage.learning.syllabus import Syllabus, gather, links_of
from robostage.learning.trainer import Team, Trainer, has_bfloat16, team_for
from robostage.policy.card import Card
from robostage.policy.runtime import digest_of
from robostage.takes.catalogue import Selection

_CANDIDATES = 1.0, 0.85, 0.7, 0.55


@dataclasses.dataclass(frozen=True)
class Job:
    folders: Sequence[Path]
    out: Path
    settings: Settings
    selection: Selection = dataclasses.field(default_factory=Selection)
    sampling_steps: int = SAMPLING_STEPS
    cache: Path | None = None
    device: str = "auto"
    restart: bool = False
    command: str = ""
    scores: Callable[[Syllabus, Iterable[Path]], dict[int, float]] = lambda *_: {}
    """Of as many of some late checkpoints' files as it cares to try, by step. The best is written."""

    @property
    def run_folder(self) -> Path:
        return self.out.with_suffix(".training")


def train(job: Job) -> dict[str, Any] | None:
    """What was made. Of several processes, only the first says."""
    syllabus = gather(job.folders, job.selection, job.settings.completed(), job.cache)
    with team_for(job.out, job.device) as team:
        run = _Run(job, syllabus, team)
        run.learn()
        return None if team.rank else run.write()


class _Run:
    def __init__(self, job: Job, syllabus: Syllabus, team: Team) -> None:
        torch.manual_seed((settings := syllabus.settings).seed)
        self._job, self._settings, self._syllabus, self._team = job, settings, syllabus, team
        self._subject = Imitation(syllabus)
        self._is_mixed = settings.precision == "mixed" or (settings.precision == "auto" and has_bfloat16(team.device))
        identity = dataclasses.asdict(settings) | {"takes": syllabus.digest}
        self._trainer = Trainer(self._subject, team, job.run_folder, identity, settings.learning_rate, self._is_mixed)
        self._candidates = list(dict.fromkeys(math.ceil(share * (settings.steps or 1)) for share in _CANDIDATES))

    def _weights(self, step: int) -> Path:
        return self._job.run_folder / f"step-{step}.pt"

    def learn(self) -> None:
        changed, team = [] if self._job.restart else self._trainer.resume(), self._team
        if team.rank:
            self._trainer.run()
            return
        if changed:
            print(f"The last run had other {', '.join(changed)}, so this one starts afresh", file=sys.stderr)
        for path in self._job.run_folder.glob("step-*.pt") if self._trainer.step == 0 else ():
            path.unlink()
        rows, names = len(self._syllabus.training), ", ".join(view.name for view in self._syllabus.views)
        how = f"{team.size} x {team.device.type}{', mixed precision' * self._is_mixed}, from step {self._trainer.step}"
        print(
            f"Training the {self._settings.encoder} encoder on {rows:,} rows, for the views {names}, on {how}",
            file=sys.stderr,
        )
        self._trainer.run(self._keep)

    def _keep(self, step: int) -> None:
        if step in self._candidates:
            torch.save(self._subject.network.state_dict(), files.partial_path(self._weights(step)))
            files.commit(self._weights(step))

    def _export(self, step: int, path: Path) -> float:
        settings, syllabus = self._settings, self._syllabus
        if self._weights(step).exists():
            self._subject.network.load_state_dict(torch.load(self._weights(step), "cpu", weights_only=True))
        card = Card(
            **{name: getattr(settings, name) for name in ("rate_hz", "history", "chunk", "encoder", "head", "warps")},
            **{name: getattr(syllabus, name) for name in ("views", "trained_views", "tasks", "takes")},
            joint_names=syllabus.first.joint_names,
            links=links_of(syllabus.robot),
            size_px=settings.size,
            sampling_steps=self._job.sampling_steps if settings.head == "diffusion" else 0,
            steps=step,
            train_s=round(self._trainer.spent_s, 1),
            command=self._job.command,
        )
        return export(self._subject.network, card, as_tensors(syllabus.training.batch([0], 8)), path)

    def _candidate_files(self) -> Iterator[Path]:
        for step in (step for step in self._candidates if self._weights(step).exists()):
            self._export(step, path := (self._job.run_folder / "candidate.onnx").absolute())
            yield path

    def write(self) -> dict[str, Any]:
        job, syllabus = self._job, self._syllabus
        scores = job.scores(syllabus, self._candidate_files())
        step = max(scores, key=scores.__getitem__, default=self._trainer.step)
        if job.out.exists():
            shutil.copy2(job.out, job.run_folder / "previous.onnx")
        difference = self._export(step, job.out)
        return {
            "path": str(job.out),
            "digest": digest_of(job.out.read_bytes()),
            "takes": syllabus.takes,
            "steps": step,
            "rollouts": [{"step": each, "success_rate": score} for each, score in scores.items()],
            "train_s": round(self._trainer.spent_s, 1),
            "views": [view.name for view in syllabus.views],
            "onnx_difference": difference,
            "curves": str(job.run_folder / "losses.png"),
        }
