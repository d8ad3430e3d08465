"""Delays through the real graph, from the controller to the emulated control box."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from robostage.bench.operator import PERIOD_S, Hand, Wisher, node_process
from robostage.bench.row import Row
from robostage.control.chain import chain_of, forward
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.jobs import children, priority
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.motion import Buttons
from robostage.messages.topics import Topic
from robostage.nodes.control_box import SERVO_TARGETS
from robostage.nodes.peers import Status
from robostage.nodes.twin_session import Graph, private_graph
from robostage.rig.loader import load_lab

_SAMPLES = 600
_NUDGE_M = 0.003
_REPEATS, _TRIES = 3, 4
_CRUISING = 0.97


class Stand:
    """The emulated rig, with its three cameras streaming."""

    chunking: subprocess.Popen[bytes]

    def __init__(self, graph: Graph) -> None:
        self.graph, self.client, self.lab = graph, graph.client, load_lab("emulated")
        self.hand, self.policy = Hand(graph.client), Wisher(graph.client, self.lab.robot.joint_names)
        self.safety = Status(self.client, topics.SAFETY_STATUS)
        self.at_box: list[tuple[int, Floats]] = []
        self.commands: list[msg.JointTrajectory] = []
        self.client.subscribe(SERVO_TARGETS, lambda m: self.at_box.append((msg.to_ns(m.header.stamp), m.position)))
        self.client.subscribe(topics.ARM_COMMAND, self.commands.append, SERVO_TARGETS.delivery)

    def pause(self, duration_s: float) -> None:
        self.client.wait(lambda: False, duration_s)

    def resume(self) -> None:
        if not self.client.wait(lambda: self.safety.age_s < 0.05 and self.client.take["ready"] == "true", 120):
            raise self.graph.failure("the graph is not ready")
        self.client.call("/safety/resume")
        self.processes = {name: node_process(self.graph, name) for name in ("teleop", "safety_filter")}
        self.pause(0.2)


def measure(scratch: Path) -> Iterator[Row]:
    with private_graph(
        "capture", {"rig": "emulated", "teleop": "external", "out": scratch, "console": "false"}
    ) as graph:
        stand = Stand(graph)
        with stand.hand, stand.policy:
            stand.resume()
            idle_ms = latencies_ms(stand)
            stand.client.call("/take/start")
            recording_ms = latencies_ms(stand)
            holds_ms = {name: max(hold_ms(stand, name) for _ in range(_REPEATS)) for name in FAULTS}
    scheduling = f"with{'' if priority.may_run_in_real_time() else 'out'} real-time priority"
    how = f"from a controller sample to the first changed servo packet at the emulated box, of {_SAMPLES}, {scheduling}"
    idle_p99, recording_p99 = (float(np.percentile(each, 99)) for each in (idle_ms, recording_ms))
    yield Row("control.latency_median_ms", float(np.median(idle_ms)), "ms", how)
    yield Row("control.latency_p99_ms", idle_p99, "ms", how)
    yield Row("control.recording_added_ms", recording_p99 - idle_p99, "ms", "to that p99, while a take is recorded")
    each = ", ".join(f"{name} {delay_ms:.0f}" for name, delay_ms in holds_ms.items())
    how = f"from a fault at full speed until braking reaches the box, worst of {_REPEATS} of each"
    yield Row("control.hold_ms", max(holds_ms.values()), "ms", f"{how}: {each}")


def latencies_ms(stand: Stand, samples: int = _SAMPLES) -> list[float]:
    """Each trial clutches with the arm at rest, and then nudges the hand, at a random phase of the filter's tick."""
    hand, random, found_ms = stand.hand, np.random.default_rng(0), []
    for trial in range(samples):
        hand.silent = True  # this thread samples it, so that no other holds up a sample
        for index, clutch in enumerate([False] * 5 + [True] * 6):
            time.sleep(PERIOD_S + (random.uniform(0, 0.004) if index == 7 else 0))
            hand.buttons = Buttons(clutch=clutch)
            if index == 8:
                hand.position_m[1] += _NUDGE_M if trial % 2 else -_NUDGE_M
                sampled_ns = hand.sample()
            else:
                hand.sample()
        hand.buttons, hand.silent = Buttons(), False
        stand.client.wait(partial(_has_heard_past, stand, sampled_ns + 30_000_000), 1.0)
        resting = [q for arrived_ns, q in stand.at_box if arrived_ns <= sampled_ns][-1]
        moved_ns = [t for t, q in stand.at_box if t > sampled_ns and not np.array_equal(q, resting)]
        found_ms.append(((moved_ns[0] if moved_ns else time.monotonic_ns()) - sampled_ns) / 1e6)
        del stand.at_box[:-1], stand.commands[:-1]
    return found_ms


def _has_heard_past(stand: Stand, time_ns: int) -> bool:
    return bool(stand.at_box) and stand.at_box[-1][0] > time_ns


