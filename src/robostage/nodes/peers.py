"""Other nodes, as seen from a node or a command: their latched status, their services and their parameters."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from rosbags.serde import SerdeError
from std_srvs.srv import Trigger

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level, health_of
from robostage.messages.topics import Topic
from robostage.nodes.wire import Wire


class Status:
    """The latest word on a status topic."""

    def __init__(self, wire: Wire, topic: Topic[msg.DiagnosticArray], on_change: Callable[[], None] = lambda: None):
        self.health = Health("not running", Level.STALE)
        self._heard_s, self._on_change = -math.inf, on_change
        wire.subscribe(topic, self._receive)

    def _receive(self, message: msg.DiagnosticArray) -> None:
        self.health, self._heard_s = health_of(message), time.monotonic()
        self._on_change()

    def __getitem__(self, key: str) -> str:
        return self.health[key]

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._heard_s


class Commanded:
    """The safety filter's newest command. It is decoded only when it is asked for, which is far more seldom."""

    def __init__(self, wire: Wire) -> None:
        self._data, self.heard_s, topic = b"", -math.inf, topics.ARM_COMMAND
        self.subscription = wire.subscribe_bytes(topic.name, topic.type_name, self._receive, topics.NEWEST)

    def _receive(self, data: bytes) -> None:
        self._data, self.heard_s = data, time.monotonic()

    def target(self, order: Sequence[str]) -> Floats | None:
        try:
            return (
                motion.target_of(msg.deserialise(self._data, topics.ARM_COMMAND.type_name), order)
                if self._data
                else None
            )
        except SerdeError:  # which `Wire.subscribe` drops too
            return None


class Request:
    """One call, sent once its service is there. Poll `done`, and then read `answer`."""

    def __init__(self, client: Any, request: Any) -> None:
        self._client, self._request = client, request
        self._future: Any = None
        self.service: str = client.srv_name

    def done(self) -> bool:
        if self._future is None and self._client.service_is_ready():
            self._future = self._client.call_async(self._request)
        return self._future is not None and bool(self._future.done())

    @property
    def sent(self) -> bool:
        return self._future is not None

    @property
    def offered(self) -> bool:
        return bool(self._client.service_is_ready())

    def answer(self) -> str:
        if self._future is None or not self._future.done():
            raise RefusedError(f"{self.service} did not answer")
        response = self._future.result()
        if isinstance(response, Trigger.Response):
            success, message = response.success, response.message
        else:
            success, message = response.result.successful, response.result.reason
        if not success:
            raise RefusedError(message)
        return str(message)


class Services:
    def __init__(self, wire: Wire, triggers: Iterable[str] = ()) -> None:
        """`triggers` are looked for now, so that their first call needn't wait."""
        self._wire = wire
        self._clients: dict[str, Any] = {}
        for name in triggers:
            self._client(Trigger, name)

    def trigger(self, name: str) -> Request:
        return Request(self._client(Trigger, name), Trigger.Request())

    def set_parameters(self, node: str, values: Mapping[str, object]) -> Request:
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        client = self._client(SetParametersAtomically, f"/{node}/set_parameters_atomically")
        return Request(client, SetParametersAtomically.Request(parameters=parameters))

    def _client(self, service_type: Any, name: str) -> Any:
        if name not in self._clients:
            self._clients[name] = self._wire.ros.create_client(service_type, name)
        return self._clients[name]
