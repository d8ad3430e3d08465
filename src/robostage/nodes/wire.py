"""A typed face on an rclpy node. Messages cross it as bytes, which `robostage.messages` reads and writes."""

import importlib
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosbags.serde import SerdeError

from robostage.messages.topics import Delivery, Topic
from robostage.messages.types import deserialise, serialise


def message_class(type_name: str) -> Any | None:
    """rclpy's class for a type, or None if its package is not installed."""
    package, _, name = type_name.rpartition("/")
    if not (package.endswith("/msg") and package.removesuffix("/msg").isidentifier()):
        return None
    try:
        return getattr(importlib.import_module(package.replace("/", ".")), name, None)
    except ImportError:
        from robostage.nodes import tf_type

        return tf_type.tf_message_class() if type_name == tf_type.TYPE_NAME else None


def qos_profile(delivery: Delivery) -> QoSProfile:
    return QoSProfile(
        depth=delivery.depth,
        reliability=ReliabilityPolicy.RELIABLE if delivery.reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if delivery.latched else DurabilityPolicy.VOLATILE,
    )


class Outlet[MessageT]:
    def __init__(self, node: Any, publisher: Any) -> None:
        self._node, self._publisher = node, publisher

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)

    def send(self, message: MessageT) -> None:
        self._publisher.publish(serialise(message))

    @property
    def listeners(self) -> int:
        return int(self._publisher.get_subscription_count())


class Wire:
    def __init__(self, name: str, **options: Any) -> None:
        self.ros = rclpy.create_node(name, **options)
        self.log = self.ros.get_logger()
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)

    def publisher[MessageT](self, topic: Topic[MessageT]) -> Outlet[MessageT]:
        return Outlet(
            self.ros, self.ros.create_publisher(message_class(topic.type_name), topic.name, qos_profile(topic.delivery))
        )

    def subscribe[MessageT](
        self, topic: Topic[MessageT], callback: Callable[[MessageT], object], delivery: Delivery | None = None
    ) -> Any:
        type_name = topic.type_name

        def receive(data: bytes) -> None:
            try:
                message = deserialise(data, type_name)
            except SerdeError:
                self.log.warning(f"dropped a malformed message on {topic.name}", throttle_duration_sec=5)
            else:
                callback(message)

        return self.subscribe_bytes(topic.name, type_name, receive, delivery or topic.delivery)

    def subscribe_bytes(
        self, name: str, type_name: str, callback: Callable[[bytes], object], delivery: Delivery
    ) -> Any:
        return self.ros.create_subscription(message_class(type_name), name, callback, qos_profile(delivery), raw=True)

    def every(self, period_s: float, callback: Callable[[], object]) -> Any:
        """On monotonic time, so that a step of the system clock neither stops nor hurries it."""
        return self.ros.create_timer(period_s, callback, clock=self._steady_clock)
