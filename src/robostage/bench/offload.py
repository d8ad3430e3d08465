"""One take's movies from the hosts' disks to this one: verified and synced, against a plain download."""

import contextlib
import http.client
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from robostage.bench.row import Row
from robostage.dslrs.array import Array
from robostage.errors import RefusedError
from robostage.rig.loader import Lab
from robostage.takes.recording import Recording
from robostage.takes.store import Store
from robostage.twin.fleet import Fleet

_TAKE_S = 10.0
_RUNS = 3
_PATIENCE_S = 300.0


def measure(fleet: Fleet, lab: Lab, scratch: Path) -> Iterator[Row]:
    runs = [_run(fleet, lab, scratch) for _ in range(_RUNS)]
    size, plain_s, synced_s, ours_s = (statistics.median(column) for column in zip(*runs, strict=True))
    what = f"{len(fleet.cameras)} movies, {size / 1e9:.1f} GB, from {len(fleet.hosts)} hosts at once. Median of {_RUNS}"
    yield Row("cameras.offload_mb_s", size / ours_s / 1e6, "MB/s", f"checksummed, synced and probed: {what}")
    yield Row(
        "cameras.offload_vs_plain", plain_s / ours_s, "ratio", "against http.client into files with no sync, best of 2"
    )
    yield Row("cameras.offload_vs_synced", synced_s / ours_s, "ratio", "against that download and then one sync")


def _until(condition: Callable[[], object]) -> None:
    deadline_s = time.monotonic() + _PATIENCE_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise RefusedError("the fleet has stalled")
        time.sleep(0.02)


def _run(fleet: Fleet, lab: Lab, scratch: Path) -> tuple[int, float, float, float]:
    store = Store(scratch / "offload")
    store.path.mkdir()
    with contextlib.closing(Array(lab, store)) as array:
        _until(lambda: not array.report.waiting and not array.report.missing)
        recording = Recording(store, lab)
        array.follow(recording.take)
        _until(lambda: array.report.rolling)
        time.sleep(_TAKE_S)
    recording.close()
    for camera in fleet.cameras.values():
        camera.press_record()  # with no PC to fetch them, the movies gather on the hosts
    _until(lambda: len(list(scratch.glob("pi*/spool/*.movie"))) == len(fleet.cameras))
    time.sleep(1)
    size = sum(camera.filmed[-1].size for camera in fleet.cameras.values())

    # The first download may find the movies out of the page cache, which would flatter whatever came second.
    plain_s, synced_s = min(_time_plain(fleet, scratch / "plain", size) for _ in range(2))
    os.sync()
    start_s = time.perf_counter()
    with contextlib.closing(Array(lab, store)) as array:
        _until(lambda: array.report.doing != "connecting" and not array.report.owed_bytes)
        ours_s = time.perf_counter() - start_s
        assert sum(path.stat().st_size for path in recording.take.path.glob("video/*/000.*")) == size
        _until(lambda: array.settled)
    shutil.rmtree(store.path)
    return size, plain_s, synced_s, ours_s


def _time_plain(fleet: Fleet, folder: Path, size: int) -> tuple[float, float]:
    """Without a sync, and with one."""
    os.sync()
    start_s = time.perf_counter()
    _download_plainly(fleet, folder)
    plain_s = time.perf_counter() - start_s
    os.sync()
    synced_s = time.perf_counter() - start_s
    assert sum(path.stat().st_size for path in folder.iterdir()) == size
    shutil.rmtree(folder)
    return plain_s, synced_s


def _download_plainly(fleet: Fleet, folder: Path) -> None:
    headers = {"Authorization": f"Bearer {fleet.token_file.read_text()}"}

    def from_host(name: str) -> None:
        host = fleet.hosts[name]
        with contextlib.closing(http.client.HTTPConnection(str(host.address), host.port)) as connection:
            for copy in (fleet.folder / name / "spool").glob("*.movie"):
                connection.request("GET", f"/v1/movies/{copy.stem.replace('.', '/')}", headers=headers)
                with (folder / copy.name).open("wb") as file:
                    shutil.copyfileobj(connection.getresponse(), file, 1 << 20)

    folder.mkdir()
    with ThreadPoolExecutor(len(fleet.hosts)) as pool:
        list(pool.map(from_host, fleet.hosts))
