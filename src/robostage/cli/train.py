"""robostage train"""

import functools
import shlex
import sys
from pathlib import Path
from typing import Literal

from robostage import extras
from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.learning.settings import SAMPLING_STEPS, Settings
from robostage.learning.syllabus import gather
from robostage.takes.catalogue import Selection

_ROLLOUTS = 20


def train(
    folders: tuple[Path, ...],
    /,
    out: Path,
    settings: terminal.Flat[Settings] = Settings(),  # noqa: B008
    selection: terminal.Flat[Selection] = Selection(),  # noqa: B008
    sampling_steps: int = SAMPLING_STEPS,
    rollouts: int | None = None,
    rig: str | None = None,
    preview: bool = False,
    cache: Path | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    restart: bool = False,
    json: bool = False,
) -> None:
    """Train a policy on takes, and write it as one ONNX file. A run that was stopped carries on. It needs no ROS.

    Args:
        folders: Folders of takes.
        out: The file to write. Its checkpoint and loss curves go in a folder beside it.
        sampling_steps: The DDIM steps of a diffusion policy. Changing it needs no new training.
        rollouts: For takes of the twin, the trials of each late checkpoint, of which the best is written. Without it
            20, or none with the tiny preset.
        rig: The twin's rig for those, if it is not a shipped one.
        preview: Only draw what the augmentations do, as augmentations.png in the run's folder.
        cache: Where to keep the small frames, such as a node's own disk. Without it, in each take.
        device: Auto is a GPU if torch finds one.
        restart: Pass over any checkpoint.
        json: Print JSON and nothing else.
    """
    try:
        settings.completed()
    except RefusedError as error:
        terminal.bad_usage("train", str(error))
    if not folders or out.suffix.lower() != ".onnx" or not 1 <= sampling_steps <= 100:
        terminal.bad_usage(
            "train", "give a folder of takes, an --out that ends in .onnx, and --sampling-steps from 1 to 100"
        )
    if not 0 <= (rollouts := _ROLLOUTS * (settings.preset != "tiny") if rollouts is None else rollouts) <= 10_000:
        terminal.bad_usage("train", "--rollouts is from 0 to 10,000")
    cache, out = cache and cache.expanduser().absolute(), out.expanduser()
    if preview:
        from robostage.learning.preview import write_preview

        (path := out.with_suffix(".training") / "augmentations.png").parent.mkdir(parents=True, exist_ok=True)
        syllabus = gather(folders, selection, settings.completed(), cache)
        write_preview(path, syllabus.training, syllabus.settings)
        terminal.print_json({"path": str(path)}) if json else print(f"Wrote {path}")
        return
    extras.require("train")
    from robostage.experiments.choosing import success_rates
    from robostage.learning import job

    # A policy is passed around, so its file tells nothing of this machine's folders.
    command = shlex.join(["robostage", *(Path(word).name if word.startswith("/") else word for word in sys.argv[1:])])
    scores = functools.partial(success_rates, rollouts, rig)
    made = job.train(
        job.Job(folders, out, settings, selection, sampling_steps, cache, device, restart, command, scores)
    )
    if made and json:
        terminal.print_json(made)
    elif made:
        print(
            f"Wrote {out}, digest {made['digest']}, from {made['takes']} takes in {made['train_s'] / 60:.1f} min. "
            f"Loss curves: {made['curves']}"
        )


def main(arguments: list[str]) -> None:
    terminal.run("train", train, arguments)
