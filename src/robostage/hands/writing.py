"""Writes the virtual arm's motion and pictures as a take, a frame at a time."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from robostage.hands.recording import Shot
from robostage.hands.retargeting import Motion
from robostage.hands.survey import Survey
from robostage.messages import images, topics
from robostage.messages import motion as joints
from robostage.messages import types as msg
from robostage.rig.calibration import Calibrated, Calibration
from robostage.rig.loader import Lab
from robostage.stored import FORMAT_VERSION
from robostage.takes.take import Take
from robostage.twin.staging import Message, record_staged, write_bag

ORIGINALS, HAND_FILE = "/originals", "hand.npz"
_JOINTS_HZ = 125


def _of_arm(names: list[str], motion: Motion, start_ns: int) -> Iterator[Message]:
    times_s = np.arange(0, motion.times_s[-1], 1 / _JOINTS_HZ)
    positions = np.transpose([np.interp(times_s, motion.times_s, each) for each in motion.commands.T]).copy()
    velocities = np.gradient(positions, times_s, axis=0)
    rows = zip(times_s.tolist(), positions, velocities, np.gradient(velocities, times_s, axis=0), strict=True)
    for time_s, position, velocity, acceleration in rows:
        stamp_ns = start_ns + round(1e9 * time_s)
        for topic, message in (
            (topics.JOINT_STATES, joints.joint_state(stamp_ns, names, position, velocity)),
            (topics.JOINT_ACCELERATIONS, joints.joint_point(stamp_ns, names, position, velocity, acceleration)),
            (topics.ARM_COMMAND, joints.joint_point(stamp_ns, names, position)),
        ):
            yield time_s, topic, msg.serialise(message)


def _of_shot(time_s: float, start_ns: int, shot: Shot, names: topics.CameraTopics) -> Iterator[Message]:
    header = msg.header(start_ns + round(1e9 * time_s), f"{shot.camera}_optical_frame")
    info = msg.serialise(images.camera_info(header, shot.lens))
    yield time_s, names.jpeg, msg.serialise(images.jpeg_image(header, shot.rgb))
    yield time_s, names.colour_info, info
    if shot.depth_mm is not None:
        yield time_s, names.depth, msg.serialise(images.depth_image(header, shot.depth_mm))
        yield time_s, names.depth_info, info


def write_take(
    take: Take,
    lab: Lab,
    motion: Motion,
    video: Iterable[tuple[float, Shot, Shot | None]],
    start_ns: int,
    about: dict[str, Any],
) -> None:
    cameras, paths = dict[str, Calibrated](), defaultdict[str, list[list[float]]](list)
    roaming = {camera.name for camera in lab.rig.cameras if camera.position_m is None}

    def of_cameras() -> Iterator[Message]:
        for time_s, shot, original in video:
            if shot.camera in roaming:
                paths[shot.camera].append([time_s, *shot.world_from_camera.ravel()])
            if shot.camera not in cameras:
                mount = None if shot.camera in roaming else shot.world_from_camera
                cameras[shot.camera] = Calibrated.of(shot.lens, measured=True).moved(mount)
            yield from _of_shot(time_s, start_ns, shot, topics.CameraTopics(shot.camera))
            if original:
                yield from _of_shot(time_s, start_ns, original, topics.CameraTopics(shot.camera, ORIGINALS))

    messages = heapq.merge(_of_arm(lab.robot.joint_names, motion, start_ns), of_cameras(), key=lambda each: each[0])
    write_bag(take, lab, messages, start_ns)
    for name, rows in paths.items():
        take.camera_path(name).parent.mkdir(exist_ok=True)
        np.save(take.camera_path(name), rows)
    record_staged(take, lab, Calibration(source="hands", cameras=cameras), float(motion.times_s[-1]), start_ns, **about)


def write_hand(take: Take, survey: Survey, motion: Motion) -> None:
    np.savez_compressed(
        take.path / HAND_FILE,
        format_version=FORMAT_VERSION,
        source_s=survey.times_s,
        take_s=np.interp(np.arange(len(survey.times_s)), motion.frames, motion.times_s, np.nan, np.nan),
        landmarks_m=[np.full((21, 3), np.nan) if isinstance(each, str) else each for each in survey.found],
        world_from_source=survey.world_from_room,
    )
