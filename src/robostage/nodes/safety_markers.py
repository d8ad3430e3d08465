"""/safety/markers. It is drawn outside the filter, and only for a listener, so that it never holds up control."""

import contextlib
import math
import time
from functools import partial
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from robostage.geometry.arrays import Floats
from robostage.messages import markers, motion, topics
from robostage.messages import types as msg
from robostage.messages.markers import Key, Mark
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Status
from robostage.rig import marks
from robostage.rig.urdf import WORLD

_PERIOD_S, _BOUNDARIES_PERIOD_S = 0.1, 1.0
_BRIEF_NS, _LASTING_NS = 350_000_000, 3_000_000_000
_WISH_LASTS_S = 0.15


class SafetyMarkers:
    def __init__(self, node: RigNode) -> None:
        self._node, self._robot = node, node.lab.robot
        self._boundaries, self._lit = (
            marks.boundaries(node.lab.rig.fence, node.lab.rig.keep_out),
            marks.lit_obstacles(node.lab),
        )
        self._outlet, self._safety = node.publisher(topics.SAFETY_MARKERS), Status(node, topics.SAFETY_STATUS)
        self._subscriptions: list[Any] = []
        self._wishes: dict[str, tuple[bytes, float]] = {}
        self._boundaries_s = -math.inf
        self.opening_m = 0.0
        """For a wish that leaves the gripper alone."""
        node.every(_PERIOD_S, self._draw)

    def _on_wish(self, source: str, data: bytes) -> None:
        self._wishes[source] = data, time.monotonic()

    def _draw(self) -> None:
        if not self._outlet.listeners:
            while self._subscriptions:
                self._node.ros.destroy_subscription(self._subscriptions.pop())
            self._boundaries_s = -math.inf
            return
        self._subscriptions = self._subscriptions or [
            self._node.subscribe_bytes(topic.name, topic.type_name, partial(self._on_wish, source), topics.NEWEST)
            for source, topic in topics.WISHES.items()
        ]
        if time.monotonic() - self._boundaries_s >= _BOUNDARIES_PERIOD_S:
            self._boundaries_s = time.monotonic()
            self._send(self._boundaries, _LASTING_NS)
        obstacle = self._safety["boundary"].partition(" is at ")[2] if self._safety.age_s < 1 else ""
        brief = {("acting", number): mark for number, mark in enumerate(self._lit.get(obstacle, []))}
        if (wished := self._wished()) is not None:
            brief |= marks.wished_arm(self._robot, wished)
        if brief:
            self._send(brief, _BRIEF_NS)

    def _wished(self) -> Floats | None:
        """Of the first source in priority that is speaking, whether or not the filter follows it."""
        for source, topic in topics.WISHES.items():
            data, heard_s = self._wishes.get(source, (b"", -math.inf))
            if time.monotonic() - heard_s < _WISH_LASTS_S or (data and self._safety["source"] == source):
                with contextlib.suppress(SerdeError):
                    wish = msg.deserialise(data, topic.type_name)
                    if wish.points:  # of a chunk, where it leads
                        positions = np.append(self.opening_m, wish.points[-1].positions)
                        names = self._robot.joint_names
                        return motion.in_order([names[-1], *wish.joint_names], positions, names)
        return None

    def _send(self, drawn: dict[Key, Mark], lifetime_ns: int) -> None:
        self._outlet.send(markers.marker_array(time.time_ns(), WORLD, drawn.items(), lifetime_ns))
