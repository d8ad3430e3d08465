"""derived/movies.npz: the time of each frame of each movie, and a look at one frame a second."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robostage.dataset.index import load_tables, save_tables
from robostage.dataset.looks import WIDEST_PX, Look, Looker
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.jobs import threads
from robostage.media.luma import open_luma
from robostage.takes.take import Take

_LOOK_PERIOD_S = 0.9
_VERSION = "1"


class Movie(NamedTuple):
    """Times are after its first frame."""

    path: Path
    frames_s: Floats
    keyframes_s: Floats
    looks: Floats
    size_px: tuple[int, int]
    turns: int
    """Quarters anticlockwise, by which it asks to be shown."""
    problem: str


def _survey(path: Path) -> dict[str, Any]:
    looker, looks, shape = Looker(), list[list[float]](), (0, 0, 0)
    try:
        with open_luma(path, for_viewing=True) as reader:
            frames_s, keyframes_s = reader.survey()
            for time_s in keyframes_s:
                if not looks or time_s - looks[-1][0] >= _LOOK_PERIOD_S:
                    if (frame := reader.keyframe(time_s)) is None:
                        raise RefusedError(f"it can't be decoded at {time_s:.1f} s")
                    shape, shrink = (
                        (frame.width, frame.height, round(frame.rotation / 90) % 4),
                        -(-frame.width // WIDEST_PX),
                    )
                    grey = frame.reformat(
                        frame.width // shrink, frame.height // shrink, "gray", interpolation="AREA"
                    ).to_ndarray()
                    looks.append([time_s, *looker.look(np.asarray(grey, np.uint8))])
        problem = "" if looks else "it holds no frame that can be decoded"
    except RefusedError as error:
        frames_s, keyframes_s, problem = np.zeros(0), np.zeros(0), str(error)
    table = np.reshape(looks, (-1, 1 + len(Look._fields)))
    return {"frames": frames_s, "keyframes": keyframes_s, "looks": table, "size": shape, "problem": problem}


def movies_of(take: Take, cameras: list[str]) -> dict[str, list[Movie]]:
    """Only those that are new since the last call are read."""
    stored = take.path / "derived" / "movies.npz"
    paths = {f"{camera}/{path.name}/{path.stat().st_size}": path for camera in cameras for path in take.movies(camera)}
    known = load_tables(stored, _VERSION) or {}
    tables = {key: value for key, value in known.items() if key.rpartition("/")[0] in paths}
    if new := [key for key in paths if f"{key}/frames" not in tables]:
        for key, survey in zip(new, threads.each(lambda key: _survey(paths[key]), new), strict=True):
            tables |= {f"{key}/{part}": np.asarray(value) for part, value in survey.items()}
        save_tables(stored, _VERSION, tables)
    movies: dict[str, list[Movie]] = {camera: [] for camera in cameras}
    for key, path in paths.items():
        frames_s, keyframes_s, looks, size, problem = (
            tables[f"{key}/{p}"] for p in ("frames", "keyframes", "looks", "size", "problem")
        )
        movies[path.parent.name].append(
            Movie(path, frames_s, keyframes_s, looks, (int(size[0]), int(size[1])), int(size[2]), str(problem))
        )
    return movies
