"""Footage from videos and folders of photos."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from robostage.calibration import shifts
from robostage.calibration.footage import Footage, Movie, Photos, Source, read_photo
from robostage.calibration.from_board import LEAST_SHARED
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.media import video
from robostage.rig.cameras import MAX_CAMERAS
from robostage.sync.clocks import Shutter
from robostage.sync.loose import align_videos

PHOTO_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MAX_PHOTOS = 10_000


def inside(folder: Path, suffixes: set[str]) -> list[Path]:
    """Sorted as people count, so that 2 comes before 10."""
    paths = [p for p in folder.iterdir() if p.suffix.lower() in suffixes and p.name[0] != "." and p.is_file()]
    return sorted(paths, key=_natural)


def _natural(path: Path) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)([0-9]*)", path.name.lower())]


def _are_of_one_camera(photos: list[Path]) -> bool:
    """Two cameras never show one background in the same place."""
    with contextlib.suppress(RefusedError):
        first, *others = (shifts.shrunk(read_photo(path)) for path in photos[:: len(photos) // 4 + 1])
        found = map(shifts.Background(first).shift_to, others)
        return len(photos) > 2 and any(shift.is_known and shift.length_px < 1 for shift in found)
    return False


def _cameras_in(path: Path, alone: bool) -> list[Path]:
    """One folder given alone holds cameras. Each of several holds one camera's photos."""
    if not path.is_dir():
        if not path.exists():
            raise RefusedError(f"there is no file or folder {path}")
        return [path]
    photos = inside(path, PHOTO_SUFFIXES)
    if photos and (not alone or _are_of_one_camera(photos)):
        return [path]
    if takes := sorted(path.glob("*/take.json")):
        raise RefusedError(f"{path} is a folder of takes. Name one, such as {takes[-1].parent}")
    folders = [p for p in sorted(path.iterdir()) if p.is_dir() and p.name[0] != "." and inside(p, PHOTO_SUFFIXES)]
    if not (found := inside(path, video.SUFFIXES) or (folders if len(folders) > 1 else photos or folders)):
        raise RefusedError(f"{path} holds no videos or photos, and is not a take that was given alone")
    return found


def open_loose(paths: Sequence[Path]) -> Footage:
    cameras = [camera for path in paths for camera in _cameras_in(path, alone=len(paths) == 1)]
    if len(cameras) > MAX_CAMERAS:
        raise RefusedError(f"{len(cameras)} cameras are over the limit of {MAX_CAMERAS}")
    names = [path.resolve().name if path.is_dir() else path.stem for path in cameras]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise RefusedError(f"a camera is named by its file or folder, and several are named {twice[0]}. Rename them")
    albums = {
        name: inside(path, PHOTO_SUFFIXES) if path.is_dir() else [path]
        for name, path in zip(names, cameras, strict=True)
        if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES
    }
    numbered, by_name = _pair_photos(albums), dict(zip(names, cameras, strict=True))
    return open_each(names, lambda name: Photos(numbered[name]) if name in numbered else Movie(by_name[name]))


def open_each(names: Sequence[str], opener: Callable[[str], Source]) -> Footage:
    def attempt(name: str) -> Source | str:
        try:
            return opener(name)
        except RefusedError as error:
            return str(error)

    opened = dict(zip(names, threads.each(attempt, names), strict=True))
    unusable = {name: each for name, each in opened.items() if isinstance(each, str)}
    return Footage({name: each for name, each in opened.items() if not isinstance(each, str)}, unusable)


def _pair_photos(albums: dict[str, list[Path]]) -> dict[str, dict[int, Path]]:
    """By name, less the camera's own, or else by order. Photos that can be paired neither way are of a still scene."""
    if crowded := [name for name, paths in albums.items() if len(paths) > MAX_PHOTOS]:
        raise RefusedError(f"{crowded[0]} has over {MAX_PHOTOS} photos, which is the limit")

    def key(name: str, path: Path) -> tuple[tuple[str, int], ...]:
        own = re.sub(rf"(?<![a-z0-9]){re.escape(name.lower())}(?![a-z0-9])", "", path.stem.lower(), count=1)
        return tuple(_natural(Path(own.strip("_-. ") or "_")))

    keys = {name: {key(name, path): path for path in paths} for name, paths in albums.items()}
    counts = Counter(each for own in keys.values() for each in own)
    numbers = {each: number for number, each in enumerate(sorted(counts))}
    # Counters that each camera kept for itself overlap by chance, and then the folders are equally long.
    shifted = (
        len({len(paths) for paths in albums.values()}) == 1
        and len(counts) > 1
        and all(
            len({len(each) for each in own}) == 1 and _is_unbroken([numbers[each] for each in own])
            for own in keys.values()
        )
    )
    if not shifted and all(
        len(own) == len(albums[n]) and sum(counts[k] > 1 for k in own) >= min(len(own), LEAST_SHARED)
        for n, own in keys.items()
    ):
        return {name: {numbers[each]: path for each, path in own.items()} for name, own in keys.items()}
    return {name: dict(enumerate(paths)) for name, paths in albums.items()}


def _is_unbroken(numbers: list[int]) -> bool:
    return max(numbers) - min(numbers) == len(numbers) - 1


def set_clocks_by_flash(footage: Footage) -> str:
    """Loose videos stay paired by their timestamps unless each shows the flash. Returns a note on which it was."""
    movies = [source for source in footage.sources.values() if isinstance(source, Movie)]
    videos = align_videos([movie.path for movie in movies], Shutter(None, None)).videos
    if len(movies) < 2 or any(each.start_s is None for each in videos):
        return "the videos were paired by their timestamps, since not all of them show a flash" * (len(movies) > 1)
    for movie, each in zip(movies, videos, strict=True):
        movie.set_clock(each.start_s or 0.0, each.drift_ppm)
        movie.readout_s, movie.delay_deviation_s = each.readout_s or 0.0, max(each.uncertainty_s or 0.0, 0.002)
    return "the videos were paired by their flash"
