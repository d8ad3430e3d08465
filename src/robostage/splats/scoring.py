"""Renders against the true pictures, as the Robo360 paper scores novel views."""

import json
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.jobs import threads
from robostage.splats import likeness
from robostage.splats.picture_files import Name, name_of, pictures_in

_LEAST_MOVING_PX, _MOST_MOVING_SHARE, _LEAST_SIDE_PX = 50, 0.5, 11
_Readers = dict[Name, Callable[[], Pixels]]


class Marks(NamedTuple):
    psnr: float
    ssim: float
    moving_psnr: float | None
    moving_share: float


def marks_of(made: Pixels, true: Pixels, neighbours: Iterable[Pixels]) -> Marks:
    """A pixel moves if it differs in a neighbour, which is the true frame before or after."""
    moving = np.zeros(true.shape[:2], bool)
    for other in (each for each in neighbours if each.shape == true.shape):
        moving |= likeness.moved(true, other)
    moving_db = likeness.psnr_db(made, true, moving) if moving.sum() >= _LEAST_MOVING_PX else None
    return Marks(likeness.psnr_db(made, true), likeness.ssim(made, true), moving_db, float(moving.mean()))


def mean_of(marks: Sequence[Marks]) -> dict[str, Any]:
    moving_db = [each.moving_psnr for each in marks if each.moving_psnr is not None]
    means = {name: statistics.fmean(getattr(each, name) for each in marks) for name in ("psnr", "ssim")}
    return means | {"moving_psnr": statistics.fmean(moving_db) if moving_db else None, "images": len(marks)}


def _by_camera(names: Iterable[Name]) -> list[list[Name]]:
    """Those that differ only in their last number are one camera's, in the order of time."""
    clips: dict[Name, list[Name]] = {}
    for name in sorted(names):
        last = max((place for place, part in enumerate(name) if part.isdecimal()), default=len(name))
        clips.setdefault(name[:last] + name[last + 1 :], []).append(name)
    return list(clips.values())


def _held_out(export: Path, names: Iterable[Name]) -> tuple[list[list[Name]], float]:
    """Each held-out camera's pictures in one of our exports, and their rate."""
    try:
        about = json.loads((export / "scene.json").read_bytes())
        if (listing := export / "transforms_test.json").exists():
            frames = json.loads(listing.read_bytes())["frames"]
            clips = [[name_of(f["file_path"]) for f in frames if f["camera"] == each] for each in about["held_out"]]
        else:
            cameras = {name_of(about.get("files", {}).get(each, each))[0] for each in about["held_out"]}
            clips = _by_camera(name for name in names if cameras.intersection(name))
        return clips, float(about["fps"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RefusedError(f"{export} is a damaged export: {error!r}") from error


def _score_clip(clip: list[Name], made: _Readers, true: _Readers) -> list[Marks]:
    marks, before, now = [], list[Pixels](), true[clip[0]]()
    for name, later in zip(clip, [*clip[1:], None], strict=True):
        render, after = made[name](), [true[later]()] if later else []
        if render.shape != now.shape or min(now.shape[:2]) < _LEAST_SIDE_PX:
            sizes = "{}x{}, and the truth {}x{}".format(*render.shape[1::-1], *now.shape[1::-1])
            raise RefusedError(f"{'/'.join(name)} is {sizes}. They must be alike, and {_LEAST_SIDE_PX} pixels or more")
        marks.append(marks_of(render, now, before + after))
        before, now = [now], after[0] if after else now
    # Numbered pictures from several cameras, or from one that moves, differ all over.
    is_still = statistics.median(each.moving_share for each in marks) < _MOST_MOVING_SHARE
    return marks if is_still else [each._replace(moving_psnr=None) for each in marks]


def score(renders: Path, truth: Path, rate_hz: float = 30.0) -> dict[str, Any]:
    """Each is a mean over the pictures. If the truth is an export, those are its held-out ones."""
    made, true, is_export = pictures_in(renders), pictures_in(truth), (truth / "scene.json").is_file()
    clips, rate_hz = _held_out(truth, true) if is_export else (_by_camera(true), rate_hz)
    if not (wanted := {name for clip in clips for name in clip}):
        raise RefusedError(f"{truth} has no {'held-out views' if is_export else 'pictures'}")
    for folder, lacking in (
        (truth, (wanted if is_export else made.keys()) - true.keys()),
        (renders, wanted - made.keys()),
    ):
        if lacking:
            raise RefusedError(f"{folder} lacks {len(lacking)} of the pictures, such as {'/'.join(min(lacking))}")
    marks = threads.each(lambda clip: _score_clip(clip, made, true), clips)
    extent = {"views": len(clips), "clip_s": round(max(map(len, clips)) / rate_hz, 2)}
    return mean_of([each for own in marks for each in own]) | extent
