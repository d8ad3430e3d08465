"""Fills a dataset, a folder of pairs at a time. Each pair follows from the seed and its number."""

import dataclasses
import json
import shutil
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from robostage import files
from robostage.errors import RefusedError
from robostage.jobs import workers as pool
from robostage.stereo import examples, layouts, textures
from robostage.stereo.rendering import render
from robostage.stereo.scene import Scene
from robostage.stereo.schooling import Recipe
from robostage.stored import Stored, read_stored

_IN_A_FOLDER, _PATTERNS, _LEAST_SHARE = 100, 18, 0.02
_DESCRIPTION, _CONTENTS = "dataset.json", "contents.json"


class Described(Stored):
    """dataset.json"""

    recipe: dict[str, Any]


class Contents(Stored):
    """A folder's contents.json"""

    pairs: int
    labels: list[str]


def _stem(root: Path, number: int) -> Path:
    return root / f"{number // _IN_A_FOLDER:05}" / f"{number:07}"


def _fill(root: Path, recipe: Recipe, numbers: range) -> None:
    """The folder gets its name when it is whole."""
    folder, labels = _stem(root, numbers[0]).parent, set[str]()
    (growing := files.partial_path(folder)).mkdir(exist_ok=True)
    shares: dict[str, list[Any]] = {}
    bank = textures.bank(np.random.default_rng([recipe.seed, numbers[0], 1]), _PATTERNS)
    for number in numbers:
        name = recipe.layouts[number % len(recipe.layouts)]
        scene = Scene(np.random.default_rng([recipe.seed, number]), (recipe.width, recipe.height))
        layout = layouts.find(name)
        try:
            layout(scene)
        except Exception as error:
            lines = [f", at line {each.lineno}" for each in traceback.extract_tb(error.__traceback__)[1:2]]
            kind = "" if isinstance(error, RefusedError) else f"{type(error).__name__}: "
            raise RefusedError(f"{name} fails on pair {number}{''.join(lines)}: {kind}{error}") from error
        examples.write(growing / _stem(root, number).name, example := render(scene, bank))
        labels |= {box.label for box in example.boxes or ()}
        shares.setdefault(name, []).append(np.mean(example.labels()[1][::8, ::8] < recipe.width / 4))
    for name, own in shares.items():
        if np.mean(own) < _LEAST_SHARE:
            raise RefusedError(
                f"under {_LEAST_SHARE:.0%} of what {name} draws can be matched. Its camera must face its solids, "
                "with a baseline in metres that keeps disparities under a fifth of the width"
            )
    (growing / _CONTENTS).write_text(Contents(pairs=len(numbers), labels=sorted(labels)).model_dump_json())
    files.sync_file_system(growing)
    shutil.rmtree(folder, ignore_errors=True)  # the last of a smaller run
    growing.rename(folder)


def _contents(root: Path) -> dict[int, Contents]:
    return {
        int(path.parent.name) * _IN_A_FOLDER: read_stored(path, Contents)
        for path in sorted(root.glob(f"{'[0-9]' * 5}/{_CONTENTS}"))
    }


def is_dataset(root: Path) -> bool:
    return (root / _DESCRIPTION).exists()


def listing(root: Path) -> tuple[list[Path], list[str], str]:
    """The stem of each pair, the classes of their objects, and text that no other dataset has."""
    if not is_dataset(root) or not (contents := _contents(root)):
        raise RefusedError(f"{root} has no pairs. `robostage stereo generate` makes them")
    stems = [_stem(root, first + number) for first, each in contents.items() for number in range(each.pairs)]
    labels = sorted({label for each in contents.values() for label in each.labels})
    return stems, labels, f"{len(stems)} {json.dumps(read_stored(root / _DESCRIPTION, Described).recipe)}"


def _identity(name: str) -> str:
    """A user's layout is known by its code, wherever its file is."""
    layouts.find(name)
    path = layouts.file_of(name)
    return f"{name.rpartition(':')[2]} {xxhash.xxh3_64_hexdigest(path.read_bytes())}" if path else name.lower()


def generate(root: Path, pairs: int, recipe: Recipe, workers: int | None = None, cluster: str | None = None) -> int:
    """Until the dataset has that many. Returns how many were made."""
    root, described = root.expanduser().absolute(), vars(recipe) | {"layouts": list(map(_identity, recipe.layouts))}
    whole = [
        f"{path}:{name.rpartition(':')[2]}" if (path := layouts.file_of(name)) else name for name in recipe.layouts
    ]
    root.mkdir(parents=True, exist_ok=True)
    if not is_dataset(root) and any(not each.name.startswith(".") for each in root.iterdir()):
        raise RefusedError(f"{root} holds other files. Name a folder that is new or empty")
    if (lock := files.try_lock(root / ".lock")) is None:
        raise RefusedError(f"another run is using {root}")
    with lock:
        if (done := _contents(root)) and (earlier := read_stored(root / _DESCRIPTION, Described).recipe) != described:
            changed = ", ".join(f"--{key}" for key in described if earlier.get(key) != described[key])
            raise RefusedError(f"{root} was made with other {changed}: {earlier}. Give those, or another folder")
        files.write_whole(root / _DESCRIPTION, Described(recipe=described).model_dump_json(indent=1))
        runs = [range(first, min(first + _IN_A_FOLDER, pairs)) for first in range(0, pairs, _IN_A_FOLDER)]
        lacking = [each for each in runs if each[0] not in done or done[each[0]].pairs < len(each)]
        job, made = partial(_fill, root, dataclasses.replace(recipe, layouts=tuple(whole))), 0
        for count, (numbers, result) in enumerate(pool.each(job, lacking, workers, cluster), 1):
            if isinstance(result, RefusedError):
                raise result
            made += len(numbers)
            if count % max(len(lacking) // 20, 1) == 0:
                print(f"{made:,} of {sum(map(len, lacking)):,} pairs", file=sys.stderr)
    return made
