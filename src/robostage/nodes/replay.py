"""Publishes a take, or any rosbag2, again. What could command a robot appears under /replay."""

import contextlib
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection, QosDurability, QosReliability

from robostage.errors import RefusedError
from robostage.jobs import priority
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.bag_reader import offered_qos, open_bag
from robostage.messages.health import Health
from robostage.messages.topics import Delivery
from robostage.nodes import isolation
from robostage.nodes.base import Node
from robostage.nodes.wire import message_class, qos_profile
from robostage.rig.loader import load_lab
from robostage.takes.playback import Playback, bag_of, replayed_name

_DISCOVERY_S = 1.0  # for subscribers to find the new publishers
_CLOCK_PERIOD_S = 0.01


class ReplayNode(Node):
    name = "replay"
    carries_images = True
    schedule = priority.run_last

    def __init__(self) -> None:
        super().__init__()
        take = self.parameter("take", "", "A take's folder, a rosbag2's folder, or an .mcap or .db3 file")
        self._rate = self.parameter("rate", 1.0, "Speed, from 0.01 to 100 times that of the recording")
        self._loop = self.parameter("loop", False, "Start again at the end")
        drive = self.parameter("drive", False, "Send the recorded commands to the rig's safety filter")
        rig = self.parameter("rig", "sim", "With drive, the rig whose arm may be moved")
        if not 0.01 <= self._rate <= 100:
            raise RefusedError(f"the rate is {self._rate:g}. Give one from 0.01 to 100")
        if not take:
            raise RefusedError("say what to replay, with take:=DIR")
        self._open_bag = contextlib.ExitStack()
        self._bag = self._open_bag.enter_context(open_bag(bag_of(Path(take))))
        self._driver = None
        if drive:
            from robostage.nodes.replay_driver import ReplayDriver

            lab = load_lab(rig)
            self.join_network_if(lab.rig.network)
            self._driver = ReplayDriver(self, lab, self._bag)
        self._publishers: dict[int, Any] | None = None
        self._connections: list[Connection] = []
        self._playback: Playback | None = None
        self._passes = 0
        self._next_s, self._clock_s, self._played_s = time.monotonic() + _DISCOVERY_S, 0.0, 0.0
        self.every(0.001, self._tick)

    def _advertise(self) -> dict[int, Any]:
        # An arm may be one of ours, or the lab's own driver, which shows only by what it publishes.
        self._beside_an_arm = bool(
            self._driver
            or isolation.kinds_on(isolation.current_domain()) - {"replay"}
            or self.ros.count_publishers(topics.JOINT_STATES.name)
        )
        if self._beside_an_arm:
            self.log.info("an arm is running on this domain, so every topic is replayed under /replay")
        else:
            self._claim = isolation.claim("replay", self.ros.get_name())
        self._clock = self.publisher(replace(topics.CLOCK, name="/replay" * self._beside_an_arm + topics.CLOCK.name))
        publishers = {}
        for connection in self._bag.connections:
            if (ros_class := message_class(connection.msgtype)) is None:
                self.log.warning(f"skipping {connection.topic}: {connection.msgtype} is not installed")
            elif connection.topic != topics.CLOCK.name:
                name = replayed_name(connection.topic, connection.msgtype, self._beside_an_arm)
                publishers[connection.id] = self.ros.create_publisher(
                    ros_class, name, qos_profile(_delivery(connection))
                )
                self._connections.append(connection)
        return publishers

    def _tick(self) -> None:
        now_s = time.monotonic()
        if now_s < self._next_s or self.ending:
            return
        if self._publishers is None:
            self._publishers, self._next_s = self._advertise(), now_s + _DISCOVERY_S
        elif self._playback is not None:
            self._play(now_s, self._playback, self._publishers)
        elif self._driver is None or self._driver.approach(now_s):
            self._playback = Playback(self._bag, self._connections, self._rate)
            self._played_s = now_s

    def _play(self, now_s: float, playback: Playback, publishers: dict[int, Any]) -> None:
        elapsed_s, self._played_s = now_s - self._played_s, now_s
        for connection, data in playback.advance(elapsed_s, self._driver.keeps_up if self._driver else lambda: True):
            publishers[connection.id].publish(bytes(data))
            if self._driver and connection.topic == topics.ARM_COMMAND.name:
                self._driver.pass_on(msg.deserialise(data, connection.msgtype))
        if self._driver:
            self._driver.keep_alive(now_s)
        if now_s - self._clock_s >= _CLOCK_PERIOD_S:
            self._clock.send(msg.Clock(msg.time_from_ns(playback.time_ns)))
            self._clock_s = now_s
        if playback.finished:
            self._playback, self._passes = None, self._passes + 1
            self._next_s = now_s + _CLOCK_PERIOD_S if self._loop else math.inf
            if not self._loop:
                self.log.info("the replay has ended")
                self.end()

    def health(self) -> Health:
        return Health("playing" if self._playback else "waiting", values={"passes": str(self._passes)})

    def wind_down(self) -> bool:
        if self._driver:
            self._driver.release()
        return self.ending_for(0.3)  # for the last messages to be delivered


def _delivery(connection: Connection) -> Delivery:
    """As it was recorded, or else what suits the most subscribers."""
    offered = offered_qos(connection)
    return Delivery(
        reliable=not offered or any(qos.reliability != QosReliability.BEST_EFFORT for qos in offered),
        latched=any(qos.durability == QosDurability.TRANSIENT_LOCAL for qos in offered),
    )


NODE = ReplayNode
