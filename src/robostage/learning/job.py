"""From folders of takes to a policy's file."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from robostage import files
from robostage.errors import RefusedError
from robostage.learning.export import export
from robostage.learning.imitation import Imitation, as_tensors
from robostage.learning.settings import SAMPLING_STEPS, Settings
from robostage.learning.syllabus import gather
from robostage.learning.trainer import Trainer, has_bfloat16, team_on
from robostage.policy.card import Card
from robostage.takes.catalogue import Selection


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

    @property
    def run_folder(self) -> Path:
        return self.out.with_suffix(".training")


def train(job: Job) -> dict[str, Any] | None:
    """What was made. Of several processes, only the first says."""
    settings = job.settings.completed()
    syllabus = gather(job.folders, job.selection, settings, job.cache)
    job.run_folder.mkdir(parents=True, exist_ok=True)
    with team_on(job.device) as team:
        if (lock := files.try_lock(job.run_folder / f".lock{team.rank}")) is None:
            raise RefusedError(f"another run is training {job.out}")
        with lock:
            torch.manual_seed(settings.seed)
            subject, is_mixed = Imitation(settings, syllabus), settings.precision == "mixed"
            is_mixed |= settings.precision == "auto" and has_bfloat16(team.device)
            identity = dataclasses.asdict(settings) | {"takes": syllabus.digest}
            trainer = Trainer(subject, team, job.run_folder, identity, settings.learning_rate, is_mixed)
            if not job.restart:
                trainer.resume()
            if team.rank == 0:
                names, how = (
                    ", ".join(view.name for view in syllabus.views),
                    f"{team.size} x {team.device.type}{', mixed precision' * is_mixed}",
                )
                print(
                    f"Training on {len(syllabus.training):,} rows, for the views {names}, on {how}, from step "
                    f"{trainer.step}",
                    file=sys.stderr,
                )
            trainer.run()
            if team.rank:
                return None
            card = Card(
                **{name: getattr(settings, name) for name in ("rate_hz", "history", "chunk", "encoder", "head")},
                **{name: getattr(syllabus, name) for name in ("views", "trained_views", "tasks", "takes")},
                joint_names=syllabus.first.joint_names,
                size_px=settings.size,
                sampling_steps=job.sampling_steps if settings.head == "diffusion" else 0,
                steps=trainer.step,
                train_s=round(trainer.spent_s, 1),
                command=job.command,
            )
            difference = export(subject.network, card, as_tensors(syllabus.training.batch([0], 8)), job.out)
    about = {"path": str(job.out), "takes": card.takes, "steps": card.steps, "train_s": card.train_s}
    return about | {
        "views": [view.name for view in card.views],
        "onnx_difference": difference,
        "curves": str(job.run_folder / "losses.png"),
    }
