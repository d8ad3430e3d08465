"""Three RGB-D streams through the SDK's playback, the camera nodes and the recorder."""

import itertools
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import yaml

from robostage.bench.row import Row
from robostage.devices.live_camera import Frame
from robostage.geometry.arrays import Pixels
from robostage.messages import images
from robostage.messages import types as msg
from robostage.messages.bag_reader import open_bag, read_topic
from robostage.messages.topics import CameraTopics
from robostage.nodes.twin_session import private_graph
from robostage.rig.loader import load_lab
from robostage.takes.take import Take
from robostage.twin.renderer import Renderer
from robostage.twin.world import World

_SECONDS, _RATE_HZ, _SIZE_PX = 60, 30, (640, 480)
_START_UP_S = 25
_BITS, _CELL_PX = 12, 16
_NOISY_FRAMES = 16


def _write(path: Path) -> None:
    """The twin's view with a sensor's noise. Each frame shows its number, so the bag itself proves what it lacks."""
    from robostage.twin.realsense_recording import write_recording

    lab = load_lab("sim")
    camera, random = lab.rig.cameras[0].model_copy(update={"size_px": _SIZE_PX}), np.random.default_rng(0)
    renderer = Renderer(lab, [camera])
    rgb, depth_mm = renderer.colour(camera, World(lab).state(), False), renderer.last_depth(camera)
    noisy = [
        (
            np.clip(rgb + random.normal(0, 2, rgb.shape), 0, 255).astype(np.uint8),
            (depth_mm * random.normal(1, 0.003, depth_mm.shape)).astype(np.uint16),
        )
        for _ in range(_NOISY_FRAMES)
    ]

    def frames() -> Iterator[Frame]:
        for number, (rgb, depth_mm) in zip(range((_SECONDS + _START_UP_S) * _RATE_HZ), itertools.cycle(noisy)):
            rgb[:_CELL_PX, : _BITS * _CELL_PX] = 255 * (number >> np.arange(_BITS) & 1).repeat(_CELL_PX)[:, None]
            yield Frame(number / _RATE_HZ, number / _RATE_HZ, number, rgb, depth_mm)

    write_recording(path, camera, frames())


def _number_in(rgb: Pixels) -> int:
    cells = rgb[_CELL_PX // 2, _CELL_PX // 2 : _BITS * _CELL_PX : _CELL_PX, 1] > 127
    return int(cells @ 2 ** np.arange(_BITS))


def measure(scratch: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:  # the SDK logs to standard output
        pool.submit(_write, scratch / "view.db3").result()
    rig = yaml.safe_load(load_lab("sim").path.read_text()) | {"dome": None, "light": None}
    rig["cameras"] = [{"name": f"rgbd{n}", "driver": "realsense", "file": "view.db3"} for n in range(3)]
    (scratch / "rgbd.yaml").write_text(yaml.safe_dump(rig))
    arguments = {"rig": scratch / "rgbd.yaml", "out": scratch / "rgbd", "teleop": "none", "console": "false"}
    with private_graph("capture", arguments) as graph:
        graph.wait_until_ready()
        take = Take(Path(graph.client.call("/take/start")))
        graph.client.wait(lambda: False, _SECONDS + 1)
        graph.client.call("/take/stop")
    dropped, wanted = 0, _SECONDS * _RATE_HZ
    with open_bag(take.bag) as bag:
        for camera in take.record().live_cameras:
            with_depth = {msg.to_ns(image.header.stamp) for _, image in read_topic(bag, CameraTopics(camera).depth)}
            colour = (image for _, image in read_topic(bag, CameraTopics(camera).jpeg))
            numbers = [_number_in(images.rgb_of(c)) for c in colour if msg.to_ns(c.header.stamp) in with_depth]
            dropped += len(set(range(numbers[0], numbers[0] + wanted)) - set(numbers))
    method = (
        f"of {3 * wanted} numbered frames, those lacking colour or depth in the bag, while the twin's arm holds still"
    )
    yield Row("cameras.dropped_frames", dropped, "frames", method)
