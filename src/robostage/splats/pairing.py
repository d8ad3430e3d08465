"""Which render goes with which true picture, and which pictures are one camera's."""

import json
import re
from collections.abc import Collection
from pathlib import Path

from scipy.optimize import linear_sum_assignment

from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.splats import likeness
from robostage.splats.picture_files import Readers, name_of

MOST_MOVING_SHARE, _MOST_VIEWS = 0.5, 100
Clips = list[list[str]]
"""Each camera's names, in the order of time."""


def _pieces(name: str) -> list[str | int]:
    return [int(each) if place % 2 else each for place, each in enumerate(re.split(r"(\d+)", name))]


def _are_alike(one: Pixels, other: Pixels) -> bool:
    return one.shape == other.shape and likeness.moved(one, other).mean() < MOST_MOVING_SHARE


def by_camera(pictures: Readers) -> Clips:
    """Time is the last number in the names that can change while the picture stays much the same."""
    pieces = {name: _pieces(name) for name in sorted(pictures, key=_pieces)}
    for back in range(2, max(map(len, pieces.values()), default=0), 2):
        clips: dict[tuple[str | int, ...], list[str]] = {}
        for name, own in pieces.items():
            clips.setdefault((*own[:-back], *own[1 - back :]) if len(own) > back else (name,), []).append(name)
        if len(longest := max(clips.values(), key=len)) > 1 and _are_alike(*(pictures[n]() for n in longest[:2])):
            return list(clips.values())
    return [[name] for name in pieces]


def dealt(pictures: Readers, views: int) -> Clips:
    """Numbered straight through, with one camera after another or all of them in turn."""
    names = sorted(pictures, key=_pieces)
    frames, over = divmod(len(names), views)
    if over or not frames:
        raise RefusedError(f"{len(names)} pictures can't be shared evenly among {views} views")
    if frames > 1 and _are_alike(pictures[names[0]](), pictures[names[1]]()):
        return [names[view * frames :][:frames] for view in range(views)]
    return [names[view::views] for view in range(views)]


def renamed(made: Readers, clips: Clips, true: Readers) -> Readers:
    """Renders that a method has numbered itself. Its order of the cameras is told by their first pictures."""
    if len(clips) > _MOST_VIEWS:
        return made
    own = dealt(made, len(clips))
    firsts, wanted = [made[clip[0]]() for clip in own], [true[clip[0]]() for clip in clips]
    psnrs_db = [[likeness.psnr_db(a, b) if a.shape == b.shape else 0 for a in firsts] for b in wanted]
    order = linear_sum_assignment(psnrs_db, maximize=True)[1]
    return {
        new: made[old] for clip, n in zip(clips, order, strict=True) for new, old in zip(clip, own[n], strict=False)
    }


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
