"""robostage grasps"""

import sys
from pathlib import Path
from typing import Literal

import numpy as np

from robostage import extras
from robostage.cli import terminal
from robostage.cli.simulate import check_counts
from robostage.errors import RefusedError
from robostage.grasps import checking, generation, ranking, scoring, sources
from robostage.grasps.generation import Recipe
from robostage.grasps.gripper import Gripper
from robostage.grasps.meshes import Unit
from robostage.grasps.model import STEPS, WorldModel
from robostage.grasps.outcomes import OUTCOMES
from robostage.grasps.published import MOST_OBJECTS
from robostage.rig.loader import load_lab
from robostage.twin.demonstrations import Demonstrations

_LISTED, _MOST_PROBLEMS = 10, 50


def generate(
    objects: tuple[Path, ...] = (),
    /,
    out: Path = Path("grasps"),
    shapes: int = 0,
    recipe: terminal.Flat[Recipe] = Recipe(),  # noqa: B008
    unit: Unit = "auto",
    workers: int | None = None,
    cluster: str | None = None,
    json: bool = False,
) -> None:
    """Grasp objects in simulation, and add them to a dataset. A run that was stopped carries on.

    Args:
        objects: Meshes, splats as PLY, or folders of `robostage splats cut`. Each has z up.
        out: The dataset's folder.
        shapes: How many objects to make up as well, of the five classes in turn.
        unit: Of the files. Auto is metres, or millimetres for what is 30 long or more.
        workers: How many of this machine's cores to use. Without it, all.
        cluster: The address of a Dask scheduler, whose workers have RoboStage and see the files at the same paths.
        json: Print JSON and nothing else.
    """
    if shapes < 0 or not 1 <= len(objects) + shapes <= MOST_OBJECTS or not 1 <= (workers or 1) <= 1024:
        terminal.bad_usage(
            "grasps", f"give from 1 to {MOST_OBJECTS:,} objects or --shapes, and --workers from 1 to 1024"
        )
    if why := recipe.problem():
        terminal.bad_usage("grasps", why)
    extras.require("grasps")
    wanted: list[Path | int] = [*(each.expanduser().absolute() for each in objects), *range(shapes)]
    rows, problems = generation.generate(out, wanted, recipe, unit, workers, cluster)
    columns = "object_id", "shape_class", "n_rigid_grasps", "chamfer_mm", "coverage_2p5mm"
    if json:
        terminal.print_json(
            {
                "objects": [{key: row[key] for key in (*columns, "outcomes", "notes")} for row in rows],
                "refused": problems,
            }
        )
    elif rows:
        terminal.print_table(
            columns, [[str(row[key]) for key in columns] for row in rows[: max(len(objects), _LISTED)]]
        )
        print(f"{len(rows)} object(s) and {sum(sum(row['outcomes'].values()) for row in rows):,} grasps in {out}")
    if problems:
        raise RefusedError(f"{len(problems)} object(s) were left out. {': '.join(next(iter(problems.items())))}")


def check(dataset: Path, /, json: bool = False) -> None:
    """Run the published self-checks on a grasp dataset, from here or elsewhere, and name what is wrong.

    Args:
        dataset: The folder with its manifest.csv.
        json: Print JSON and nothing else.
    """
    report = checking.check(dataset.expanduser())
    if json:
        terminal.print_json(report._asdict())
    else:
        terminal.print_lines(f"{each['object']}: {each['problem']}" for each in report.problems[:_MOST_PROBLEMS])
        print(
            f"{report.objects} objects, {report.grasps:,} grasps. "
            f"Check A: {report.target_error:.1e}. Check B: {report.pose_error:.1e}"
        )
    if report.problems:
        raise RefusedError(f"it has {len(report.problems)} problem(s)")


def train(
    dataset: Path,
    /,
    out: Path,
    steps: int = STEPS,
    seed: int = 0,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    restart: bool = False,
    json: bool = False,
) -> None:
    """Train a world model on a dataset's train split, and write it as one ONNX file. A run that was stopped carries on.

    Args:
        dataset: The folder with its manifest.csv.
        out: The file to write. Its checkpoint and loss curves go in a folder beside it.
        steps: Of the optimiser, each on 256 grasps.
        seed: Of the weights and the samples.
        device: Auto is a GPU if torch finds one.
        restart: Pass over any checkpoint.
        json: Print JSON and nothing else.
    """
    if out.suffix.lower() != ".onnx" or not (1 <= steps <= 10**8 and 0 <= seed < 2**31):
        terminal.bad_usage("grasps", "give an --out that ends in .onnx, --steps from 1 and a --seed from 0")
    extras.require("train")
    from robostage.grasps import training

    if made := training.train(dataset.expanduser(), out.expanduser(), steps, seed, device, restart):
        terminal.print_json(made) if json else print(
            f"Wrote {out}, from {made['grasps']:,} grasps of {made['objects']} objects"
        )


