"""Simulated DSLRs. During a take they only log the twin's state. Their movies are drawn from that log afterwards.

The log is the take's twin/NNN.states, beside twin/NNN.json with the cameras' true timing and poses. Only the twin
itself, tests and benchmarks read them.
"""

import zlib
from fractions import Fraction
from pathlib import Path

import numpy as np
import pydantic

from robostage import files
from robostage.geometry.arrays import Floats
from robostage.media.video import write_h264
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab
from robostage.rig.schema import Rig
from robostage.rig.urdf import WORLD, read_robot
from robostage.takes.take import Take
from robostage.twin import sound
from robostage.twin.history import History
from robostage.twin.optics import true_lens
from robostage.twin.renderer import Renderer
from robostage.twin.scene import own_random, true_link_from_camera
from robostage.twin.sensor import EXPOSURE_S, Sensor

RATE_HZ = Fraction(30000, 1001)


class CameraTruth(pydantic.BaseModel):
    first_frame_s: float
    """The middle of the exposure of the first frame's middle row."""
    frame_period_s: float
    drift_ppm: float
    """How much longer the camera's second is than a true one."""
    readout_s: float
    exposure_s: float
    K: list[list[float]]
    distortion: list[float] = [0.0] * 5
    link: str
    link_from_camera: list[list[float]]
    world_from_camera: list[list[float]] | None


class CardTruth(pydantic.BaseModel):
    """Times are in seconds after `origin_ns`, on the bag's timeline."""

    format_version: int = 1
    origin_ns: int
    state_size: int
    light_edges: list[tuple[float, bool]] = []
    cameras: dict[str, CameraTruth]


def readout_s(camera: Camera) -> float:
    return own_random(camera.name, "readout").uniform(0.018, 0.026)


def camera_truth(camera: Camera, take_random: np.random.Generator, rate_hz: Fraction = RATE_HZ) -> CameraTruth:
    own = own_random(camera.name, "clock")
    drift_ppm, mount = own.uniform(-100, 100), true_link_from_camera(camera).tolist()
    return CameraTruth(
        first_frame_s=own.uniform(0.1, 0.45) + take_random.uniform(0, 0.05),
        frame_period_s=(1 + drift_ppm * 1e-6) / float(rate_hz),
        drift_ppm=drift_ppm,
        readout_s=readout_s(camera),
        exposure_s=EXPOSURE_S,
        K=true_lens(camera).matrix.tolist(),
        distortion=true_lens(camera).distortion.tolist(),
        link=camera.link,
        link_from_camera=mount,
        world_from_camera=mount if camera.link == WORLD else None,
    )


class Card:
    """One run of all the DSLRs, from start to stop. Each state is on the disk at once, so a crash costs none."""

    def __init__(self, take: Take, lab: Lab, start_s: float, origin_ns: int, state_size: int) -> None:
        """`start_s` is `origin_ns` on the clock that `add_state` and `add_light_edge` are given."""
        self.take, self._start_s = take, start_s
        folder = take.path / "twin"
        folder.mkdir(exist_ok=True)
        files.write_whole(folder / "robot.urdf", lab.robot.xml)
        self._path = folder / f"{len(cards_of(take)):03}.json"
        random = np.random.default_rng(zlib.crc32(f"{take.path.name[:6]}/{self._path.name}".encode()))
        cameras = {camera.name: camera_truth(camera, random) for camera in lab.rig.dslrs}
        self._truth = CardTruth(origin_ns=origin_ns, state_size=state_size, cameras=cameras)
        self._rolling_s = start_s + max(c.first_frame_s + 2 * c.frame_period_s for c in cameras.values())
        self._states = self._path.with_suffix(".states").open("wb", buffering=0)
        files.write_whole(self._path, self._truth.model_dump_json(indent=1))

    def all_rolling(self, now_s: float) -> bool:
        return now_s >= self._rolling_s

    def add_state(self, time_s: float, state: Floats) -> None:
        self._states.write(np.append(time_s - self._start_s, state).tobytes())

    def add_light_edge(self, time_s: float, on: bool) -> None:
        self._truth.light_edges.append((time_s - self._start_s, on))
        files.write_whole(self._path, self._truth.model_dump_json(indent=1))

    def close(self) -> None:
        self._states.close()
        files.sync_to_disk(self._path.with_suffix(".states"))


def cards_of(take: Take) -> list[Path]:
    return sorted((take.path / "twin").glob("[0-9][0-9][0-9].json"))


def read_truth(card: Path) -> CardTruth:
    return CardTruth.model_validate_json(card.read_bytes())


def read_history(card: Path, truth: CardTruth) -> History:
    values = np.fromfile(card.with_suffix(".states"))
    width = truth.state_size + 1
    history = History()
    history.extend(values[: len(values) // width * width].reshape(-1, width))
    history.light_edges = truth.light_edges
    return history


def mark_developed(take: Take) -> None:
    for card in cards_of(take):
        card.with_suffix(".developed").touch()


def develop(take: Take, share: int = 0, shares: int = 1) -> None:
    """Draw the movies that the take lacks, for every `shares`-th DSLR. The take alone says what they show."""
    lab = Lab(take.record_path, Rig.model_validate(take.record().rig), read_robot([take.path / "twin" / "robot.urdf"]))
    if not (cameras := lab.rig.dslrs[share::shares]):
        return
    renderer = Renderer(lab, cameras)
    for card in cards_of(take):
        truth = read_truth(card)
        history = read_history(card, truth)
        for camera in cameras:
            timing, movie = truth.cameras[camera.name], take.path / "video" / camera.name / f"{card.stem}.mp4"
            end_s = history.times_s[-1] if history.times_s else 0.0
            if timing.first_frame_s < end_s and not movie.exists():
                movie.parent.mkdir(parents=True, exist_ok=True)
                write_movie(movie, renderer, camera, timing, history, end_s, truth.origin_ns)


def write_movie(
    path: Path,
    renderer: Renderer,
    camera: Camera,
    timing: CameraTruth,
    history: History,
    end_s: float,
    seed: int,
    most_bytes_per_s: int = 0,
) -> None:
    """Movies with one seed have one room's sound."""
    sensor = Sensor(renderer, camera, timing.readout_s)
    middles_s = np.arange(timing.first_frame_s, end_s, timing.frame_period_s).tolist()
    rate_hz = Fraction((1 + timing.drift_ppm * 1e-6) / timing.frame_period_s).limit_denominator(1001)
    position_m = np.array(timing.link_from_camera)[:3, 3]
    heard = sound.heard(
        history, seed, position_m, timing.first_frame_s, timing.drift_ppm, float(len(middles_s) / rate_hz)
    )
    write_h264(path, (sensor.expose(history, s) for s in middles_s), camera.size_px, rate_hz, most_bytes_per_s, heard)
