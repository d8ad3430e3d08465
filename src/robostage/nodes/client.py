"""A blocking handle on a running graph, for commands, benchmarks and tests."""

import os
import time
from collections.abc import Callable
from typing import Any, Self

import rclpy
from rclpy.experimental import EventsExecutor

from robostage.errors import RefusedError
from robostage.messages import topics
from robostage.nodes import isolation
from robostage.nodes.peers import Request, Services, Status
from robostage.nodes.wire import Wire

_DISCOVERY_S = 10.0
_ANSWER_S = 120.0


class Client(Wire):
    def __init__(self, domain: int | None = None, network: bool = False, meanwhile: Callable[[], None] | None = None):
        """`meanwhile` is called during every wait, and may raise to end it."""
        if network:
            isolation.use_network(os.environ)
        else:
            isolation.stay_on_loopback(os.environ)
        self.domain = isolation.current_domain() if domain is None else domain
        self._context = rclpy.Context()
        self._context.init(["--ros-args", "--disable-external-lib-logs"], domain_id=self.domain)
        super().__init__(
            f"robostage_{os.getpid()}", context=self._context, start_parameter_services=False, enable_rosout=False
        )
        self._executor = EventsExecutor(context=self._context)
        self._executor.add_node(self.ros)
        self._services, self._meanwhile = Services(self), meanwhile
        self._statuses: dict[str, Status] = {}
        self.take = self.status(topics.TAKE_STATUS)

    def status(self, topic: topics.Topic[Any]) -> Status:
        """One subscription, however often it is asked for."""
        self._statuses[topic.name] = self._statuses.get(topic.name) or Status(self, topic)
        return self._statuses[topic.name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()
        self.ros.destroy_node()
        self._context.shutdown()

    def wait(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Deliver messages until the condition holds, which gives True, or time runs out."""
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline_s:
                return False
            self._executor.spin_once(timeout_sec=0.01)
            if self._meanwhile:
                self._meanwhile()
        return True

    def call(self, service: str) -> str:
        """The answer of a Trigger service. A refusal is raised."""
        return self._finish(self._services.trigger(service))

    def set_parameters(self, node: str, **values: object) -> None:
        self._finish(self._services.set_parameters(node, values))

    def _finish(self, request: Request) -> str:
        if not self.wait(lambda: request.done() or request.sent, _DISCOVERY_S):
            raise RefusedError(
                f"nothing offers {request.service} on ROS domain {self.domain}. "
                "Start `robostage launch capture`, with the same ROS_DOMAIN_ID"
            )
        self.wait(lambda: request.done() or not request.offered, _ANSWER_S)
        return request.answer()
