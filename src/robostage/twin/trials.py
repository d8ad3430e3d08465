"""Closed-loop trials of a policy's file on the twin, through the code that runs it live, on injected time."""

import functools
import math
from collections import deque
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
from robostage.policy.observations import Observations
from robostage.policy.optics import Optics, misplaced
from robostage.policy.pilot import Pilot
from robostage.policy.runtime import Policy
from robostage.rig.calibration import Calibrated
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab, load_lab
from robostage.twin import novel_views
from robostage.twin.history import History
from robostage.twin.optics import true_lens
from robostage.twin.rehearsal import Rehearsal
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import EXPOSURE_S, Sensor, latency_s
from robostage.twin.tasks.catalogue import Score, Stage
from robostage.twin.tasks.task import Side
from robostage.twin.viewpoints import Viewpoint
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
    viewpoint: Viewpoint = Viewpoint()
    side: Side | None = None
    views: tuple[str, ...] = ()
    lost_views: int = 0
    error_m: float = 0.0
    error_rad: float = 0.0
    """These two are of what the policy is told of each camera."""
    averaged: int = 1


class Outcome(NamedTuple):
    stage: Stage
    duration_s: float
    held_s: float
    """For which the policy had no wish."""
    peak_acceleration_rad_s2: float
    """Of the commands, over tenths of a second."""
    start_m: tuple[float, float]
    """Of the object."""


@functools.lru_cache(maxsize=1)
def _studio(
    policy: str, rig: str, task: str, views: tuple[str, ...], averaged: int, _: tuple[int, int]
) -> tuple[Lab, Policy, list[Camera], Renderer]:
    lab, loaded = load_lab(rig, task=task), Policy(policy, "cpu", averaged=averaged)
    cameras = cameras_for(loaded.card, lab, lab.rig.all_cameras, views)
    if real := [camera.name for camera in cameras if not camera.simulated]:
        raise RefusedError(f"{real[0]} is not one of the twin's cameras")
    return lab, loaded, cameras, Renderer(lab, cameras)


class _Eyes:
    """The policy's cameras. Each frame comes as late as that camera's do, and is drawn only if it is looked at."""

    def __init__(self, cameras: list[Camera], renderer: Renderer, seed: int, random: np.random.Generator) -> None:
        self._cameras, self.history = cameras, History()
        self._sensors = [Sensor(renderer, c, exposure_s=c.exposure_s or EXPOSURE_S, seed=seed) for c in cameras]
        self._next_s = [random.uniform(0, 1 / camera.rate_hz) for camera in cameras]
        self._late_s = [latency_s(camera) if camera.live else 0.0 for camera in cameras]

    def lose(self, view: int) -> None:
        self._next_s[view] = math.inf

    def deliver(self, now_s: float, observations: Observations) -> None:
        for view, (exposed_s, late_s) in enumerate(zip(self._next_s, self._late_s, strict=True)):
            if exposed_s + max(late_s, 2 / RATE_HZ) <= now_s:
                observations.add_frame(view, exposed_s + late_s, functools.partial(self._as_sent, view, exposed_s))
                self._next_s[view] += 1 / self._cameras[view].rate_hz

    def _as_sent(self, view: int, time_s: float) -> Pixels:
        return images.rgb_of(images.jpeg_image(msg.header(0), self._sensors[view].expose(self.history, time_s)))

    def _sheet(self, time_s: float) -> Pixels:
        pairs = zip(self._cameras, self._sensors, strict=True)
        return contact_sheet.sheet_of({camera.name: sensor.expose(self.history, time_s) for camera, sensor in pairs})

    def write_video(self, path: Path) -> None:
        sheets = (self._sheet(frame / _VIDEO_HZ) for frame in range(math.ceil(self.history.times_s[-1] * _VIDEO_HZ)))
        height, width, _ = self._sheet(0.0).shape
        video.write_h264(path, sheets, (width, height), Fraction(_VIDEO_HZ))


def run(trial: Trial) -> Outcome:
    stat, random, start = Path(trial.policy).stat(), np.random.default_rng([trial.seed, 3]), FIRST_START + trial.seed
    lab, policy, cameras, renderer = _studio(*trial[:3], trial.views, trial.averaged, (stat.st_mtime_ns, stat.st_size))
    if (trial.error_m or trial.error_rad) and not policy.card.is_calibrated:
        raise RefusedError("this policy is not told its cameras' poses, so they can have no error")
    pilot = Pilot(policy.card, [camera.name for camera in cameras], spare_views=trial.lost_views)
    mounts = novel_views.mounts(cameras, policy.card.trained_views, trial.novel_views, random)
    mounts = [mount @ trial.viewpoint.old_from_new(camera) for camera, mount in zip(cameras, mounts, strict=True)]
    for camera, mount in zip(cameras, mounts, strict=True):
        renderer.remount(camera, mount)
    eyes = _Eyes(cameras, renderer, start, random)
    for view in random.permutation(len(cameras))[: trial.lost_views].tolist():
        eyes.lose(view)
    # It is told what a calibration of the moved cameras would say: the truth, and then the trial's error.
    told = misplaced(np.array(mounts), trial.error_m, trial.error_rad, random)
    optics = policy.optics(
        [Calibrated.of(true_lens(c), link=c.link).moved(m) for c, m in zip(cameras, told, strict=True)]
    )
    policy.reseed(trial.seed)
    outcome = _roll_out(lab, World(lab, start, trial.side), policy, pilot, eyes, optics, _INFERENCE_S + trial.delay_s)
    if trial.video:
        eyes.write_video(trial.video)
    return outcome


def _roll_out(
    lab: Lab, world: World, policy: Policy, pilot: Pilot, eyes: _Eyes, optics: Optics | None, inference_s: float
) -> Outcome:
    rehearsal, score, card = Rehearsal(lab, world), Score(world.task), policy.card
    order = [lab.robot.joint_names.index(name) for name in card.joint_names]
    x_m, y_m, _ = world.task.object_m(world.truth).tolist()
    coming, commands, ticks, held_s = deque[tuple[float, float, Floats]](), [], 0, 0.0
    while (now_s := rehearsal.now_s) < world.task.longest_s and score.stage != "place":
        if rehearsal.steps % 2 == 0:
            eyes.history.add(now_s, world.state())
            commands.append(world.target)
            pilot.observations.add_joints(now_s, rehearsal.measured.position[order])
        eyes.deliver(now_s, pilot.observations)
        while coming and coming[0][0] <= now_s:
            pilot.on_chunk(now_s, *coming.popleft()[1:], world.target[order])
        if now_s >= ticks / card.rate_hz:
            ticks += 1
            score.update(now_s, world.truth)
            if seen := pilot.due(now_s):
                coming.append(
                    (
                        now_s + inference_s,
                        seen.time_s,
                        policy.targets(seen.pixels(), seen.joints, optics and optics.of(seen.views)),
                    )
                )
            ahead_s, points = pilot.wish(now_s) or ([], [])
            held_s += (not len(points)) / card.rate_hz
            rehearsal.safety.on_wish(now_s, "policy", Wish(0.0, card.joint_names, list(ahead_s), list(points)))
        rehearsal.step()
    stride = round(RATE_HZ / 20)
    peak = np.abs(np.diff(np.array(commands)[::stride, :-1], 2, axis=0)).max() / (2 * stride / RATE_HZ) ** 2
    return Outcome(score.stage, now_s, held_s, float(peak), (x_m, y_m))
