"""All of a take's views in one video."""

import itertools
from fractions import Fraction
from pathlib import Path

from robostage.dataset.episode import Episode
from robostage.dataset.exports.options import Options, Tell
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.media import contact_sheet
from robostage.media.video import write_h264
from robostage.takes.ledger import by_reason

_WIDTH_PX, _WIDEST_TILE_PX = 1920, 640


def write(path: str, folder: Path, options: Options, tell: Tell) -> tuple[Episode, list[str]]:
    """`--width` is of each view."""
    episode = options.episode(path, nearest=True)
    asked = options.cameras_among([*episode.cameras, *episode.dropped_cameras])
    if dropped := {name: why for name, why in episode.dropped_cameras.items() if name in asked}:
        tell(f"{episode.take.path.name}: dropped {by_reason(dropped)}")
    if not (names := [name for name in asked if name not in dropped]):
        raise RefusedError(f"{path} has no camera to show")
    fitting_px = min(2 * (_WIDTH_PX // contact_sheet.columns_for(len(names)) // 2) - 6, _WIDEST_TILE_PX)
    tile = Options(width=options.width or (options.size or (fitting_px,))[0])
    streams = [
        map(
            episode.reframer(name, tile.size_for(episode.size_px(name)), options.undistort).rgb,
            episode.pictures(name, {}),
        )
        for name in names
    ]
    views = (dict(zip(names, threads.each(next, streams), strict=True)) for _ in range(len(episode)))
    sheets = (contact_sheet.sheet_of(each, tile.width or fitting_px) for each in views)
    first = next(sheets)
    size_px = first.shape[1], first.shape[0]
    write_h264(
        folder / f"{episode.take.path.name}.mp4", itertools.chain([first], sheets), size_px, Fraction(options.fps)
    )
    return episode, names
