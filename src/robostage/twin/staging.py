"""A take of the twin with no graph: the arm jumps from pose to pose, and each camera films it at a low rate."""

import itertools
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.media.video import write_h264
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.messages.bag_writer import BagWriter
from robostage.rig.calibration import Calibration
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab
from robostage.takes import calibrations
from robostage.takes.store import Store
from robostage.takes.take import Record, Take
from robostage.twin.history import History
from robostage.twin.optics import true_lens
from robostage.twin.renderer import Renderer
from robostage.twin.sensor import Sensor
from robostage.twin.world import World

STAY_S = 1.0
_MOVIES_START_S = 0.35
_JOINTS_PERIOD_S = 0.05


def moved(camera: Camera, old_from_new: Floats, **changes: object) -> Camera:
    """As a rig would declare it after a knock."""
    pose = np.array(camera.link_from_camera) @ old_from_new
    place = {"position_m": pose[:3, 3], "look_at_m": poses.apply(pose, (0, 0, 1)), "up": -pose[:3, 1]}
    return camera.model_copy(update={key: tuple(value.tolist()) for key, value in place.items()} | changes)


type Message = tuple[float, topics.Topic[Any], bytes]


class Messages(list[Message]):
    def add(self, time_s: float, topic: topics.Topic[Any], message: object) -> None:
        self.append((time_s, topic, msg.serialise(message)))


def save_staged(take: Take, lab: Lab, messages: Messages, duration_s: float, start_ns: int = 0, **more: Any) -> None:
    """Its bag, its calibration and take.json."""
    write_bag(take, lab, sorted(messages, key=lambda each: each[0]), start_ns)
    if lab.measured:
        calibrations.add(take.path, lab.calibration(), as_recorded=True)
    record_staged(take, lab, lab.calibration(), duration_s, start_ns, **more)


def write_bag(take: Take, lab: Lab, in_order: Iterable[Message], start_ns: int) -> None:
    bag, flushed_s, known = BagWriter(take.bag), 0.0, set[str]()
    description: Message = 0.0, topics.ROBOT_DESCRIPTION, msg.serialise(msg.String(lab.robot.xml))
    for time_s, topic, data in itertools.chain([description], in_order):
        if topic.name not in known:
            known.add(topic.name)
            bag.add_topic(topic.name, topic.type_name, [])
        bag.write(topic.name, start_ns + round(1e9 * time_s), data)
        if time_s - flushed_s > 0.1:
            flushed_s = time_s
            bag.flush()
    bag.flush()
    bag.finish()


def record_staged(
    take: Take, lab: Lab, calibration: Calibration, duration_s: float, start_ns: int, **more: Any
) -> None:
    rig = lab.rig
    more = {"live_cameras": [c.name for c in rig.live_cameras], "dslrs": [c.name for c in rig.dslrs]} | more
    more |= {
        "rig": rig.model_dump(mode="json"),
        "calibration": calibration.brief(),
        "joint_names": lab.robot.joint_names,
    }
    take.save(Record(id=take.path.name, status="complete", start_ns=start_ns, duration_s=duration_s, **more))


def stage_take(
    lab: Lab,
    folder: Path,
    stops: Sequence[Floats],
    seed: int = 0,
    rate_hz: int = 5,
    lit: bool = False,
    renderer: Renderer | None = None,
) -> Take:
    """The arm stays at each of `stops` for a second. Live cameras run at the rig's rate, and movies at `rate_hz`."""
    folder.mkdir(parents=True, exist_ok=True)
    take, rig, world, history = Store(folder).new_take(0), lab.rig, World(lab, seed), History()
    end_s = STAY_S * len(stops)
    for number, stop in enumerate(stops):
        for joint, value in zip(lab.robot.arm_joints, stop, strict=True):
            world.data.joint(joint.name).qpos = value
        for time_s in number * STAY_S, (number + 1) * STAY_S - 1e-6:
            history.add(time_s, world.state())
    history.light_edges = [(-1.0, lit)]

    renderer = renderer or Renderer(lab, rig.all_cameras)
    add = (messages := Messages()).add
    for time_s in np.arange(_JOINTS_PERIOD_S / 2, end_s, _JOINTS_PERIOD_S).tolist():
        joints = np.append(stops[int(time_s / STAY_S)], lab.robot.gripper.upper)
        add(time_s, topics.JOINT_STATES, motion.joint_state(round(time_s * 1e9), lab.robot.joint_names, joints))
    for camera in rig.all_cameras:
        sensor, names = Sensor(renderer, camera, seed=seed), topics.CameraTopics(camera.name)
        if not camera.live:
            (take.path / "video" / camera.name).mkdir(parents=True)
            frames = (
                sensor.expose(history, time_s) for time_s in np.arange(_MOVIES_START_S, end_s, 1 / rate_hz).tolist()
            )
            write_h264(take.path / "video" / camera.name / "000.mp4", frames, camera.size_px, Fraction(rate_hz))
            continue
        for time_s in np.arange(0.02, end_s, 1 / camera.rate_hz).tolist():
            header = msg.header(round(time_s * 1e9), camera.frame)
            add(time_s, names.jpeg, images.jpeg_image(header, sensor.expose(history, time_s)))
            add(time_s, names.depth, images.depth_image(header, renderer.last_depth(camera)))
            add(time_s, names.colour_info, images.camera_info(header, true_lens(camera)))
    save_staged(take, lab, messages, end_s)
    return take