def _intrude[MessageT](stand: Stand, topic: Topic[MessageT], message: Callable[[], MessageT]) -> None:
    outlet = stand.client.publisher(topic)
    for _ in range(40):
        outlet.send(message())
        stand.pause(PERIOD_S)
    outlet.close()


def _false_state(stand: Stand) -> msg.JointState:
    return motion.joint_state(
        time.time_ns(), stand.lab.robot.joint_names, stand.commands[-1].points[0].positions + 0.04
    )


FAULTS: dict[str, tuple[str, Callable[[Stand], object]]] = {
    "stale wish": ("policy", lambda s: setattr(s.policy, "wish", None)),
    "NaN wish": ("policy", lambda s: setattr(s.policy, "wish", np.full(7, np.nan))),
    "old stamps": ("policy", lambda s: setattr(s.policy, "age_s", 5.0)),
    "stop": ("policy", lambda s: s.client.call("/safety/stop")),
    "stale joint states": ("policy", lambda s: s.client.call("/control_box/mute")),
    "second /joint_states": ("policy", lambda s: _intrude(s, topics.JOINT_STATES, partial(_false_state, s))),
    "second /arm/command": ("policy", lambda s: _intrude(s, topics.ARM_COMMAND, lambda: s.commands[0])),
    "lost tracking": ("hand", lambda s: setattr(s.hand, "silent", True)),
    "repeated stamps": ("hand", lambda s: setattr(s.hand, "frozen_at_ns", time.time_ns())),
    "pose jump": ("hand", lambda s: setattr(s.hand, "position_m", s.hand.position_m + 20 * s.hand.velocity_m_s)),
    "teleop killed": ("hand", lambda s: s.processes["teleop"].kill()),
    "policy killed in mid-chunk": ("chunks", lambda s: s.chunking.kill()),
    "filter killed": ("policy", lambda s: s.processes["safety_filter"].kill()),
}
"""Who is driving the arm, and what then goes wrong."""


def hold_ms(stand: Stand, fault: str) -> float:
    """A busy machine can hold the driver up before the fault, and such a trial says nothing of braking."""
    for _ in range(_TRIES):
        if (delay_ms := _trial_ms(stand, fault)) is not None:
            return delay_ms
    raise RefusedError(f"the arm was not at full speed before the fault `{fault}`: {stand.safety.health.message}")


def _trial_ms(stand: Stand, fault: str) -> float | None:
    """The wish runs far ahead of the arm, so that only noticing the fault makes it brake."""
    driver, inject = FAULTS[fault]
    hand, policy = stand.hand, stand.policy
    stand.resume()
    here = stand.commands[-1].points[0].positions
    toward_middle = -1 if here[0] > 0 else 1
    if driver == "policy":
        policy.wish = here
        stand.pause(0.1)
        policy.wish = here + np.eye(len(here))[0] * toward_middle
    elif driver == "chunks":
        command = [sys.executable, "-m", "robostage.bench.chunking_policy", str(stand.client.domain)]
        stand.chunking = children.spawn([*command, str(2.0 * toward_middle)])
        stand.client.wait(lambda: stand.safety["source"] == "policy", 30)
    else:
        hand.buttons = Buttons(clutch=True)
        stand.pause(0.1)
        hand.velocity_m_s = np.array([0, 0.5 * toward_middle, 0])
    stand.pause(0.25)
    del stand.at_box[:-10], stand.commands[:-10]
    fault_ns = time.monotonic_ns()
    inject(stand)
    stand.pause(0.6)
    braking_ns = _braking_ns(stand, toward_middle)
    policy.wish, policy.age_s, hand.frozen_at_ns = None, 0.0, None
    hand.buttons, hand.velocity_m_s, hand.silent = Buttons(), np.zeros(3), False
    if driver == "chunks":
        stand.chunking.wait()
    stand.pause(3.0 if "killed" in fault else 0.3)
    return None if braking_ns is None else max(braking_ns - fault_ns, 0) / 1e6


def _braking_ns(stand: Stand, direction: int) -> int | None:
    """When the box got the first command below cruising speed, or else the last that moved, if it cruised."""
    chain = chain_of(stand.lab)
    by_stamp = {msg.to_ns(command.header.stamp): command.points[0].positions for command in stand.commands}
    times_s, path = np.array([(t - min(by_stamp)) / 1e9 for t in by_stamp]), np.array(list(by_stamp.values()))
    tool_m = np.array([forward(chain, q)[-1][:3, 3] for q in path])
    speeds_m_s = np.linalg.norm(np.diff(tool_m, axis=0), axis=1) / np.diff(times_s)
    cruise_m_s = np.median(speeds_m_s[:9])
    if cruise_m_s < 0.9 * stand.lab.rig.arm.max_tool_speed_m_s:
        return None
    last_cruising_rad = path[np.flatnonzero(speeds_m_s >= _CRUISING * cruise_m_s)[-1] + 1, 0]
    goal_rad = min(direction * last_cruising_rad + 1e-5, max(direction * q[0] for _, q in stand.at_box))
    return next(arrived_ns for arrived_ns, q in stand.at_box if direction * q[0] >= goal_rad)
