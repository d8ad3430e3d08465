"""Scores of several methods, kept in a folder, as the Robo360 paper's Tables 2, 4 and 5."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import pydantic

from robostage import files
from robostage.errors import RefusedError
from robostage.policy.tally import write_table
from robostage.stored import Stored, read_stored


class Entry(pydantic.BaseModel):
    method: str
    scene: str
    clip_s: float
    train_s: float | None
    psnr: float
    ssim: float
    moving_psnr: float | None


class _Entries(Stored):
    entries: list[Entry]


def enter(folder: Path, entry: Entry) -> dict[str, list[list[str]]]:
    """It takes the place of one with the same method, scene, length and training time. Returns the tables."""
    folder.mkdir(parents=True, exist_ok=True)
    with files.waiting_for_lock(folder / ".lock"):
        earlier = read_stored(path, _Entries).entries if (path := folder / "scores.json").exists() else []
        entries = list({(e.method, e.scene, e.clip_s, e.train_s): e for e in (*earlier, entry)}.values())
        tables = _tables(entries)
        theirs = [each for name in tables for kind in ("csv", "tex") if (each := folder / f"{name}.{kind}").exists()]
        if theirs and not earlier:
            raise RefusedError(
                f"{theirs[0]} is not one of these tables, and would be written over. Name another folder"
            )
        files.write_whole(path, _Entries(entries=entries).model_dump_json(indent=1))
        for name, rows in tables.items():
            write_table(folder / name, rows, text_columns=1)
    return tables


def _tables(entries: Sequence[Entry]) -> dict[str, list[list[str]]]:
    """What a table doesn't vary is the usual length of clip, and the longest training."""
    usual_s = Counter(each.clip_s for each in entries).most_common(1)[0][0]
    ordered = sorted(entries, key=lambda each: each.train_s or 0)
    best = list({(each.method, each.scene, each.clip_s): each for each in ordered}.values())
    methods, scenes = (list(dict.fromkeys(getattr(each, name) for each in entries)) for name in ("method", "scene"))
    cells = {(each.scene, each.method): f"{each.psnr:.2f}" for each in best if each.clip_s == usual_s}
    timed = [each for each in entries if each.clip_s == usual_s and each.train_s is not None]
    return {
        "scenes": [["scene", *methods], *([s, *(cells.get((s, method), "") for method in methods)] for s in scenes)],
        "lengths": _means(best, methods, lambda each: each.clip_s),
        "times": _means(timed, methods, lambda each: each.train_s or 0),
    }


def _means(entries: Sequence[Entry], methods: list[str], column_s: Callable[[Entry], float]) -> list[list[str]]:
    """A cell that lacks some of the table's scenes says how many it has, since its mean can't be compared."""
    columns, scenes = sorted({column_s(each) for each in entries}), len({each.scene for each in entries})

    def cell(method: str, seconds: float) -> str:
        own = [each.psnr for each in entries if (each.method, column_s(each)) == (method, seconds)]
        return f"{statistics.fmean(own):.2f}" + f" ({len(own)} of {scenes})" * (len(own) < scenes) if own else ""

    return [["method", *(f"{each:g} s" for each in columns)], *([m, *(cell(m, s) for s in columns)] for m in methods)]
