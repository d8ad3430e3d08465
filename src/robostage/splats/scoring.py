"""Renders against the true pictures, as the Robo360 paper scores novel views."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.jobs import threads
from robostage.splats import likeness, pairing
from robostage.splats.picture_files import Readers, pictures_in

_LEAST_MOVING_PX, _LEAST_SIDE_PX = 50, 11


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


def _score_clip(clip: list[str], made: Readers, true: Readers) -> list[Marks]:
    marks, before, now = [], list[Pixels](), true[clip[0]]()
    for name, later in zip(clip, [*clip[1:], None], strict=True):
        render, after = made[name](), [true[later]()] if later else []
        if render.shape != now.shape or min(now.shape[:2]) < _LEAST_SIDE_PX:
            sizes = "{}x{}, and the truth {}x{}".format(*render.shape[1::-1], *now.shape[1::-1])
            raise RefusedError(f"{name} is {sizes}. They must be alike, and {_LEAST_SIDE_PX} pixels or more")
        marks.append(marks_of(render, now, before + after))
        before, now = [now], after[0] if after else now
    return marks


def _check_has(folder: Path, pictures: Readers, wanted: Iterable[str]) -> None:
    if lacking := set(wanted) - pictures.keys():
        raise RefusedError(f"{folder} lacks {len(lacking)} of the pictures, such as {min(lacking)}")


def score(
    renders: Path, truth: Path, rate_hz: float = 30.0, grouping: Callable[[Readers], pairing.Clips] | None = None
) -> dict[str, Any]:
    """Each is a mean over the pictures. If the truth is an export, those are its held-out ones."""
    made, true = pictures_in(renders), pictures_in(truth)
    if is_export := (truth / "scene.json").is_file():
        clips, rate_hz = pairing.held_out(truth, true)
    else:
        clips = (grouping or pairing.by_camera)(true)
    if not (wanted := {name for clip in clips for name in clip}):
        raise RefusedError(f"{truth} has no {'held-out views' if is_export else 'pictures'}")
    _check_has(truth, true, wanted if is_export else made)
    made = pairing.renamed(made, clips, true) if is_export else made
    _check_has(renders, made, wanted)
    marks = [each for own in threads.each(lambda clip: _score_clip(clip, made, true), clips) for each in own]
    names = (name for clip in clips for name in clip)
    cuts = [name for name, each in zip(names, marks, strict=True) if each.moving_share > pairing.MOST_MOVING_SHARE]
    if cuts and not (is_export or grouping):
        raise RefusedError(f"the picture changes all over at {cuts[0]}. Say with --views how many cameras there are")
    return mean_of(marks) | {"views": len(clips), "clip_s": round(max(map(len, clips)) / rate_hz, 2)}
