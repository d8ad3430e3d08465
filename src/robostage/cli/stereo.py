"""robostage stereo"""

import itertools
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from robostage import extras, files
from robostage.cli import terminal
from robostage.errors import RefusedError
from robostage.policy.runtime import Device
from robostage.stereo import drawing, examples, pairs
from robostage.stereo.examples import Example
from robostage.stereo.model import LEAST_SCORE, SHIPPED, Percept, StereoModel
from robostage.stereo.schooling import Recipe, Schooling
from robostage.stereo.seeing import NEAREST_M

_TWIN, _TWIN_SCENES, _MOST_PAIRS = "twin", 200, 10_000_000


def _check(is_right: bool, usage: str) -> None:
    if not is_right:
        terminal.bad_usage("stereo", usage)


def _writable(path: Path) -> Path:
    (path := path.expanduser()).parent.mkdir(parents=True, exist_ok=True)
    return path


def disparity(
    left: Path,
    right: Path,
    /,
    out: Path,
    picture: Path | None = None,
    most_px: float | None = None,
    model: str = SHIPPED,
    device: Device = "auto",
    json: bool = False,
) -> None:
    """Match a rectified pair.

    Args:
        left: The left camera's picture.
        right: The right camera's.
        out: An .npy file for each left pixel's disparity, in pixels. It is NaN where there is no match.
        picture: A .png file that shows it in colour.
        most_px: The largest disparity to look for. Without it, a few sure matches decide.
        model: An ONNX file of `robostage stereo train`, or shipped.
        device: Auto is a GPU if ONNX Runtime has one.
        json: Print JSON and nothing else.
    """
    _check(out.suffix.lower() == ".npy", "give an --out that ends in .npy")
    _check(not picture or picture.suffix.lower() == ".png", "give a --picture that ends in .png")
    _check(most_px is None or 1 <= most_px <= 10_000, "--most-px is from 1 to 10,000")
    (loaded := StereoModel(model, device)).require(heads=False)
    made_px = pairs.disparity(loaded, *examples.read_pair(left.expanduser(), right.expanduser()), most_px)
    with files.partial_path(out := _writable(out)).open("wb") as file:
        np.save(file, made_px)
    files.commit(out)
    if picture:
        examples.write_image(_writable(picture), drawing.coloured(made_px))
    share = float(np.isfinite(made_px).mean())
    terminal.print_json({"path": str(out), "valid_share": share}) if json else print(f"Wrote {out}, {share:.1%} valid")


def depth(
    takes: tuple[Path, ...],
    /,
    camera: str,
    right: str | None = None,
    width: int = 640,
    nearest_m: float = NEAREST_M,
    model: str = SHIPPED,
    device: Device = "auto",
    json: bool = False,
) -> None:
    """Add depth to one camera of some takes. A run that was stopped carries on.

    Args:
        takes: Their folders.
        camera: The left camera of the pair, which gets the depth.
        right: The right camera, or infrared for the camera's own pair. Without it, its nearest neighbour.
        width: Wider pictures are shrunk to this for matching.
        nearest_m: What is nearer is not looked for, which saves time.
        model: An ONNX file of `robostage stereo train`, or shipped.
        device: Auto is a GPU if ONNX Runtime has one.
        json: Print JSON and nothing else.
    """
    from robostage.stereo import take_depth

    _check(bool(takes) and 64 <= width <= 4096, "give one or more takes, and a --width from 64 to 4,096")
    _check(0.02 <= nearest_m <= 100, "--nearest-m is from 0.02 to 100")
    (loaded := StereoModel(model, device)).require(heads=False)
    rows, problems, tell = [], [], partial(print, file=sys.stderr)
    for take in takes:
        try:
            rows.append(
                row := take_depth.add_depth(take, loaded, take_depth.Asked(camera, right, width, nearest_m), tell)
            )
            tell(f"{row['path']}: {row['frames']} frames with {row['with']}, {row['empty']} empty. {row['problem']}")
        except (RefusedError, OSError) as error:
            problems.append(str(error) if str(take) in str(error) else f"{take}: {error}")
    if json:
        terminal.print_json(rows)
    if problems:
        raise RefusedError("\n".join(problems))


def generate(
    out: Path,
    pairs: int = 1000,
    recipe: terminal.Flat[Recipe] = Recipe(),  # noqa: B008
    workers: int | None = None,
    cluster: str | None = None,
    json: bool = False,
) -> None:
    """Draw labelled stereo pairs until a dataset has enough. A run that was stopped carries on.

    Args:
        out: The dataset's folder.
        pairs: How many it is to have.
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, whose workers have RoboStage and see the files at the same paths.
        json: Print JSON and nothing else.
    """
    from robostage.stereo import generation

    _check(1 <= pairs <= _MOST_PAIRS, f"--pairs is from 1 to {_MOST_PAIRS:,}")
    _check(workers is None or 1 <= workers <= 1024, "--workers is from 1 to 1,024")
    _check(not recipe.problem(), recipe.problem())
    made = generation.generate(out, pairs, recipe, workers, cluster)
    stems, labels, _ = generation.listing(out.expanduser())
    said = f"{len(stems):,} pairs in {out}, {made:,} of them new. `robostage stereo show` draws some"
    terminal.print_json({"path": str(out), "pairs": len(stems), "made": made, "labels": labels}) if json else print(
        said
    )


