"""Flash timing: a whole take against the twin's truth, a thousand awkward clips, and speed."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from robostage.bench import sync_clips, sync_speed
from robostage.bench.row import Row
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import topics
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import Demonstrator, private_graph
from robostage.rig.loader import load_lab
from robostage.sync.clocks import Shutter
from robostage.sync.result import Alignment
from robostage.sync.take import align_take
from robostage.takes.take import Take
from robostage.twin import dslr, sensor

_TAKE_S = 30.0


def measure(scratch: Path) -> Iterator[Row]:
    take = _record(scratch)
    start_s = time.perf_counter()
    alignment = align_take(take, Shutter())
    elapsed_s = time.perf_counter() - start_s
    errors_ms = 1000 * errors_s(take, alignment)
    between_ms = np.sqrt(2 * errors_ms.var(axis=0, ddof=1))
    what = f"{len(errors_ms)} twin cameras in a {take.record().duration_s:.0f} s take"
    yield Row("sync.rms_ms", between_ms.max(), "ms", f"between two of {what}, at the worst instant")
    live_ms = [
        1000 * abs(found.latency_s - sensor.latency_s(camera))
        for found, camera in zip(alignment.live_cameras, load_lab(scratch / "rig.yaml").rig.live_cameras, strict=True)
    ]
    worst_ms = max(np.abs(errors_ms).max(), *live_ms)
    yield Row("sync.robot_ms", worst_ms, "ms", "the worst of those and of the live cameras, against the joint states")
    yield Row("sync.take_s", elapsed_s, "s", "aligning that take, with its 320x180 movies")
    heard = align_take(take, Shutter(), by_audio=True).videos
    gaps_ms = [1000 * (v.audio_light_on_s - v.light_on_s) for v in heard if v.audio_light_on_s and v.light_on_s]
    yield Row("sync.audio_ms", np.abs(gaps_ms).max(), "ms", f"the worst gap between sound and flash, of {len(gaps_ms)}")
    yield from sync_clips.measure(scratch)
    yield from sync_speed.measure(scratch)


def _record(scratch: Path) -> Take:
    rig = yaml.safe_load(load_lab("sim86").path.read_text())
    rig["dome"]["size_px"] = [320, 180]
    (scratch / "rig.yaml").write_text(yaml.safe_dump(rig))
    arguments = {"rig": scratch / "rig.yaml", "out": scratch / "takes", "repeat": "false", "console": "false"}
    with private_graph("capture", arguments) as graph:
        client, demonstrator = graph.client, Demonstrator(graph)
        hand = Status(client, topics.CONTROLLER_STATUS)
        graph.wait_until_ready()
        take, start_s = Take(Path(client.call("/take/start"))), time.monotonic()
        client.call("/controller/demonstrate")
        if not client.wait(lambda: hand["demonstrations"] == "1" and time.monotonic() - start_s > _TAKE_S - 3, 120):
            raise graph.failure("the scripted hand never finished")
        client.call("/take/stop")
        demonstrator.wait_for_movies(take)
    return take


def errors_s(take: Take, alignment: Alignment) -> Floats:
    """For each DSLR, at instants from its movie's start to its end."""
    truth = dslr.read_truth(dslr.cards_of(take)[0])
    origin_s, rows = (truth.origin_ns - take.record().start_ns) / 1e9, []
    for video in alignment.videos:
        if video.problem or video.duration_s is None:
            raise RefusedError(f"{video.camera} was not aligned: {video.problem}")
        true = truth.cameras[video.camera]
        frames_s = np.linspace(0, video.duration_s, 31)
        rows.append(
            [video.time_s(s) - origin_s - true.first_frame_s - s * (1 + true.drift_ppm * 1e-6) for s in frames_s]
        )
    return np.array(rows)
