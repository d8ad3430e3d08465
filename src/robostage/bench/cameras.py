"""The real camera drivers: 86 emulated Canons behind 23 real hosts, and three RealSense recordings."""

import contextlib
import itertools
import random
import shutil
import socket
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil
import yaml

from robostage import extras
from robostage.bench import offload, realsense_streams
from robostage.bench.operator import node_process
from robostage.bench.row import Row
from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import Graph, private_graph
from robostage.rig.loader import load_lab
from robostage.takes.store import Store
from robostage.twin.canon_card import CardMovie
from robostage.twin.film import stock_film
from robostage.twin.fleet import Fleet

_HOSTS = 23
_FULL_HD_BYTES_PER_S = 216e6 / 60
_TIMED_TAKES, _HARRIED_TAKES = 6, 20
_KILL_EVERY_S = 1.5
_DRAIN_S = 300.0


def measure(scratch: Path) -> Iterator[Row]:
    for extra in "bench", "canon", "realsense":
        extras.require(extra)
    lab = load_lab("sim86")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = 20_000 + probe.getsockname()[1] % 1000 * 8
    with contextlib.closing(Fleet(lab, stock_film(lab, scratch), scratch, _HOSTS, port)) as fleet:
        for name in fleet.hosts:
            fleet.boot(name)
        rig = fleet.rig() | {"light": {"driver": "twin"}}
        for camera in fleet.cameras.values():
            camera.bytes_per_s = _FULL_HD_BYTES_PER_S
        with _graph(scratch, rig) as graph:
            yield from _timings(graph, fleet, scratch / "takes")
        yield from offload.measure(fleet, load_lab(scratch / "rig.yaml"), scratch)
        for camera in fleet.cameras.values():
            camera.bytes_per_s, camera.filmed = _FULL_HD_BYTES_PER_S / 10, []
        with _graph(scratch, rig | {"recording": {"max_missing_cameras": len(fleet.cameras)}}) as graph:
            yield _lost_movies(graph, fleet, scratch / "takes")
    yield from realsense_streams.measure(scratch)


@contextlib.contextmanager
def _graph(scratch: Path, rig: dict[str, object]) -> Iterator[Graph]:
    (scratch / "rig.yaml").write_text(yaml.safe_dump(rig))
    arguments = {"rig": scratch / "rig.yaml", "out": scratch / "takes", "repeat": "false", "console": "false"}
    with private_graph("capture", arguments) as graph:
        dslrs = Status(graph.client, topics.DSLR_STATUS)
        graph.wait_until_ready()
        graph.client.wait(lambda: dslrs.health.message == "ready", 60)
        yield graph
    shutil.rmtree(scratch / "takes")


def _drain(graph: Graph, store: Path) -> None:
    graph.client.wait(
        lambda: graph.client.wait(lambda: False, 0.5) or not any(store.glob("*/video/.pending")), _DRAIN_S
    )


def _timings(graph: Graph, fleet: Fleet, store: Path) -> Iterator[Row]:
    client, ready_s, spreads_ms = graph.client, [], []
    for _ in range(_TIMED_TAKES):
        client.call("/take/start")
        told_s = [camera.told_to_record_s[-1] for camera in fleet.cameras.values()]
        spreads_ms.append(1000 * (max(told_s) - min(told_s)))
        start_s = time.monotonic()
        client.call("/take/stop")
        # The emulator is asked too, so that a status from before the stop can't pass for ready.
        client.wait(lambda: all(len(c.filmed) == len(spreads_ms) for c in fleet.cameras.values()), 60)
        client.wait(lambda: client.take["ready"] == "true", 60)
        ready_s.append(time.monotonic() - start_s)
    _drain(graph, store)
    over = (
        f"worst of {_TIMED_TAKES} takes in a row, with {len(fleet.cameras)} cameras, while earlier movies are fetched"
    )
    yield Row("cameras.ready_s", max(ready_s), "s", f"{over}. Each camera takes 0.8 s to close its movie")
    yield Row("cameras.start_spread_ms", max(spreads_ms), "ms", f"{over}, on the emulator's clock")
    yield Row("cameras.start_spread_median_ms", statistics.median(spreads_ms), "ms", "the median of those")


class _Killer:
    """Kills something at random on each call, and brings back what the call before took away."""

    def __init__(self, graph: Graph, fleet: Fleet) -> None:
        self._graph, self._fleet, self._random = graph, fleet, random.Random(4)
        self._host: str | None = None
        self._camera: str | None = None
        self.kills: Counter[str] = Counter()

    def mend(self) -> None:
        if self._host:
            self._fleet.boot(self._host)
        if self._camera:
            for host in self._random.sample(list(self._fleet.hosts), len(self._fleet.hosts)):
                with contextlib.suppress(RefusedError):  # that host is full
                    self._fleet.plug(self._camera, host)
                    break
        self._host = self._camera = None

    def __call__(self) -> None:
        self.mend()
        fleet, choose = self._fleet, self._random.choice
        kind = self._random.choices(["hosts", "drivers", "cables", "array nodes"], [4, 3, 3, 1])[0]
        with contextlib.suppress(LookupError, psutil.Error):  # it has not come back yet
            if kind == "hosts":
                fleet.kill(host := choose(list(fleet.hosts)))
                self._host = host
            elif kind == "drivers":
                choose(psutil.Process(choose(list(fleet.processes.values())).pid).children()).kill()
            elif kind == "cables":
                fleet.unplug(camera := choose(list(fleet.cameras)))
                self._camera = camera
            else:
                node_process(self._graph, "dslr_array").kill()
            self.kills[kind] += 1


def _lost_movies(graph: Graph, fleet: Fleet, store: Path) -> Row:
    client, killer, made = graph.client, _Killer(graph, fleet), 0
    timer = client.every(_KILL_EVERY_S, killer)
    for _ in range(3 * _HARRIED_TAKES):
        try:
            client.call("/take/start")
            client.wait(lambda: False, 1.0)
            client.call("/take/stop")
        except RefusedError as error:
            print(error, file=sys.stderr)
        else:
            if (made := made + 1) == _HARRIED_TAKES:
                break
    timer.cancel()
    killer.mend()
    _drain(graph, store)
    if made < _HARRIED_TAKES:
        raise graph.failure(f"only {made} takes could be made")
    filmed = sum(len(camera.filmed) for camera in fleet.cameras.values())
    kills = ", ".join(f"{count} {kind}" for kind, count in killer.kills.items())
    method = f"of {filmed} movies in {made} takes, compared byte for byte with what each camera filmed. Killed: {kills}"
    return Row("cameras.lost_movies", count_wrong(fleet, Store(store)), "movies", method)


def count_wrong(fleet: Fleet, store: Store) -> int:
    """A movie belongs to the last take that began before its camera was told to record."""
    takes, offset_ns = store.takes(), time.time_ns() - time.monotonic_ns()
    starts_s = [(take.record().start_ns - offset_ns) / 1e9 for take in takes]
    wrong = 0
    for name, camera in fleet.cameras.items():
        owners = [
            sum(start_s < movie.start_s - camera.start_delay_s for start_s in starts_s) - 1 for movie in camera.filmed
        ]
        wrong += camera.rolling + owners.count(-1)
        for index, take in enumerate(takes):
            own = [movie for movie, owner in zip(camera.filmed, owners, strict=True) if owner == index]
            wrong += sum(not _same(movie, path) for movie, path in itertools.zip_longest(own, take.movies(name)))
    return wrong


def _same(movie: CardMovie | None, path: Path | None) -> bool:
    return movie is not None and path is not None and path.read_bytes() == movie.read(0, movie.size)
