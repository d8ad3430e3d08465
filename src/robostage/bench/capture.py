"""Capture on the twin: the demo, its take, the scripted hand and the director's delays."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from robostage.bench import bags
from robostage.bench.row import Row
from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.messages.bag_reader import open_bag
from robostage.nodes.twin_session import Demonstrator, private_graph
from robostage.takes.take import Take
from robostage.twin.tasks.pick_place import PickPlace

_SEEDS = 20
_SHORT_TAKES = 5


def measure(scratch: Path) -> Iterator[Row]:
    start_s = time.perf_counter()
    command = [sys.executable, "-m", "robostage", "demo", "--headless", "--takes", "1", "--json"]
    demo = subprocess.run([*command, "--out", scratch / "demo"], capture_output=True, text=True)
    if demo.returncode:
        raise RefusedError(f"the demo failed: {demo.stderr}")
    yield Row("capture.demo_s", time.perf_counter() - start_s, "s", "`robostage demo --headless --takes 1`, whole")
    take = Take(Path(json.loads(demo.stdout)[0]["path"]))
    yield from _rates(take)
    yield from bags.measure(take.bag, scratch)
    yield from _many_takes(scratch / "many")


def _rates(take: Take) -> Iterator[Row]:
    record, summary = take.record(), take.summary()
    with open_bag(take.bag) as bag:
        rate_hz = {connection.topic: connection.msgcount / record.duration_s for connection in bag.connections}
    over = "messages in the demo's take, over its whole length"
    yield Row("capture.joint_states_hz", rate_hz[topics.JOINT_STATES.name], "Hz", over)
    yield Row("capture.commands_hz", rate_hz[topics.ARM_COMMAND.name], "Hz", over)
    streams = [topics.CameraTopics(camera) for camera in record.live_cameras]
    slowest_hz = min(rate_hz[name] for stream in streams for name in (stream.jpeg.name, stream.depth.name))
    yield Row("capture.camera_hz", slowest_hz, "Hz", f"the slowest colour or depth stream of {len(streams)} cameras")
    yield Row("capture.movies", summary["movies"], "movies", "in the demo's take")


def _many_takes(out: Path) -> Iterator[Row]:
    with private_graph("capture", {"out": out, "repeat": "false", "console": "false"}) as graph:
        demonstrator = Demonstrator(graph)
        graph.wait_until_ready()
        labels = [demonstrator.record(PickPlace.text).summary()["label"] for _ in range(_SEEDS)]
        times_s: dict[str, list[float]] = {"start": [], "stop": []}
        for _ in range(_SHORT_TAKES):
            for verb, times in times_s.items():
                start_s = time.perf_counter()
                graph.client.call(f"/take/{verb}")
                times.append(time.perf_counter() - start_s)
    method = f"blocks left in the basket, of seeds 0 to {_SEEDS - 1} in a row through the live graph"
    yield Row("capture.hand_successes", labels.count("success"), "takes", method)
    method = f"median of {_SHORT_TAKES} service calls, while earlier takes' movies are being drawn"
    yield Row(
        "capture.take_start_s", statistics.median(times_s["start"]), "s", f"{method}. It includes the pulse train"
    )
    yield Row("capture.take_stop_s", statistics.median(times_s["stop"]), "s", f"{method}. It includes the pulse train")