def train(
    dataset: Path,
    /,
    out: Path,
    schooling: terminal.Flat[Schooling] = Schooling(),  # noqa: B008
    device: Device = "auto",
    restart: bool = False,
    json: bool = False,
) -> None:
    """Train on a generated dataset, and write one ONNX file. A run that was stopped carries on.

    Args:
        dataset: The --out of `robostage stereo generate`.
        out: The file to write. Its checkpoint and loss curves go in a folder beside it.
        device: Auto is a GPU if torch finds one.
        restart: Pass over any checkpoint.
        json: Print JSON and nothing else.
    """
    _check(out.suffix.lower() == ".onnx", "give an --out that ends in .onnx")
    _check(not schooling.problem(), schooling.problem())
    extras.require("train")
    from robostage.stereo import training

    if made := training.train(dataset.expanduser(), out.expanduser(), schooling, device, restart):
        terminal.print_json(made) if json else print(f"Wrote {out}")


def _examples(source: str, count: int | None) -> Iterator[Example]:
    from robostage.stereo import generation, kitti, twin_scenes

    _check(count is None or 1 <= count <= _MOST_PAIRS, f"--count is from 1 to {_MOST_PAIRS:,}")
    if not (root := Path(source).expanduser()).exists() and source.lower() == _TWIN:
        return twin_scenes.scenes(count or _TWIN_SCENES)
    found = map(examples.read, generation.listing(root)[0]) if generation.is_dataset(root) else kitti.examples(root)
    return itertools.islice(found, count)


def score(
    source: str,
    /,
    models: tuple[str, ...] = (SHIPPED,),
    count: int | None = None,
    device: Device = "auto",
    json: bool = False,
) -> None:
    """Score models side by side: disparity, masks, and boxes in 2D and 3D.

    Args:
        source: A generated dataset, a folder in KITTI's layout, or twin for scenes of the twin.
        models: ONNX files of `robostage stereo train`, or shipped.
        count: How many pairs. Without it, all, or 200 of the twin's.
        device: Auto is a GPU if ONNX Runtime has one.
        json: Print JSON and nothing else.
    """
    from robostage.stereo import scoring

    _check(bool(models), "give one or more --models")
    loaded = [StereoModel(name, device) for name in models]
    scores = [scoring.score(each, _examples(source, count)) for each in loaded]
    if json:
        terminal.print_json([{"model": name} | each for name, each in zip(models, scores, strict=True)])
        return
    names = dict.fromkeys(name for each in scores for name in each)
    rows = [[name, *(f"{round(each[name], 3):,}" if name in each else "" for each in scores)] for name in names]
    terminal.print_table(["figure", *(terminal.plain(each.path.stem) for each in loaded)], rows)


def show(source: str, /, out: Path, model: str | None = None, count: int = 6) -> None:
    """Draw the first pairs with their labels, or with what a model finds.

    Args:
        source: A generated dataset, a folder in KITTI's layout, or twin for scenes of the twin.
        out: A .png file.
        model: An ONNX file of `robostage stereo train`, or shipped. Without it, the labels are drawn.
        count: How many pairs.
    """
    from robostage.stereo import scoring

    _check(out.suffix.lower() == ".png" and 1 <= count <= 50, "give an --out that ends in .png, and a --count up to 50")
    loaded, rows = model and StereoModel(model), []
    for number, example in enumerate(_examples(source, count)):
        seen = scoring.perceive(loaded, example, number, LEAST_SCORE) if loaded else Percept.labelled(example)
        overlaid = drawing.overlaid(example.left, seen, example.geometry and example.geometry.lens)
        rows.append(np.hstack([example.left, example.right, drawing.coloured(seen.disparity_px), overlaid]))
    examples.write_image(_writable(out), np.vstack([row[:, : min(each.shape[1] for each in rows)] for row in rows]))
    print(f"Wrote {out}")


def wipe(trials: int = 10, seed: int = 0, model: str = SHIPPED, workers: int | None = None, json: bool = False) -> None:
    """Try the chore on the twin: move the objects aside, and wipe. `robostage launch wipe` does it live.

    Args:
        trials: How many tables.
        seed: The first one's.
        model: An ONNX file of `robostage stereo train`, or shipped.
        workers: How many of this machine's cores to use. Without it, all.
        json: Print JSON and nothing else.
    """
    from robostage.stereo.trials import attempt_all

    _check(1 <= trials <= 100_000 and 0 <= seed < 2**31, "--trials is from 1 to 100,000, and --seed from 0")
    _check(workers is None or 1 <= workers <= 1024, "--workers is from 1 to 1,024")
    rows = attempt_all(model, range(seed, seed + trials), workers)
    successes = sum(row["succeeded"] for row in rows)
    summary = {"trials": trials, "success_rate": successes / trials, "each": rows}
    terminal.print_json(summary) if json else print(f"{successes} of {trials} tables were cleared and wiped")


def main(arguments: list[str]) -> None:
    terminal.run_verbs("stereo", [disparity, depth, generate, train, score, show, wipe], arguments)