def score(
    model: Path,
    dataset: Path,
    /,
    split: Literal["heldout_object", "valgrasp", "train"] = "heldout_object",
    json: bool = False,
) -> None:
    """Score a world model's motions, its outcomes and its choice of grasp.

    Args:
        model: Its ONNX file.
        dataset: The folder with its manifest.csv.
        split: Objects that it has never seen, new grasps of those that it has, or what it learned from.
        json: Print JSON and nothing else.
    """
    scores = scoring.score(WorldModel(model.expanduser()), dataset.expanduser(), split)
    rows = [(name, "" if value is None else f"{round(value, 3):,}") for name, value in scores.items()]
    terminal.print_json(scores) if json else terminal.print_table(["figure", "value"], rows)


def rank(
    thing: Path,
    /,
    model: Path,
    out: Path | None = None,
    count: int = 256,
    unit: Unit = "auto",
    rig: str = "sim",
    seed: int = 0,
    json: bool = False,
) -> None:
    """List an object's grasps, by how likely they are to hold.

    Args:
        thing: A mesh, splats as PLY, or a folder of `robostage splats cut`. It has z up.
        model: The world model's ONNX file.
        out: An .npz file for them all, which `launch grasp` and `grasps demonstrate` take.
        count: How many grasps to think of.
        unit: Of the file. Auto is metres, or millimetres for what is 30 long or more.
        rig: Whose gripper to use.
        seed: Of the grasps.
        json: Print them all as JSON, and nothing else.
    """
    if not (1 <= count <= 100_000 and seed >= 0) or (out and out.suffix != ".npz"):
        terminal.bad_usage(
            "grasps", "give a --count from 1 to 100,000, a --seed from 0, and an --out that ends in .npz"
        )
    loaded, gripper = WorldModel(model.expanduser()), Gripper(load_lab(rig).robot)
    found = sources.read_thing(thing.expanduser(), unit)
    for note in found.notes:
        print(f"{found.name}: {note}", file=sys.stderr)
    tools = [each.object_from_tool for each in gripper.grasps_of(found.mesh, count, np.random.default_rng(seed))]
    ranked = ranking.rank(loaded, gripper, found, tools)
    if out:
        ranked.save(out.expanduser())
    rows = [
        dict(zip(OUTCOMES, chances.round(4).tolist(), strict=True))
        | {"tilt_deg": round(tilt_deg, 1), "object_from_tool": tool.tolist()}
        for chances, tilt_deg, tool in zip(
            ranked.chances, ranking.tilts_deg(ranked).tolist(), ranked.object_from_tools, strict=True
        )
    ]
    if json:
        terminal.print_json(rows)
        return
    cells = [
        (
            str(number),
            f"{row['held']:.1%}",
            str(row["tilt_deg"]),
            " ".join(f"{1000 * each:.0f}" for each in tool[:3, 3]),
        )
        for number, (row, tool) in enumerate(zip(rows[:_LISTED], ranked.object_from_tools, strict=False), 1)
    ]
    terminal.print_table([f"of {len(rows)}", "holds", "tilt_deg", "mm from its centre of mass"], cells)


def demonstrate(
    ranked: Path,
    /,
    takes: int = 10,
    out: Path = Path("takes"),
    rig: str = "sim",
    seed: int = 0,
    workers: int | None = None,
) -> None:
    """Add takes to a folder in which the twin's scripted hand lifts an object by its best grasp.

    Args:
        ranked: The --out of `robostage grasps rank`.
        takes: How many.
        out: The folder to add them to.
        rig: A rig whose devices are the twin's.
        seed: The start of a folder's first take. Each later number adds one.
        workers: How many of this machine's cores to use. Without it, all.
    """
    check_counts("grasps", takes, seed, workers)
    summaries = Demonstrations(str(ranked.expanduser().absolute()), takes, out, rig, seed).add(workers)
    print(f"{takes} take(s) in {out}, {sum(each['label'] == 'success' for each in summaries)} of them successes")


def main(arguments: list[str]) -> None:
    terminal.run_verbs("grasps", [generate, check, train, score, rank, demonstrate], arguments)
