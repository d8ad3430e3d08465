"""Fills a dataset, an object at a time. Each object's grasps follow from the seed and its name."""

import dataclasses
import json
import sys
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from robostage import files
from robostage.errors import RefusedError, out_of_range
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps import published, shapes, sources
from robostage.grasps.gripper import Gripper
from robostage.grasps.meshes import Unit
from robostage.grasps.own_files import outcomes_path, write_outcomes
from robostage.grasps.simulation import Bench, at_rest
from robostage.grasps.things import fidelity
from robostage.jobs import workers as pool
from robostage.rig.loader import load_lab
from robostage.rig.solid import write_arrays
from robostage.stored import Stored, read_stored

_RANGES = {"grasps": (1, 100_000), "density": (10, 20_000), "seed": (0, 2**31 - 1), "held_out": (0, 1)}
_VALIDATION = 0.1
_README = """# Grasps

Simulated by RoboStage, in the layout of the CD-WM grasp dataset. `objects/` has the grasps that held, and
`outcomes/` all of them.
`robostage grasps check` runs the self-checks, and RoboStage's docs/grasps.md describes each key.
"""


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What is done to each object."""

    grasps: int = 100
    """For each object."""
    density: float = 1000.0
    """Of every object, in kilograms a cubic metre."""
    held_out: float = 0.2
    """The share of generated objects that are never trained on. Your own are all trained on."""
    rig: str = "sim"
    """Whose gripper to use."""
    seed: int = 0
    """Of the shapes, the grasps and the splits."""

    def problem(self) -> str:
        return out_of_range(vars(self), _RANGES)


class Described(Stored):
    """outcomes/dataset.json"""

    recipe: dict[str, Any]


def described(root: Path) -> Recipe | None:
    """None for a dataset from elsewhere."""
    path = root / "outcomes" / "dataset.json"
    return Recipe(**read_stored(path, Described).recipe) if path.exists() else None


def _sums(rows: Floats) -> list[list[float]]:
    return [np.sum(rows**power, axis=0).tolist() for power in range(3)]


def _name(recipe: Recipe, source: Path | int) -> str:
    return shapes.name_of(recipe.seed, source) if isinstance(source, int) else sources.name_of(source)


def _digest(source: Path | int, unit: Unit) -> str:
    return (
        ""
        if isinstance(source, int)
        else xxhash.xxh3_64_hexdigest(sources.file_of(source).read_bytes() + unit.encode())
    )


def _make(root: Path, recipe: Recipe, unit: Unit, source: Path | int) -> dict[str, Any]:
    """Its row is written last, and says that it is done."""
    thing = (
        at_rest(shapes.generated(recipe.seed, source)) if isinstance(source, int) else sources.read_thing(source, unit)
    )
    random, gripper = (
        np.random.default_rng([recipe.seed, zlib.crc32(thing.name.encode())]),
        Gripper(load_lab(recipe.rig).robot),
    )
    is_held_out, solid = random.random() < recipe.held_out and isinstance(source, int), thing.solid(recipe.density)
    tools, centres_m = (
        np.array(each) for each in zip(*gripper.grasps_of(thing.mesh, recipe.grasps, random), strict=True)
    )
    runs, on_table = Bench(gripper, solid).run(list(tools)), poses.pose((0, 0, solid.height_m))
    splits = np.array(published.SPLITS)[np.where(is_held_out, 2, random.random(len(tools)) < _VALIDATION)]
    grasps, labels = (
        published.grasp_arrays(runs, on_table @ tools, poses.apply(on_table, centres_m), splits),
        runs.labels(),
    )
    held = {key: each[labels == "held"] for key, each in grasps.items()}
    write_outcomes(outcomes_path(root, thing.name), runs, grasps, solid, thing.source_from_object)
    row = (
        published.write_object(root, thing, held)
        | fidelity(thing)
        | {
            "object_id": thing.name,
            "shape_class": thing.shape_class,
            "n_rigid_grasps": len(held["split"]),
            "split": "held-out" if is_held_out else "train",
            "n_recon_gaussians": len(thing.features),
            "notes": [*thing.notes, *[f"only {len(tools)} grasps fit it"] * (len(tools) < recipe.grasps)],
            "outcomes": Counter(labels.tolist()),
            "digest": _digest(source, unit),
            "sums": [
                _sums(thing.features[: 0 if is_held_out else None]),
                _sums(held["target"][held["split"] == "train"].reshape(-1, 9).astype(float)),
            ],
        }
    )
    files.write_whole(outcomes_path(root, thing.name).with_suffix(".json"), json.dumps(row))
    return row


def _rows(root: Path) -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for path in sorted((root / "outcomes").glob("*.npz")):
        try:
            row = json.loads(path.with_suffix(".json").read_bytes())
            rows |= (
                {path.stem: row} if all((root / row[key]).exists() for key in ("mesh", "point_cloud", "grasps")) else {}
            )
        except (FileNotFoundError, ValueError):
            continue  # it is made again
    return rows


def _write_summaries(root: Path, rows: Sequence[dict[str, Any]]) -> None:
    published.write_manifest(root, rows)
    for part, name in enumerate(published.STATISTICS):
        count, total, squares = np.sum([row["sums"][part] for row in rows], axis=0)
        mean = total / count.clip(1)
        std = np.sqrt((squares / count.clip(1) - mean**2).clip(0))
        # A feature that never changes is left as it is.
        write_arrays(
            root / "normalization" / name,
            {"mean": mean.astype(np.float32), "std": np.where(std > 1e-6, std, 1).astype(np.float32)},
        )
    files.write_whole(root / "README.md", _README)


def generate(
    root: Path,
    wanted: Sequence[Path | int],
    recipe: Recipe,
    unit: Unit = "auto",
    workers: int | None = None,
    cluster: str | None = None,
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """A number is a generated object. Returns the rows of these objects, and why any are missing."""
    names, root = {source: _name(recipe, source) for source in wanted}, root.expanduser().absolute()
    if twice := [name for name, count in Counter(name.lower() for name in names.values()).items() if count > 1]:
        raise RefusedError(f"two objects would be named {twice[0]}. Rename one")
    load_lab(recipe.rig)
    if (
        (earlier := described(root)) is None
        and root.exists()
        and any(each.name != "outcomes" for each in root.iterdir())
    ):
        raise RefusedError(f"{root} holds other files. Name a folder that is new or empty")
    if earlier and earlier != recipe:
        raise RefusedError(f"{root} was made with {vars(earlier)}. Give that, or another folder")
    (root / "outcomes").mkdir(parents=True, exist_ok=True)
    if (lock := files.try_lock(root / "outcomes" / ".lock")) is None:
        raise RefusedError(f"another run is using {root}")
    with lock:
        files.write_whole(root / "outcomes" / "dataset.json", Described(recipe=vars(recipe)).model_dump_json(indent=1))
        rows, problems = _rows(root), dict[str, str]()
        if changed := [
            source for source, name in names.items() if name in rows and rows[name]["digest"] != _digest(source, unit)
        ]:
            raise RefusedError(
                f"{root} has another {names[changed[0]]} than {changed[0]}. Rename that, or give another folder"
            )
        lacking = [source for source, name in names.items() if name not in rows]
        try:
            for done, (source, row) in enumerate(
                pool.each(partial(_make, root, recipe, unit), lacking, workers, cluster), 1
            ):
                if isinstance(row, RefusedError):
                    said = problems[names[source]] = str(row)
                else:
                    rows[names[source]] = row
                    said = "; ".join(
                        [", ".join(f"{count} {name}" for name, count in row["outcomes"].items()), *row["notes"]]
                    )
                print(f"{done}/{len(lacking)} {names[source]}: {said}", file=sys.stderr)
        finally:
            if rows:
                _write_summaries(root, [rows[name] for name in sorted(rows)])
    return [rows[name] for name in names.values() if name in rows], problems
