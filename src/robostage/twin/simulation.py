"""One demonstration on the twin as an ordinary take, on injected time."""

import functools
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robostage.control.safety import RATE_HZ
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.rig.loader import Lab, load_lab
from robostage.rig.schema import Rig
from robostage.rig.urdf import WORLD
from robostage.sync import trains
from robostage.takes.take import Take
from robostage.twin import dslr
from robostage.twin.hand import ScriptedHand
from robostage.twin.history import History
from robostage.twin.optics import true_lens
from robostage.twin.rehearsal import Rehearsal
from robostage.twin.renderer import Renderer
from robostage.twin.scene import true_link_from_camera
from robostage.twin.sensor import EXPOSURE_S, Sensor, latency_s
from robostage.twin.staging import Messages, moved, save_staged
from robostage.twin.tasks.catalogue import Score
from robostage.twin.tasks.task import Side
from robostage.twin.viewpoints import Viewpoint
from robostage.twin.world import World

UNFINISHED = ".simulating"
_RELAY_S, _ROLLING_S, _SETTLE_S = 0.04, 0.7, 0.3


class Order(NamedTuple):
    rig: str
    task: str
    path: Path
    """An empty folder that the store has made."""
    seed: int
    dslrs: int
    viewpoint: Viewpoint
    side: Side | None


@functools.lru_cache(maxsize=1)
def _studio(rig: str, task: str) -> tuple[Lab, Renderer]:
    return (lab := load_lab(rig, task=task)), Renderer(lab, lab.rig.all_cameras)


def _seen_from(viewpoint: Viewpoint, lab: Lab) -> Lab:
    """The take then says where its live cameras were. A calibration of where they were before would be wrong."""
    cameras = [moved(each, viewpoint.old_from_new(each)) if each.live else each for each in lab.rig.cameras]
    return Lab(
        lab.path,
        Rig.model_validate(
            dict(
                lab.rig.model_dump(exclude_unset=True),
                cameras=[each.model_dump(exclude_unset=True) for each in cameras],
            )
        ),
        lab.robot,
    )


def simulate(order: Order) -> None:
    """The take appears whole or not at all. Only one with DSLRs has flashes, since nothing else needs them."""
    lab, renderer = _studio(order.rig, order.task)
    lab = _seen_from(order.viewpoint, lab) if any(order.viewpoint) else lab
    for camera in lab.rig.live_cameras:
        renderer.remount(camera, true_link_from_camera(camera))
    take, random = Take(order.path.parent / UNFINISHED / order.path.name), np.random.default_rng([order.seed, 2])
    take.path.mkdir(parents=True)
    try:
        start_ns, messages, history = time.time_ns(), Messages(), History()
        filmed = [lab.rig.dslrs[index] for index in sorted(random.permutation(len(lab.rig.dslrs))[: order.dslrs])]
        world = World(lab, order.seed, order.side)
        score = _demonstrate(lab, world, order, start_ns, messages, history)
        end_s = history.times_s[-1]
        film_live(lab, renderer, history, messages, start_ns, order.seed, random)
        for camera in filmed:
            (folder := take.path / "video" / camera.name).mkdir(parents=True)
            dslr.write_movie(
                folder / "000.mp4", renderer, camera, dslr.camera_truth(camera, random), history, end_s, order.seed
            )
        texts = {
            "task": world.task.text,
            "operator": "scripted hand",
            "label": score.label,
        }
        save_staged(
            take, lab, messages, end_s, start_ns, dslrs=[each.name for each in filmed], seed=order.seed, **texts
        )
        take.path.replace(order.path)
    finally:
        shutil.rmtree(take.path, ignore_errors=True)


def film_live(
    lab: Lab,
    renderer: Renderer,
    history: History,
    messages: Messages,
    start_ns: int,
    seed: int,
    random: np.random.Generator,
) -> None:
    for camera in lab.rig.live_cameras:
        sensor = Sensor(renderer, camera, exposure_s=camera.exposure_s or EXPOSURE_S, seed=seed)
        names, late_s, period_s = topics.CameraTopics(camera.name), latency_s(camera), 1 / camera.rate_hz
        for time_s in np.arange(random.uniform(0, period_s), history.times_s[-1] - late_s, period_s).tolist():
            header = msg.header(start_ns + round(1e9 * (time_s + late_s)), camera.frame)
            messages.add(time_s + late_s, names.jpeg, images.jpeg_image(header, sensor.expose(history, time_s)))
            messages.add(time_s + late_s, names.depth, images.depth_image(header, renderer.last_depth(camera)))
            for topic in names.colour_info, names.depth_info:
                messages.add(time_s + late_s, topic, images.camera_info(header, true_lens(camera)))


def _demonstrate(lab: Lab, world: World, order: Order, start_ns: int, messages: Messages, history: History) -> Score:
    rehearsal, hand = Rehearsal(lab, world), ScriptedHand(world.truth, order.seed)
    score, names = Score(world.task), lab.robot.joint_names

    def flash(at_end: bool) -> Iterator[None]:
        edges_s = rehearsal.now_s + np.cumsum([0, *trains.train_s(order.path.name, at_end)])
        for number, time_s in enumerate(edges_s.tolist() if order.dslrs else ()):
            stamp_ns, on = start_ns + round(1e9 * time_s), number % 2 == 0
            history.light_edges.append((time_s + _RELAY_S, on))
            edge = msg.TimeReference(msg.header(stamp_ns), msg.time_from_ns(stamp_ns), "on" if on else "off")
            messages.add(time_s, topics.LIGHT_COMMANDS, edge)
        yield from hand.wait(edges_s[-1] - edges_s[0] + _SETTLE_S if order.dslrs else _SETTLE_S)

    def session() -> Iterator[None]:
        yield from hand.wait(_ROLLING_S * bool(order.dslrs) + 1 / RATE_HZ)
        yield from flash(at_end=False)
        hand.demonstrate(world.task.script)
        while hand.busy:
            yield
        yield from flash(at_end=True)

    history.light_edges = [(-1.0, False)]
    for (sample, wish), _ in zip(rehearsal.work(hand), session(), strict=False):
        now_s, state = rehearsal.now_s, rehearsal.measured
        stamp_ns, add = start_ns + round(1e9 * now_s), functools.partial(messages.add, now_s)
        history.add(now_s, world.state())
        add(topics.JOINT_STATES, motion.joint_state(stamp_ns, names, state.position, state.velocity, state.effort))
        add(
            topics.JOINT_ACCELERATIONS,
            motion.joint_point(stamp_ns, names, state.position, state.velocity, state.acceleration),
        )
        add(topics.ARM_COMMAND, motion.joint_point(stamp_ns, names, world.target))
        add(topics.CONTROLLER_POSE, motion.pose_stamped(stamp_ns, WORLD, sample.world_from_hand))
        add(topics.CONTROLLER_BUTTONS, motion.joy(stamp_ns, sample.buttons))
        if wish is not None:
            add(topics.WISHES["teleop"], motion.joint_point(stamp_ns, names, wish))
        if rehearsal.steps % 16 == 0:
            score.update(now_s, world.truth)
    return score
