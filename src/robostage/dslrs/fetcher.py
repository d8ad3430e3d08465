"""Chooses which movies to bring in next, oldest first and one at a time from each host, and runs those transfers."""

import contextlib
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from robostage import files
from robostage.dslrs import download
from robostage.dslrs.census import Census
from robostage.dslrs.client import HostError
from robostage.dslrs.custody import Custody
from robostage.dslrs.link import HostLink
from robostage.errors import RefusedError
from robostage.media import video
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab
from robostage.takes import disk
from robostage.takes.ledger import Entry, Filed

_RETRY_S = 0.5, 30.0
_RATE_TOLERANCE = 0.01
_PATIENT_FAILURES = 2
_LOCAL = ""


class _Job(NamedTuple):
    custody: Custody
    camera: str
    name: str


class _Failure(NamedTuple):
    reason: str
    times: int
    retry_s: float


class Fetcher:
    def __init__(self, lab: Lab, links: Mapping[str, HostLink], on_change: Callable[[], object]) -> None:
        self._rig, self._on_change = lab.rig, on_change
        self._clients = {name: link.client(timeout_s=20.0) for name, link in links.items()}
        self._second_copy = lab.file(folder) if (folder := lab.rig.recording.second_copy) else None
        self._pool, self._closing = ThreadPoolExecutor(len(links) + 1), threading.Event()
        self._running: dict[str, tuple[_Job, int, Future[tuple[Filed, list[Path], str]]]] = {}
        self._failures: dict[_Job, _Failure] = {}
        self.blocked: dict[Custody, dict[str, str]] = {}
        """For each take with movies to come, why each of its cameras is held up. That is blank if it isn't."""

    def copies_to_the_same_disk(self, store: Path) -> bool:
        with contextlib.suppress(OSError):
            return self._second_copy is not None and download.share_a_disk(self._second_copy, store)
        return False

    def collect(self) -> None:
        for lane, (job, _, future) in list(self._running.items()):
            if not future.done():
                continue
            del self._running[lane]
            try:
                filed, safe, problem = future.result()
                entry = job.custody.ledger.cameras[job.camera]
                job.custody.changed |= entry.files.get(job.name) != filed
                entry.files[job.name], job.custody.safe[job.camera, job.name] = filed, safe
            except (RefusedError, OSError) as error:
                problem = "" if isinstance(error, HostError) and not error.status else _in_words(error)
                self._failures.setdefault(job, _Failure("", 0, 0.0))
            else:
                if not problem:
                    self._failures.pop(job, None)
                    continue
            times = self._failures[job].times + bool(problem) if job in self._failures else 1
            wait_s = min(_RETRY_S[0] * 2 ** min(times, 10) / 2, _RETRY_S[1])
            self._failures[job] = _Failure(problem, times, time.monotonic() + wait_s)

    def dispatch(self, custodies: Iterable[Custody], census: Census, store: Path) -> None:
        room = shutil.disk_usage(store).free - disk.kept_free_bytes(self._rig)
        self._room = room - sum(size for _, size, _ in self._running.values())
        running, blocked = {job for job, _, _ in self._running.values()}, {}
        for custody in custodies:
            reasons = {}
            for camera, entry in custody.unfinished.items():
                if entry.roll and not entry.roll.closed:
                    reasons[camera] = _camera_problem(entry, census)
                elif not entry.arrived or custody.awaits_release(entry, census):
                    for index, name in enumerate(entry.names):
                        if not custody.safe.get((camera, name)):
                            job = _Job(custody, camera, name)
                            reason = "" if job in running else self._try(job, entry, index, census)
                            failure = self._failures.get(job)
                            failed = failure.reason if failure and failure.times > _PATIENT_FAILURES else ""
                            reasons[camera] = reasons.get(camera) or reason or failed
            if reasons:
                blocked[custody] = reasons
        self.blocked = blocked

    def _try(self, job: _Job, entry: Entry, index: int, census: Census) -> str:
        """Start the job if it can start. Returns what holds it up, if that is more than a queue."""
        assert entry.roll is not None
        movie, failure = entry.roll.movies[index], self._failures.get(job)
        sources = {
            host: theirs.checksum
            for host, roll in job.custody.holders(entry, census).items()
            for theirs in roll.movies[index : index + 1]
            if theirs.checksum and theirs.identity == movie.identity
        }
        filed = entry.files.get(job.name)
        is_here = filed is not None and job.custody.movie_path(job.camera, job.name).exists()
        if filed and is_here and not (failure and sources):
            sources = {_LOCAL: filed.xxh3_128}
        if not sources:
            return _camera_problem(entry, census)
        if not is_here and movie.size > self._room:
            return "the disk has no room for its movie"
        lane = next((lane for lane in sources if lane not in self._running), None)
        if lane is not None and not (failure and time.monotonic() < failure.retry_s):
            url = f"/movies/{entry.roll.key}/{entry.serial}/{index}"
            future = self._pool.submit(self._secure, job, lane, url, movie.size, sources[lane])
            self._running[lane], self._room = (job, movie.size, future), self._room - movie.size
            future.add_done_callback(lambda _: self._on_change())
        return ""

    def _secure(self, job: _Job, lane: str, url: str, size: int, checksum: str) -> tuple[Filed, list[Path], str]:
        """The movie's record, its copies if it has all that it needs, and otherwise why not."""
        path = job.custody.movie_path(job.camera, job.name)
        if download.holds(path, checksum):
            files.sync_to_disk(path.parent)
        elif lane == _LOCAL:
            raise RefusedError(f"{path} is damaged, and no host has a copy")
        else:
            download.download(self._clients[lane], url, size, checksum, path, self._closing)
        filed = _examine(path, job.custody.cameras[job.camera], Filed(size=size, xxh3_128=checksum))
        try:
            if folder := self._second_copy:
                return filed, [path, download.copy_again(path, job.custody.take.path, folder, checksum)], ""
        except (RefusedError, OSError) as error:
            return filed, [], _in_words(error)
        return filed, [path], ""

    def close(self) -> None:
        self._closing.set()
        self._pool.shutdown(wait=False, cancel_futures=True)


def _in_words(error: Exception) -> str:
    return (
        f"can't write {error.filename or 'its movie'}: {error.strerror}" if isinstance(error, OSError) else str(error)
    )


def _camera_problem(entry: Entry, census: Census) -> str:
    if found := census.find(entry.serial):
        return census.host_problem(found[0]) or found[1].offload_problem
    return "" if census.settling else census.why_absent(entry.serial, entry.hosts[-1])


def _examine(path: Path, camera: Camera, filed: Filed) -> Filed:
    """No setting gives a Canon's frame rate, so only its movies can show that it is wrong."""
    try:
        size_px, rate_hz = video.mode_of(path)
        filed.plays = video.is_whole_mp4(path)
    except RefusedError:
        filed.plays = False
    if not filed.plays:
        filed.problem = "what the camera sent is no whole movie, so the original is left on the card"
    elif size_px != camera.size_px or abs(rate_hz / camera.rate_hz - 1) > _RATE_TOLERANCE:
        wanted = "{}x{} at {:g}".format(*camera.size_px, camera.rate_hz)
        filed.problem = f"it films {size_px[0]}x{size_px[1]} at {rate_hz:.4g} Hz, and the rig says {wanted}"
    return filed
