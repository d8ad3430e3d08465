"""Brings one take's derived files up to date: recovery, index, sync, the drift check and the verdict."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import xxhash

from robostage import files
from robostage.dataset import judging
from robostage.dataset.index import Indexer, index_of
from robostage.dataset.movies import movies_of
from robostage.errors import RefusedError
from robostage.messages.bag_index import MCAP_NAME
from robostage.stored import Finding
from robostage.sync.clocks import Shutter
from robostage.sync.result import Alignment
from robostage.sync.take import align_take, alignment_path, load_alignment, save_alignment
from robostage.takes import calibrations
from robostage.takes.store import recover
from robostage.takes.take import Take
from robostage.takes.verdicts import Verdict, read_verdict, verdict_path

_VERSION = 1
_NEEDED = "index.npz", "sync.json"


def _digest(take: Take, paths: list[Path]) -> str:
    """By names and sizes, since recordings are never rewritten, and a copy has other dates."""
    sizes = [(str(path.relative_to(take.path)), path.stat().st_size) for path in sorted(paths) if path.exists()]
    return xxhash.xxh3_64_hexdigest(repr((_VERSION, sizes)).encode())


def _recordings(take: Take) -> list[Path]:
    return [take.bag / MCAP_NAME, *take.path.glob("video/*/[0-9][0-9][0-9].*"), *take.path.glob("video/*.json")]


def inputs_of(take: Take) -> str:
    """A digest that changes whenever what is derived from the take would."""
    synced = xxhash.xxh3_64_hexdigest(path.read_bytes()) if (path := alignment_path(take)).exists() else ""
    return _digest(take, [*_recordings(take), *take.path.glob("calibration/*.json")]) + synced


def is_current(take: Take) -> bool:
    if (verdict := read_verdict(take.path)) is None or verdict.inputs != inputs_of(take):
        return False
    return not verdict.span_s[1] or all((take.path / "derived" / name).exists() for name in _NEEDED)


@contextlib.contextmanager
def locked(take: Take) -> Iterator[None]:
    """Whoever changes a take's derived files or its movies waits for any other who does."""
    (take.path / "derived").mkdir(exist_ok=True)
    with files.waiting_for_lock(take.path / "derived" / ".lock"):
        yield


def _save(take: Take, verdict: Verdict) -> None:
    files.write_whole(verdict_path(take.path), verdict.model_dump_json(indent=1), sync=False)


def judge_bag(take: Take, indexer: Indexer) -> None:
    """The first verdict, from an indexer that has kept up with the recording."""
    with locked(take):
        if not is_current(take):
            _save(take, judging.judge(take.record(), indexer.finish(), None, {}))


def process(take: Take, again: bool = False) -> bool:
    """Whether there was anything to do. Each step's result is kept, so a run that is killed loses only one."""
    if not again and is_current(take):
        return False
    recover(take)
    if (record := take.record()).status == "recording":
        raise RefusedError(f"{take.path} is still being recorded")
    with locked(take):
        for name in (*_NEEDED, "movies.npz", "drift.json") if again else ():
            (take.path / "derived" / name).unlink(missing_ok=True)
        recorded = _digest(take, _recordings(take))
        try:
            index = index_of(take)
        except (RefusedError, FileNotFoundError) as error:
            damaged = Finding(kind="bag_damaged", message=str(error).replace(f"{take.path}/", ""), severity="unusable")
            _save(take, Verdict(complete=True, inputs=inputs_of(take), findings=[damaged]))
            return True
        movies = movies_of(take, take.movie_cameras(record))  # first, so that the alignment has each of these
        verdict = judging.judge(record, index, _alignment(take), movies)
        verdict.findings += _check_drift(take)
        # A movie that arrived meanwhile is not in this verdict, which is then made again.
        if recorded == _digest(take, _recordings(take)):
            verdict.inputs, verdict.complete = inputs_of(take), True
        _save(take, verdict)
    return True


def _alignment(take: Take) -> Alignment:
    """One that `robostage sync` made, perhaps with options, stands until there are other movies."""
    movies = {path for camera in take.movie_cameras(take.record()) for path in take.movies(camera)}
    with contextlib.suppress(RefusedError):
        alignment, newest_ns = load_alignment(take), max((path.stat().st_mtime_ns for path in movies), default=0)
        is_of_these = movies == {path for video in alignment.videos if (path := Path(video.path)).is_file()}
        if is_of_these and alignment_path(take).stat().st_mtime_ns >= newest_ns:
            return alignment
    save_alignment(take, alignment := align_take(take, Shutter(None, None)))
    return alignment


def _check_drift(take: Take) -> list[Finding]:
    if (path := calibrations.newest_file(take.path)) is None:
        return []
    from robostage.calibration.drift import check_take  # it brings numba

    try:
        check_take(take)
    except RefusedError as error:
        return [
            Finding(
                kind="drift_unchecked",
                message=str(error).replace(str(path.parent.parent), "this take"),
                severity="note",
            )
        ]
    return []
