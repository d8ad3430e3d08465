"""Which render goes with which true picture, and which pictures are one camera's."""

import itertools
import json
import re
import statistics
from collections.abc import Collection
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.splats import likeness
from robostage.splats.picture_files import Readers, name_of

MOST_MOVING_SHARE, _MOST_VIEWS, _PROBES = 0.5, 100, 5
Clips = list[list[str]]
"""Each camera's names, in the order of time."""


def _pieces(name: str) -> list[str | int]:
    return [int(each) if place % 2 else each for place, each in enumerate(re.split(r"(\d+)", name))]


def _change(clips: Clips, pictures: Readers) -> float:
    """The share of pixels that usually differ from one picture to the next, by a few of the longest clip's."""
    clip = max(clips, key=len)
    pairs = ((pictures[clip[n]](), pictures[clip[n + 1]]()) for n in range(min(len(clip) - 1, _PROBES)))
    return statistics.median([likeness.moved(a, b).mean() if a.shape == b.shape else 1 for a, b in pairs] or [1])


def _along_each_number(names: Collection[str]) -> list[Clips]:
    """For each number that changes, from the last, the clips in which only that one does."""
    pieces, ways = {name: _pieces(name) for name in sorted(names, key=_pieces)}, []
    for back in range(2, max(map(len, pieces.values()), default=0), 2):
        clips: dict[tuple[str | int, ...], list[str]] = {}
        for name, own in pieces.items():
            clips.setdefault((*own[:-back], *own[1 - back :]) if len(own) > back else (name,), []).append(name)
        ways += [list(clips.values())] * (len(clips) < len(names))
    return ways


def _dealt(names: Collection[str], views: int) -> list[Clips]:
    """Numbered straight through: with one camera after another, and with all of them in turn."""
    ordered, (frames, over) = sorted(names, key=_pieces), divmod(len(names), views)
    if over or not frames:
        raise RefusedError(f"{len(names)} pictures can't be shared evenly among {views} views")
    return [
        [ordered[view * frames :][:frames] for view in range(views)],
        [ordered[view::views] for view in range(views)],
    ]


def by_camera(pictures: Readers, views: int | None = None) -> Clips:
    """Time is the number in the names along which the picture changes least."""
    ways = _dealt(pictures, views) if views else _along_each_number(pictures)
    change, clips = min(((_change(each, pictures), each) for each in ways), key=lambda pair: pair[0], default=(1, []))
    return clips if views or change < MOST_MOVING_SHARE else [[name] for name in sorted(pictures, key=_pieces)]


def by_folder(pictures: Readers) -> Clips:
    ordered = sorted(pictures, key=_pieces)
    return [list(clip) for _, clip in itertools.groupby(ordered, lambda name: name.rpartition("/")[0])]


def renamed(made: Readers, clips: Clips, true: Readers) -> Readers:
    """Renders that a method has numbered straight through. Their order is the one that is most like the truth."""
    wanted = {name for clip in clips for name in clip}
    is_run = len(made) == len(wanted) and [len(each) for each in _along_each_number(made)] == [1]
    if not is_run or made.keys() == wanted or "/" in min(made) or len(clips) > _MOST_VIEWS:
        return made

    def ends(clip: list[str], pictures: Readers) -> list[Pixels]:
        return [pictures[clip[n]]() for n in (0, len(clip) // 2, -1)]

    def likeness_db(ones: list[Pixels], others: list[Pixels]) -> float:
        return sum(likeness.psnr_db(a, b) for a, b in zip(ones, others, strict=True) if a.shape == b.shape)

    truths, tries = [ends(clip, true) for clip in clips], []
    for own in _dealt(made, len(clips)):
        table_db = np.array(
            [[likeness_db(one, each) for each in truths] for one in (ends(clip, made) for clip in own)]
        ).T
        places = linear_sum_assignment(table_db, maximize=True)
        tries.append((table_db[places].sum(), [own[number] for number in places[1]]))
    best = max(tries, key=lambda pair: pair[0])[1]
    return {new: made[old] for pair in zip(clips, best, strict=True) for new, old in zip(*pair, strict=False)}


def held_out(export: Path, names: Collection[str]) -> tuple[Clips, float]:
    """Of one of our exports, and their rate."""
    try:
        about = json.loads((export / "scene.json").read_bytes())
        if (listing := export / "transforms_test.json").exists():
            frames = json.loads(listing.read_bytes())["frames"]
            clips = [[name_of(f["file_path"]) for f in frames if f["camera"] == each] for each in about["held_out"]]
        else:
            cameras = [name_of(about.get("files", {}).get(each, each)) for each in about["held_out"]]
            clips = [sorted((name for name in names if each in name.split("/")), key=_pieces) for each in cameras]
        if not all(clips):
            raise RefusedError(f"{export} lacks the pictures of {about['held_out'][clips.index([])]}")
        return clips, float(about["fps"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RefusedError(f"{export} is a damaged export: {error!r}") from error
