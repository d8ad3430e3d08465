"""robostage reconstruct"""

from pathlib import Path
from typing import Any, Literal

from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.jobs import workers as pool
from robostage.splats import job
from robostage.splats.colmap_footage import model_in
from robostage.splats.settings import Settings
from robostage.takes.catalogue import Selection, chosen_takes
from robostage.takes.take import Take


def reconstruct(
    source: Path,
    /,
    out: Path,
    settings: terminal.Flat[Settings] = Settings(),  # noqa: B008
    selection: terminal.Flat[Selection] = Selection(),  # noqa: B008
    images: Path | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    restart: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    json: bool = False,
) -> None:
    """Fit Gaussian splats to each frame of a take, and score them on held-out views. A run that was stopped carries on.

    Args:
        source: A take, a folder of takes, or a COLMAP model or the folder that holds its `sparse`.
        out: The folder to write. Several takes each get one inside it.
        images: Of a COLMAP model. Without it, the folder `images` beside the model.
        device: Auto is a GPU if torch finds one and gsplat is installed.
        restart: Delete the reconstruction that the folder holds, and begin again.
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, whose workers see the folders at the same paths.
        json: Print JSON and nothing else.
    """
    if not 1 <= (1 if workers is None else workers) <= 1024:
        terminal.bad_usage("reconstruct", "--workers is from 1 to 1024")
    source, out, images = (
        source.expanduser().resolve(),
        out.expanduser().resolve(),
        images and images.expanduser().resolve(),
    )
    is_one = bool(model_in(source)) or Take(source).record_path.exists()
    places = [(source, out)] if is_one else [(path, out / path.name) for path in _takes_in(source, selection)]
    jobs, made, failures = [job.Job(*place, settings, images, device, restart) for place in places], list[Any](), []
    for each, result in pool.each(job.reconstruct, jobs, workers, cluster):
        if isinstance(result, RefusedError):
            failures.append(str(result) if is_one else f"{each.source.name}: {result}")
        else:
            made.append(result)
            terminal.print_lines([] if json else [_summary(result)])
    if json and made:
        terminal.print_json(made[0] if is_one else sorted(made, key=lambda each: each["path"]))
    if failures:
        raise RefusedError("\n".join(failures))


def _takes_in(folder: Path, selection: Selection) -> list[Path]:
    takes, problems = chosen_takes([folder], selection)
    if not (paths := [Path(each["path"]) for each in takes if not selection.passes_over(each)]):
        raise RefusedError("\n".join([f"{folder} is no take or COLMAP model, and holds no take to use", *problems]))
    return paths


def _summary(made: dict[str, Any]) -> str:
    score = f" On held-out views: {made['psnr']:.2f} dB, SSIM {made['ssim']:.3f}." if made["psnr"] else ""
    how = f"{made['frames']} frame(s) in {made['fit_s']:.0f} s on the {made['device']}, {made['bytes'] / 1e6:.1f} MB"
    return f"{made['path']}: {how}.{score}"


def main(arguments: list[str]) -> None:
    terminal.run("reconstruct", reconstruct, arguments)
