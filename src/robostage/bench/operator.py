"""Stand-ins for whoever sends commands to a running graph: an operator's hand, and a policy."""

import gc
import threading
import time
from collections.abc import Callable
from typing import Self

import numpy as np
import psutil

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.messages import motion, topics
from robostage.messages.motion import Buttons
from robostage.nodes.twin_session import Graph
from robostage.nodes.wire import Wire
from robostage.rig.urdf import WORLD

PERIOD_S = 0.008


def node_process(graph: Graph, name: str) -> psutil.Process:
    for child in psutil.Process(graph.process.pid).children(recursive=True):
        if child.status() != psutil.STATUS_ZOMBIE and child.cmdline()[2:4] == ["robostage.nodes.main", name]:
            return child
    raise LookupError(f"{name} is not running")


class _Sender:
    """As a context, it sends from a thread of its own, as a device would, whatever the caller is waiting for."""

    def __init__(self, send: Callable[[], object]) -> None:
        self.silent = False
        self._send, self._done = send, threading.Event()
        self._thread = threading.Thread(target=self._keep_sending)

    def _keep_sending(self) -> None:
        while not self._done.wait(PERIOD_S):
            if not self.silent:
                self._send()

    def __enter__(self) -> Self:
        gc.disable()  # a full collection would pause the stream for long enough to count as lost
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        gc.enable()


class Hand(_Sender):
    """A controller for `teleop:=external`."""

    def __init__(self, wire: Wire) -> None:
        super().__init__(self.sample)
        self.position_m, self.velocity_m_s, self.buttons = np.zeros(3), np.zeros(3), Buttons()
        self.frozen_at_ns: int | None = None
        self._sampled_s = time.monotonic()
        self._pose, self._buttons = wire.publisher(topics.CONTROLLER_POSE), wire.publisher(topics.CONTROLLER_BUTTONS)

    def sample(self) -> int:
        """Returns the monotonic nanosecond of the sample."""
        sampled_ns, stamp_ns = time.monotonic_ns(), time.time_ns()
        if self.frozen_at_ns is None:
            self.position_m += self.velocity_m_s * min(sampled_ns / 1e9 - self._sampled_s, 2 * PERIOD_S)
        self._sampled_s = sampled_ns / 1e9
        self._buttons.send(motion.joy(stamp_ns, self.buttons))
        self._pose.send(motion.pose_stamped(self.frozen_at_ns or stamp_ns, WORLD, poses.pose(self.position_m)))
        return sampled_ns


class Wisher(_Sender):
    """Streams `wish`, while it has one, as a policy or a leader arm does."""

    def __init__(self, wire: Wire, names: list[str], source: str = "policy") -> None:
        super().__init__(self._send_wish)
        self.wish: Floats | None = None
        self.age_s = 0.0
        self._names, self._outlet = names, wire.publisher(topics.WISHES[source])

    def _send_wish(self) -> None:
        if (wish := self.wish) is not None:
            self._outlet.send(motion.joint_point(time.time_ns() - round(self.age_s * 1e9), self._names, wish))
