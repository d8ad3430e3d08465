"""Closed-loop trials of a policy's file on the twin, through the code that runs it live, on injected time."""

import functools
import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robostage.control.safety import RATE_HZ
from robostage.control.wishes import Wish
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.media import contact_sheet, video
from robostage.messages import images
from robostage.messages import types as msg
from robostage.policy.card import cameras_for
from robostage.policy.pilot import Pilot
from robostage.policy.runtime import Policy
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab, load_lab
from robostage.twin import novel_views
from robostage.twin.history import History
from robostage.twin.rehearsal import Rehearsal
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import EXPOSURE_S, Sensor, latency_s
from robostage.twin.tasks.catalogue import Score, Stage
from robostage.twin.world import World

FIRST_START = 10**9
"""Far from those of any demonstration."""
_INFERENCE_S = 0.02
_VIDEO_HZ = 15


class Trial(NamedTuple):
    policy: str
    rig: str
    task: str
    seed: int
    novel_views: int = 0
    delay_s: float = 0.0
    """Added to each inference."""
    video: Path | None = None


class Outcome(NamedTuple):
    stage: Stage
    duration_s: float
    held_s: float
    """For which the policy had no wish."""
    peak_acceleration_rad_s2: float
    """Of the commands, over tenths of a second."""


@functools.lru_cache(maxsize=1)
def _studio(rig: str, task: str, policy: str, _: tuple[int, int]) -> tuple[Lab, Policy, list[Camera], Renderer]:
    lab, loaded = load_lab(rig, task=task), Policy(policy, "cpu")
    cameras = cameras_for(loaded.card, lab, lab.rig.all_cameras)
    if real := [camera.name for camera in cameras if not camera.simulated]:
        raise RefusedError(f"{real[0]} is not one of the twin's cameras")
    return lab, loaded, cameras, Renderer(lab, cameras)


def run(trial: Trial) -> Outcome:
    stat = Path(trial.policy).stat()
    lab, policy, cameras, renderer = _studio(trial.rig, trial.task, trial.policy, (stat.st_mtime_ns, stat.st_size))
    world, card, random = World(lab, FIRST_START + trial.seed), policy.card, np.random.default_rng([trial.seed, 3])
    mounts = novel_views.mounts(cameras, card.trained_views, trial.novel_views, random)
    for camera, mount in zip(cameras, mounts, strict=True):
        renderer.remount(camera, mount)
    sensors = [
        Sensor(renderer, c, exposure_s=c.exposure_s or EXPOSURE_S, seed=FIRST_START + trial.seed) for c in cameras
    ]
    rehearsal, score, history = Rehearsal(lab, world), Score(world.task), History()
    pilot = Pilot(card, [camera.name for camera in cameras])
    order = [lab.robot.joint_names.index(name) for name in card.joint_names]
    next_frames_s, coming = [random.uniform(0, 1 / c.rate_hz) for c in cameras], deque[tuple[float, float, Floats]]()
    late_s = [latency_s(c) if c.live else 0.0 for c in cameras]
    commands, ticks, held_s = [], 0, 0.0
    policy.reseed(trial.seed)
    while (now_s := rehearsal.now_s) < world.task.longest_s and score.stage != "place":
        if rehearsal.steps % 2 == 0:
            history.add(now_s, world.state())
            commands.append(world.target)
            pilot.observations.add_joints(now_s, rehearsal.measured.position[order])
        for view, camera in enumerate(cameras):
            if next_frames_s[view] + max(late_s[view], 2 / RATE_HZ) <= now_s:
                frame = functools.partial(_as_sent, sensors[view], history, next_frames_s[view])
                pilot.observations.add_frame(view, next_frames_s[view] + late_s[view], frame)
                next_frames_s[view] += 1 / camera.rate_hz
        while coming and coming[0][0] <= now_s:
            pilot.on_chunk(now_s, *coming.popleft()[1:], world.target[order])
        if now_s >= ticks / card.rate_hz:
            ticks += 1
            score.update(now_s, world.truth)
            if seen := pilot.due(now_s):
                coming.append(
                    (now_s + _INFERENCE_S + trial.delay_s, seen.time_s, policy.targets(seen.pixels(), seen.joints))
                )
            ahead_s, points = pilot.wish(now_s) or ([], [])
            held_s += (not len(points)) / card.rate_hz
            rehearsal.safety.on_wish(now_s, "policy", Wish(0.0, card.joint_names, list(ahead_s), list(points)))
        rehearsal.step()
    if trial.video:
        _write_video(trial.video, cameras, sensors, history)
    stride = round(RATE_HZ / 20)
    peak = np.abs(np.diff(np.array(commands)[::stride, :-1], 2, axis=0)).max() / (2 * stride / RATE_HZ) ** 2
    return Outcome(score.stage, now_s, held_s, float(peak))


def _as_sent(sensor: Sensor, history: History, time_s: float) -> Pixels:
    return images.rgb_of(images.jpeg_image(msg.header(0), sensor.expose(history, time_s)))


def _write_video(path: Path, cameras: list[Camera], sensors: list[Sensor], history: History) -> None:
    def sheets() -> Iterator[Pixels]:
        for frame in range(math.ceil(history.times_s[-1] * _VIDEO_HZ)):
            yield contact_sheet.sheet_of(
                {c.name: s.expose(history, frame / _VIDEO_HZ) for c, s in zip(cameras, sensors, strict=True)}
            )

    height, width, _ = next(sheets()).shape
    video.write_h264(path, sheets(), (width, height), Fraction(_VIDEO_HZ))
