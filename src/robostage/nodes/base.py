"""What every node of the graph has: described parameters, services, diagnostics and an orderly end."""

import abc
import os
import time
from collections.abc import Callable
from typing import Any, ClassVar, cast

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import InvalidParameterTypeException
from std_srvs.srv import Trigger

from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level, diagnostics
from robostage.messages.topics import Topic
from robostage.nodes import isolation
from robostage.nodes.wire import Wire
from robostage.rig.loader import load_lab

_HEALTH_POLL_S = 0.1
_HEARTBEAT_S = 0.2


class NetworkWantedError(Exception):
    """The rig asks for the network, which DDS can only be told before the process makes its first node."""


class NotNeededError(Exception):
    """This rig has no use for the node. A launch file can't read the rig to leave it out."""


class Node(Wire, abc.ABC):
    name: ClassVar[str]
    status_topic: ClassVar[Topic[msg.DiagnosticArray] | None] = None
    """A latched topic on which the node's health is also its state, for other nodes to act on."""
    carries_images: ClassVar[bool] = False
    schedule: ClassVar[Callable[[], None] | None] = None
    """One of `priority`'s, for a node that should run before or after others."""
    on_network: ClassVar[bool] = False

    def __init__(self) -> None:
        super().__init__(self.name)
        self.ending = False
        self.ending_since_s = 0.0
        self._diagnostics = self.publisher(topics.DIAGNOSTICS)
        self._status = self.publisher(self.status_topic) if self.status_topic else None
        self._reported: Health | None = None
        self._reported_s = self._diagnosed_s = 0.0
        self.every(_HEALTH_POLL_S, self.report)

    @abc.abstractmethod
    def health(self) -> Health: ...

    def wind_down(self) -> bool:
        """Called again and again after Ctrl-C, while the node still runs, until it returns True."""
        return True

    def join_network_if(self, wanted: bool) -> None:
        if wanted and not self.on_network:
            self.ros.destroy_node()
            raise NetworkWantedError

    def end(self) -> None:
        if not self.ending:
            self.ending, self.ending_since_s = True, time.monotonic()

    def ending_for(self, duration_s: float) -> bool:
        return time.monotonic() - self.ending_since_s >= duration_s

    def parameter[ValueT: (str, int, float, bool)](
        self, name: str, default: ValueT, description: str, fixed: bool = True
    ) -> ValueT:
        # A whole number serves where a float is wanted, as in `rate:=2`.
        loose = isinstance(default, float)
        descriptor = ParameterDescriptor(description=description, read_only=fixed, dynamic_typing=loose)
        try:
            value = self.ros.declare_parameter(name, default, descriptor).value
            return cast(ValueT, float(value) if loose else value)
        except (InvalidParameterTypeException, ValueError, TypeError) as error:
            raise RefusedError(f"the parameter {name} must be a {type(default).__name__}") from error

    def serve(self, name: str, action: Callable[[], str]) -> None:
        """Offer a Trigger service. Its answer is what `action` returns, or the refusal that it raises."""

        def respond(_: Any, response: Any) -> Any:
            try:
                response.success, response.message = True, action()
            except RefusedError as error:
                response.success, response.message = False, str(error)
            self.report()
            return response

        self.ros.create_service(Trigger, name, respond)

    def report(self) -> None:
        """Publish the node's health if it has changed, or else now and then."""
        now_s, health, before = time.monotonic(), self.health(), self._reported
        news = before is None or (health.level, health.message) != (before.level, before.message)
        message = diagnostics(time.time_ns(), self.ros.get_name(), health)
        if news or now_s - self._diagnosed_s >= 1 - _HEALTH_POLL_S / 2:
            self._diagnostics.send(message)
            self._diagnosed_s = now_s
        if self._status and (health != before or now_s - self._reported_s >= _HEARTBEAT_S - _HEALTH_POLL_S / 2):
            self._status.send(message)
            self._reported_s = now_s
        if news and health.level == Level.ERROR and not self.ending:
            self.log.error(health.message)
        self._reported = health


class RigNode(Node):
    """A node of one rig's graph. It publishes nothing until it has claimed its place on the domain."""

    def __init__(self) -> None:
        super().__init__()
        self.rig_name = self.parameter("rig", "sim", "The rig: sim, sim86, or the path of a rig file")
        self.lab = load_lab(self.rig_name, os.environ.get("ROBOSTAGE_BOARD"), os.environ.get("ROBOSTAGE_TASK"))
        self.join_network_if(self.lab.rig.network)
        self._claim = isolation.claim("twin" if self.lab.rig.simulated else "real", self.ros.get_name())
