"""What the emulated Canons film: the running twin, or the same few movies over and over."""

import functools
import itertools
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np

from robostage.geometry.arrays import Pixels
from robostage.jobs import children
from robostage.media import video
from robostage.messages import images
from robostage.messages import types as msg
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab, load_lab
from robostage.twin import dslr
from robostage.twin.canon_card import Shot
from robostage.twin.history import History
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor
from robostage.twin.world import World

_LONGEST_S = 1800.0
_BYTES_PER_PIXEL_S = 3.0
_MAX_WORKERS = 12


def _jpeg(rgb: Pixels) -> bytes:
    return images.jpeg_image(msg.header(0), rgb).data.tobytes()


class TwinFilm:
    """Movies are drawn when they end, at idle priority. Until the twin runs, they show it at rest."""

    def __init__(self, lab: Lab, folder: Path) -> None:
        self._lab, self._folder, self._numbers = lab, folder, itertools.count()
        self._cameras = {camera.name: camera for camera in lab.rig.dslrs}
        self.history = History(keep_s=_LONGEST_S)
        self.history.add(0.0, World(lab).state())
        self._live_views: dict[str, Sensor] = {}
        workers = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
        self._pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _give_way)

    def shoot(self, camera: str, start_s: float, end_s: float, rate_hz: Fraction) -> Shot:
        width, height = self._cameras[camera].size_px
        bytes_per_s = max(round(width * height * _BYTES_PER_PIXEL_S), 20_000)
        path, history = self._folder / f"{next(self._numbers)}.mp4", self.history.between(start_s - 1, end_s + 1)
        job = self._lab.path, self._cameras[camera], history, start_s, end_s, rate_hz, bytes_per_s, path
        return Shot(
            round((end_s - start_s + 2) * (bytes_per_s + 2 * video.SOUND_BYTES_PER_S)), self._pool.submit(_draw, *job)
        )

    def discard(self, shot: Shot) -> None:
        shot.movie.add_done_callback(lambda movie: movie.result().unlink())

    @functools.cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self._lab, self._lab.rig.dslrs)

    def preview(self, camera: str) -> bytes:
        if camera not in self._live_views:
            self._live_views[camera] = Sensor(self._renderer, self._cameras[camera], live_view=True)
        return _jpeg(self._live_views[camera].expose(self.history, self.history.times_s[-1]))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for worker in multiprocessing.active_children():
            worker.kill()


def _give_way() -> None:
    children.end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


@functools.cache
def _renderer_of(rig: Path) -> Renderer:
    lab = load_lab(rig)
    return Renderer(lab, lab.rig.dslrs)


def _draw(
    rig: Path, camera: Camera, history: History, start_s: float, end_s: float, rate_hz: Fraction, most: int, path: Path
) -> Path:
    timing = dslr.camera_truth(camera, np.random.default_rng(0), rate_hz).model_copy(update={"first_frame_s": start_s})
    dslr.write_movie(path, _renderer_of(rig), camera, timing, history, max(end_s, start_s + 0.1), 0, most)
    return path


class StockFilm:
    """Costs no drawing, so tests and benchmarks measure the hosts and not the twin."""

    def __init__(self, movie_for: Callable[[Fraction], Path]) -> None:
        self._movie_for = functools.cache(movie_for)

    def shoot(self, camera: str, start_s: float, end_s: float, rate_hz: Fraction) -> Shot:
        movie = Future[Path]()
        movie.set_result(self._movie_for(rate_hz))
        return Shot(movie.result().stat().st_size, movie)

    def discard(self, shot: Shot) -> None:
        """Its movies are shared."""

    def preview(self, camera: str) -> bytes:
        rgb = video.frame_before_end(self._movie_for(dslr.RATE_HZ), 0.0)
        assert rgb is not None
        return _jpeg(rgb)


def stock_film(lab: Lab, folder: Path) -> StockFilm:
    """A third of a second of the twin at rest, through its first DSLR."""
    history = History()
    history.add(0.0, World(lab).state())
    camera = lab.rig.dslrs[0]
    rgb = Sensor(Renderer(lab, [camera]), camera).expose(history, 0.0)

    def movie_for(rate_hz: Fraction) -> Path:
        video.write_h264(path := folder / f"stock_{float(rate_hz):.0f}.mp4", [rgb] * 10, camera.size_px, rate_hz)
        return path

    return StockFilm(movie_for)
