"""Raw subscriptions that suit whichever publishers a topic turns out to have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime

from robostage.messages.topics import Delivery
from robostage.messages.types import typestore
from robostage.nodes.wire import Wire, message_class

_DEPTH = 1000


@dataclass
class Tap:
    topic: str
    type_name: str | None
    """None until a publisher reveals it."""
    on_message: Callable[["Tap", bytes], None]
    published: bool = False
    delivery: Delivery | None = None
    problem: str = ""
    _subscription: Any = None

    def adapt(self, wire: Wire, without_gaps: bool) -> None:
        """Subscribe afresh if the publishers call for it. `without_gaps` does so only if one can't be heard."""
        publishers = wire.ros.get_publishers_info_by_topic(self.topic)
        if self.type_name is None:
            if not publishers:
                return
            found = publishers[0].topic_type
            if found not in typestore().types or message_class(found) is None:
                self.problem = f"{self.topic} carries {found}, and only standard messages can be recorded"
                return
            self.type_name, self.problem = found, ""
        profiles = [publisher.qos_profile for publisher in publishers if publisher.topic_type == self.type_name]
        self.published = bool(profiles)
        # With no publisher yet, ask for the least, which any publisher can meet from its first message.
        reliable = bool(profiles) and all(p.reliability == ReliabilityPolicy.RELIABLE for p in profiles)
        latched = reliable and all(p.durability == DurabilityPolicy.TRANSIENT_LOCAL for p in profiles)
        wanted, now = Delivery(reliable, latched, _DEPTH), self.delivery
        deaf = now is None or (self.published and (now.reliable > reliable or now.latched > latched))
        if deaf or (wanted != now and not without_gaps):
            self.subscribe(wire, wanted)

    def offered(self, wire: Wire) -> list[Qos]:
        return [_offered(publisher.qos_profile) for publisher in wire.ros.get_publishers_info_by_topic(self.topic)]

    def subscribe(self, wire: Wire, delivery: Delivery) -> None:
        assert self.type_name is not None
        if self._subscription is not None:
            wire.ros.destroy_subscription(self._subscription)
        self.delivery = delivery
        self._subscription = wire.subscribe_bytes(self.topic, self.type_name, self._receive, delivery)

    def _receive(self, data: bytes) -> None:
        self.on_message(self, data)


def _offered(profile: Any) -> Qos:
    return Qos(
        history=QosHistory(profile.history.value),
        depth=profile.depth,
        reliability=QosReliability(profile.reliability.value),
        durability=QosDurability(profile.durability.value),
        deadline=QosTime(*divmod(profile.deadline.nanoseconds, 10**9)),
        lifespan=QosTime(*divmod(profile.lifespan.nanoseconds, 10**9)),
        liveliness=QosLiveliness(profile.liveliness.value),
        liveliness_lease_duration=QosTime(*divmod(profile.liveliness_lease_duration.nanoseconds, 10**9)),
        avoid_ros_namespace_conventions=profile.avoid_ros_namespace_conventions,
    )
