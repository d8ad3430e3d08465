"""Takes in which a person does a task with a bare hand, while the arm's joints rest and no camera sees it."""

import shutil
import time
from pathlib import Path

import numpy as np

from robostage.messages import motion, topics
from robostage.rig.loader import Lab, load_lab
from robostage.takes.take import Take
from robostage.twin.person import Person, PersonRenderer
from robostage.twin.sensor import latency_s
from robostage.twin.simulation import UNFINISHED, Order, film_live
from robostage.twin.staging import Messages, save_staged

_JOINTS_PERIOD_S = 0.02


def truth_path(take: Path) -> Path:
    """Rows of a time and the true landmarks, for tests and benchmarks."""
    return take / "twin" / "landmarks.npy"


def simulate_hand(order: Order) -> None:
    lab, person = load_lab(order.rig, task=order.task), Person.of(order.seed)
    (history, score), renderer = person.demonstrate(lab, order.seed), PersonRenderer(lab, person)
    # With no arm in sight a camera's latency can't be measured, so a lab would have written it down.
    cameras = tuple(each.model_copy(update={"latency_s": latency_s(each)}) for each in person.lab_in(lab).rig.cameras)
    lab = Lab(lab.path, lab.rig.changed(cameras=cameras, dome=None, light=None), lab.robot)
    take, start_ns, messages = Take(order.path.parent / UNFINISHED / order.path.name), time.time_ns(), Messages()
    truth_path(take.path).parent.mkdir(parents=True)
    try:
        home = np.array([*lab.rig.arm.home_rad, lab.robot.gripper.upper])
        for time_s in (times_s := np.arange(0, history.times_s[-1], _JOINTS_PERIOD_S).tolist()):
            state = motion.joint_state(start_ns + round(1e9 * time_s), lab.robot.joint_names, home)
            messages.add(time_s, topics.JOINT_STATES, state)
        np.save(truth_path(take.path), [[s, *renderer.landmarks_m(history.state_at(s))[:21].ravel()] for s in times_s])
        film_live(lab, renderer, history, messages, start_ns, order.seed, np.random.default_rng([order.seed, 2]))
        texts = {"task": score.task.text, "operator": "scripted bare hand", "label": score.label}
        save_staged(take, lab, messages, history.times_s[-1], start_ns, seed=order.seed, **texts)
        take.path.replace(order.path)
    finally:
        shutil.rmtree(take.path, ignore_errors=True)
