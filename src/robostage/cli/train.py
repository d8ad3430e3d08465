"""robostage train"""

import shlex
import sys
from pathlib import Path
from typing import Literal

from robostage import extras
from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.learning.settings import SAMPLING_STEPS, Settings
from robostage.takes.catalogue import Selection


def train(
    folders: tuple[Path, ...],
    /,
    out: Path,
    settings: terminal.Flat[Settings] = Settings(),  # noqa: B008
    selection: terminal.Flat[Selection] = Selection(),  # noqa: B008
    sampling_steps: int = SAMPLING_STEPS,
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
    extras.require("train")
    from robostage.learning import job

    # A policy is passed around, so its file tells nothing of this machine's folders.
    command = shlex.join(["robostage", *(Path(word).name if word.startswith("/") else word for word in sys.argv[1:])])
    cache, out = cache and cache.expanduser().absolute(), out.expanduser()
    made = job.train(job.Job(folders, out, settings, selection, sampling_steps, cache, device, restart, command))
    if made and json:
        terminal.print_json(made)
    elif made:
        print(
            f"Wrote {out}, from {made['takes']} takes in {made['train_s'] / 60:.1f} min. Loss curves: {made['curves']}"
        )


def main(arguments: list[str]) -> None:
    terminal.run("train", train, arguments)
