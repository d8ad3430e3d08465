"""Takes that are drawn without the twin, quickly and with any defect. Each frame shows its own time and take."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from robostage.calibration import references
from robostage.geometry.arrays import Floats, Pixels
from robostage.media.video import SOUND_RATE_HZ, write_h264
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, diagnostics
from robostage.rig.loader import Lab, load_lab
from robostage.rig.schema import Rig
from robostage.sync import trains
from robostage.takes.store import Store
from robostage.takes.take import Take
from robostage.twin.history import History
from robostage.twin.staging import Messages, save_staged

OPENING_S, CLOSING_S = 2.4, 1.5
LATENCY_S, MOVIE_RATE_HZ = 0.04, Fraction(30000, 1001)
CLICK_S = 3.0
_TIME_BITS, _TAKE_BITS = 17, 11
_READOUT_S, _EXPOSURE_S = 0.02, 0.005
DEFECTS = {
    "joint_gap": "gap",
    "command_gap": "gap",
    "live_gap": "gap",
    "live_slow": "low_rate",
    **{
        f"{where}_{kind}": kind for where in ("live", "movie") for kind in ("frozen", "black", "blurred", "overexposed")
    },
    "live_missing": "camera_missing",
    "movie_missing": "camera_missing",
    "movie_bumped": "camera_bumped",
    "movie_misfiled": "out_of_sync",
    "movie_truncated": "movie_damaged",
    "tracking": "tracking_lost",
    "stop": "safety_stop",
    "boundary": "safety_boundary",
    "lag": "lag",
}
"""What can be done to the first live camera, the first movie or the arm, and the finding that it should give."""


def joints_at(times_s: Floats, number: int = 0) -> Floats:
    """The fifth joint never moves."""
    waves = np.sin(np.outer(times_s, [1.1, 0.7, 0.9, 1.3, 0, 0.5, 0.8]) + number)
    return np.asarray(waves * (0.5, 0.2, 0.2, 0.3, 0, 0.4, 0.03) + np.array([0, -0.5, -0.75, 0, 1.25, 0, 0.04]))


def read_marks(rgb: Pixels) -> tuple[float, int]:
    """When a frame was exposed, and its take's number."""
    bits = cv2.resize(rgb[: len(rgb) // 12, :, 1], (_TIME_BITS + _TAKE_BITS, 1), interpolation=cv2.INTER_AREA)[0] > 90
    number, time_ms = divmod(int(bits @ (1 << np.arange(len(bits)))), 1 << _TIME_BITS)
    return time_ms / 1000, number


def _room(camera: str, size_px: tuple[int, int]) -> Pixels:
    random, rgb = np.random.default_rng(zlib.crc32(camera.encode())), np.full((*size_px[::-1], 3), 90, np.uint8)
    for corner, size, colour in zip(
        random.random((150, 2)), random.uniform(0.02, 0.15, (150, 2)), random.uniform(30, 150, (150, 3)), strict=True
    ):
        cv2.rectangle(
            rgb, (np.append(corner - 0.05, size) * np.tile(size_px, 2)).astype(int).tolist(), colour.tolist(), -1
        )
    rgb[-size_px[1] // 6 :, : size_px[0] // 6] = 150, 20, 20
    return np.asarray(cv2.GaussianBlur(rgb, (0, 0), 0.5), np.uint8)


def light_of(take_id: str, duration_s: float, start_s: float = 0.0) -> list[tuple[float, bool]]:
    firsts_s = 0.6, duration_s - CLOSING_S + 0.1
    times_s = [
        first_s + s
        for first_s, at_end in zip(firsts_s, (False, True), strict=True)
        for s in np.cumsum([0, *trains.train_s(take_id, at_end)])
    ]
    return [(start_s + float(time_s), number % 2 == 0) for number, time_s in enumerate(times_s)]


@dataclass
class Film:
    """One camera's pictures."""

    camera: str
    size_px: tuple[int, int]
    light: list[tuple[float, bool]]
    number: int = 0
    defect: str = ""
    spoiled_s: tuple[float, float] = (0.0, 0.0)
    readout_s: float = _READOUT_S

    def frames(self, times_s: Floats) -> Iterator[Pixels]:
        (width, height), history, random = self.size_px, History(), np.random.default_rng(self.number)
        history.light_edges, room, rgb = self.light, _room(self.camera, self.size_px), None
        if self.defect == "bumped":
            room = np.roll(room, max(width // 120, 2), axis=1)
        noise = random.normal(0, 1.5, (height + 64, width, 3)).round().astype(np.int8)
        for time_s, joints in zip(times_s.tolist(), joints_at(times_s, self.number), strict=True):
            defect = self.defect if self.spoiled_s[0] <= time_s < self.spoiled_s[1] else ""
            if defect != "frozen" or rgb is None:
                rgb, marks = room.copy(), round(1000 * time_s) % (1 << _TIME_BITS) + (self.number << _TIME_BITS)
                bits = np.array([[20 + 130 * (marks >> bit & 1) for bit in range(_TIME_BITS + _TAKE_BITS)]], np.uint8)
                rgb[: height // 10] = cv2.resize(bits, (width, height // 10), interpolation=cv2.INTER_NEAREST_EXACT)[
                    ..., None
                ]
                centre = round(width * (0.5 + 0.6 * joints[0])), round(height * (0.8 + 0.6 * joints[1]))
                cv2.circle(rgb, centre, height // 10, (160, 160, 160), -1, cv2.LINE_AA)
                lit = history.lit_share(time_s + np.linspace(-0.5, 0.5, height) * self.readout_s, _EXPOSURE_S)
                if lit.any():
                    rgb = (rgb * ((1 + 1.6 * lit[:, None, None]) ** (1 / 2.2)).astype(np.float32)).astype(np.uint8)
                if defect == "blurred":
                    rgb = np.asarray(cv2.GaussianBlur(rgb, (0, 0), max(width / 140, 3)), np.uint8)
                rgb = np.asarray(
                    cv2.convertScaleAbs(rgb, alpha={"black": 0.03, "overexposed": 3.5}.get(defect, 1.0)), np.uint8
                )
                rgb = np.asarray(cv2.add(rgb, noise[random.integers(64) :][:height], dtype=cv2.CV_8U), np.uint8)
            yield rgb

    def write(self, path: Path, from_s: float, to_s: float) -> None:
        """Its sound is a click at `CLICK_S`."""
        times_s = np.arange(from_s, to_s, float(1 / MOVIE_RATE_HZ))
        sound = np.zeros(round(len(times_s) / MOVIE_RATE_HZ * SOUND_RATE_HZ))
        if 0 <= (click := round((CLICK_S - from_s) * SOUND_RATE_HZ)) < len(sound) - 100:
            sound[click : click + 100] = 0.8 * np.sin(np.arange(100) / 3)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_h264(path, self.frames(times_s), self.size_px, MOVIE_RATE_HZ, sound=sound)


def mock_take(
    folder: Path,
    seconds: float = 1.0,
    live: int = 1,
    movies: int = 1,
    size_px: tuple[int, int] = (168, 96),
    defect: str = "",
    calibrated: bool = False,
    **texts: str,
) -> Take:
    """`seconds` lie between its flashes. A defect lasts for the second quarter and a bit of those."""
    folder.mkdir(parents=True, exist_ok=True)
    take, sim = Store(folder).new_take(1_800_000_000 * msg.NS_PER_S), load_lab("sim")
    number, end_s = int(take.path.name[:6]), OPENING_S + seconds + CLOSING_S
    spoiled_s, light = (OPENING_S + 0.25 * seconds, OPENING_S + 0.62 * seconds), light_of(take.path.name, end_s)
    described = sim.rig.model_dump(mode="json")
    described["cameras"] = [
        camera | {"size_px": size_px, "latency_s": LATENCY_S, "exposure_s": _EXPOSURE_S}
        for camera in described["cameras"][:live]
    ]
    described["dome"] = described["dome"] | {"count": movies, "size_px": size_px} if movies else None
    lab = Lab(sim.path, Rig.model_validate(described), sim.robot)
    if calibrated:
        views = {
            c.name: references.keep(
                np.asarray(cv2.cvtColor(_room(c.name, size_px), cv2.COLOR_RGB2GRAY), np.uint8), None
            )
            for c in lab.rig.all_cameras
        }
        lab = Lab(sim.path, lab.rig, sim.robot, lab.calibration().model_copy(update={"references": views}))

    messages, missing = Messages(), list[str]()
    _add_arm(messages, sim.robot.joint_names, number, end_s, defect, spoiled_s)
    for time_s, on in light:
        header = msg.header(round((time_s - 0.04) * 1e9))
        messages.add(
            time_s - 0.04, topics.LIGHT_COMMANDS, msg.TimeReference(header, header.stamp, "on" if on else "off")
        )
    for where, cameras in ("live", lab.rig.live_cameras), ("movie", lab.rig.dslrs):
        for index, camera in enumerate(cameras):
            own = defect.removeprefix(f"{where}_") if index == 0 and defect.startswith(where) else ""
            seen = light_of("another take", end_s) if own == "misfiled" else light
            film = Film(
                camera.name,
                size_px,
                [(s + 0.04 * (own == "misfiled") * (n % 3), on) for n, (s, on) in enumerate(seen)],
                number,
                own,
                spoiled_s,
            )
            if own == "missing":
                missing.append(camera.name)
            elif where == "live":
                _add_live(messages, film, end_s)
            else:
                film.write(path := take.path / "video" / camera.name / "000.mp4", 0.2 + 0.037 * index % 0.2, end_s)
                if own == "truncated":
                    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    save_staged(take, lab, messages, end_s, 0, missing_cameras=missing, **texts)
    return take


def _add_live(messages: Messages, film: Film, end_s: float) -> None:
    names, times_s = topics.CameraTopics(film.camera), np.arange(0.011, end_s - LATENCY_S, 1 / 30)
    if film.defect == "slow":
        times_s = times_s[np.diff(np.arange(len(times_s)) * 22 // 30, prepend=-1) > 0]
    if film.defect == "gap":
        times_s = times_s[(times_s < film.spoiled_s[0]) | (times_s > film.spoiled_s[1])]
    for time_s, rgb in zip(times_s.tolist(), film.frames(times_s), strict=True):
        header = msg.header(round((time_s + LATENCY_S) * 1e9), film.camera)
        messages.add(time_s + LATENCY_S, names.jpeg, images.jpeg_image(header, rgb))
        depth_mm = np.full(rgb.shape[:2], round(1000 * time_s) % 65536, np.uint16)
        messages.add(time_s + LATENCY_S, names.depth, images.depth_image(header, depth_mm))


def _add_arm(
    messages: Messages, names: list[str], number: int, end_s: float, defect: str, spoiled_s: tuple[float, float]
) -> None:
    """The arm is 20 ms behind its commands, whose joints are in the opposite order."""
    times_s = np.arange(0.004, end_s, 0.008)
    is_spoiled = (times_s >= spoiled_s[0]) & (times_s < spoiled_s[1])
    measured, commanded = joints_at(times_s, number), joints_at(times_s + 0.02, number)
    velocities = (joints_at(times_s + 1e-4, number) - measured) / 1e-4
    for step, (time_s, now) in enumerate(zip(times_s.tolist(), np.where(is_spoiled, defect, "").tolist(), strict=True)):
        stamp_ns, state = round(time_s * 1e9), measured[step] - 0.25 * (now == "lag") * np.eye(len(names))[2]
        if now != "joint_gap":
            messages.add(
                time_s, topics.JOINT_STATES, motion.joint_state(stamp_ns, names, state, velocities[step], 2 * state)
            )
            messages.add(
                time_s, topics.JOINT_ACCELERATIONS, motion.joint_point(stamp_ns, names, state, velocities[step], -state)
            )
        if now != "command_gap":
            messages.add(
                time_s, topics.ARM_COMMAND, motion.joint_point(stamp_ns, names[::-1], commanded[step, ::-1].copy())
            )
        if step % 4 == 0:
            hand = motion.no_pose(stamp_ns, "") if now == "tracking" else motion.pose_stamped(stamp_ns, "", np.eye(4))
            messages.add(time_s, topics.CONTROLLER_POSE, hand)
            messages.add(time_s, topics.CONTROLLER_BUTTONS, motion.joy(stamp_ns, motion.Buttons(clutch=True)))
            status = {
                "state": "stopped" if now == "stop" else "following",
                "boundary": "link6 is at the table" * (now == "boundary"),
            }
            messages.add(
                time_s,
                topics.SAFETY_STATUS,
                diagnostics(stamp_ns, "safety_filter", Health("stopped, because it was asked to", values=status)),
            )
