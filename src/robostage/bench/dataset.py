"""Verdicts, processing, listing and exports."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import av

from robostage import extras
from robostage.bench.mock_takes import DEFECTS, mock_take
from robostage.bench.row import Row, best_time_s
from robostage.dataset.exports.videos import ENCODERS
from robostage.dataset.processing import process
from robostage.errors import RefusedError
from robostage.jobs import threads
from robostage.messages import topics
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import Demonstrator, private_graph
from robostage.rig.loader import load_lab
from robostage.takes.take import Take
from robostage.twin.tasks.pick_place import PickPlace

_LIVE_TAKES, _MOCK_CLEAN, _ROUNDS, _CLUSTER_TAKES = 3, 10, 2, 20
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(-1).ru_maxrss)"
)


def _run(*arguments: object, through: tuple[str, ...] = ()) -> str:
    done = subprocess.run(
        [*through, sys.executable, "-m", "robostage", *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        raise RefusedError(done.stderr)
    return done.stdout


def _copies(take: Take, folder: Path, count: int) -> Path:
    locks = shutil.ignore_patterns(".lock")  # or the copies would share one
    for number in range(1, count + 1):
        shutil.copytree(take.path, folder / f"{number:06}{take.path.name[6:]}", ignore=locks, copy_function=os.link)
    return folder


def _live(folder: Path) -> tuple[float, list[Take]]:
    waits_s, takes = [], []
    with private_graph("capture", {"rig": "sim", "out": folder, "repeat": "false", "console": "false"}) as graph:
        hand, verdict = Demonstrator(graph), Status(graph.client, topics.VERDICT)
        graph.wait_until_ready()
        for _ in range(_LIVE_TAKES):
            takes.append(hand.record(PickPlace.text))
            stopped_s = time.monotonic()
            graph.client.wait(lambda: verdict["id"] == takes[-1].path.name and verdict["verdict"], 30)
            waits_s.append(time.monotonic() - stopped_s)
        for take in takes:
            hand.wait_for_movies(take)
    return max(waits_s), takes


def _defects(folder: Path, recorded: list[Take]) -> Iterator[Row]:
    def kinds(take: Take) -> tuple[str, set[str]]:
        process(take)
        return (summary := take.summary())["verdict"], {finding["kind"] for finding in summary["findings"]}

    named = [
        kind
        in kinds(mock_take(folder, 6 + number, 2, 2, (320 + 160 * number, 180 + 90 * number), defect, calibrated=True))[
            1
        ]
        for number in range(_ROUNDS)
        for defect, kind in DEFECTS.items()
    ]
    clean = [
        *recorded,
        *(mock_take(folder, 2 + number, 2, 2, (320, 180), calibrated=True) for number in range(_MOCK_CLEAN)),
    ]
    good = [kinds(take)[0] == "good" for take in clean]
    method = (
        f"of {len(named)} drawn takes with one of {len(DEFECTS)} defects, and {len(good)} clean ones, "
        f"{len(recorded)} of them from the live twin"
    )
    yield Row("dataset.defects_found", sum(named + good) / len(named + good), "share", method)


def _transcode(source: Path, target: Path) -> int:
    with av.open(str(source)) as movie, av.open(str(target), "w") as out:
        own, (name, options) = movie.streams.video[0], ENCODERS["h264"]
        stream = out.add_stream(name, rate=own.average_rate, options=options)
        assert isinstance(stream, av.VideoStream)
        stream.cctx.width, stream.cctx.height = own.cctx.width, own.cctx.height
        stream.cctx.thread_count = own.cctx.thread_count = 1
        for frame in movie.decode(own):
            frame.pict_type = 0
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
        return own.frames


def _speed(folder: Path) -> Iterator[Row]:
    process(take := mock_take(folder / "one", 10, 0, 2, (1920, 1080)))
    takes = _copies(take, folder / "takes", 3)
    movies, frames = sorted(takes.glob("*/video/*/*.mp4")), list[int]()

    def transcode(_: int) -> None:
        frames[:] = threads.each(lambda n: _transcode(movies[n], folder / f"{n}.mp4"), range(len(movies)))

    bare_s = best_time_s(transcode, 1)
    own_s = best_time_s(lambda _: _run("export", takes, "--format", "lerobot", "--out", folder / "out"), 1)
    exported = 0
    for path in (folder / "out").glob("videos/*/*/*.mp4"):
        with av.open(str(path)) as video:
            exported += video.streams.video[0].frames
    method = (
        "frames a second of the whole command on 6 processed 1080p movies, against decoding and encoding them alike"
    )
    yield Row("dataset.export_vs_transcode", exported / own_s / (sum(frames) / bare_s), "ratio", method)
    yield Row("dataset.export_fps", exported / own_s, "1/s", "of that export")


def _cluster(folder: Path, take: Take) -> Iterator[Row]:
    extras.require("cluster")
    import distributed

    takes, times_s = _copies(take, folder, _CLUSTER_TAKES), []
    for count in 1, 2:
        with distributed.LocalCluster(
            n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
        ) as cluster:
            _run(
                "process", takes, "--last", 2, "--again", "--cluster", cluster.scheduler_address
            )  # so that each has its imports
            times_s.append(
                best_time_s(lambda _: _run("process", takes, "--again", "--cluster", cluster.scheduler_address), 1)
            )
    yield Row(
        "dataset.two_worker_speedup",
        times_s[0] / times_s[1],
        "x",
        f"`process` on {_CLUSTER_TAKES} of the live twin's takes, on Dask workers of one thread",
    )
    yield Row(
        "dataset.process_s",
        times_s[0] / _CLUSTER_TAKES,
        "s",
        "for one of those takes, with 3 live cameras and 12 movies, on one worker",
    )


def _listing(folder: Path, take: Take) -> Iterator[Row]:
    lab, model = load_lab("sim86"), Take(folder / "model" / take.path.name)
    shutil.copytree(take.path, model.path, ignore=shutil.ignore_patterns("video", "twin", "*.npz"))
    dome = {
        "rig": lab.rig.model_dump(mode="json"),
        "calibration": lab.calibration().brief(),
        "dslrs": [c.name for c in lab.rig.dslrs],
    }
    model.save(take.record().model_copy(update=dome))
    for camera in lab.rig.dslrs:
        (model.path / "video" / camera.name).mkdir(parents=True)
        (model.path / "video" / camera.name / "000.mp4").touch()
    takes = _copies(model, folder / "takes", 2000)
    first_s = best_time_s(lambda _: _run("takes", takes), 1)
    yield Row(
        "dataset.list_2000_s",
        best_time_s(lambda _: _run("takes", takes)),
        "s",
        "the whole command, on takes of 86 movies that it has listed before",
    )
    yield Row("dataset.list_2000_first_s", first_s, "s", "the same, when each take is new to it")


def _memory(folder: Path) -> Iterator[Row]:
    def peak(takes: Path) -> float:
        _run("process", takes)
        return float(
            _run(
                "export", takes, "--format", "lerobot", "--out", folder / "out", through=(sys.executable, "-c", _PEAK)
            ).split()[-1]
        )

    short, long = (mock_take(folder / str(seconds), seconds, 1, 1, (320, 180)) for seconds in (10, 100))
    one, longer = peak(short.path), peak(long.path)
    few, many = (peak(_copies(short, folder / f"{count} takes", count)) for count in (5, 50))
    method = (
        f"the worse of 50 takes against 5 ({many / few:.2f}) and 100 s against 10 ({longer / one:.2f}), from "
        f"{one / 1024:.0f} MB"
    )
    yield Row("dataset.memory_growth", max(many / few, longer / one), "ratio", method)


def measure(scratch: Path) -> Iterator[Row]:
    wait_s, recorded = _live(scratch / "live")
    yield Row(
        "dataset.verdict_s",
        wait_s,
        "s",
        f"from /take/stop's answer to /take/verdict, the worst of {_LIVE_TAKES} takes in a row on `sim`",
    )
    yield from _defects(scratch / "defects", recorded)
    yield from _speed(scratch / "speed")
    yield from _cluster(scratch / "cluster", recorded[0])
    yield from _listing(scratch / "listing", recorded[0])
    yield from _memory(scratch / "memory")
