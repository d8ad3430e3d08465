"""Services that wait for other nodes, while their own node carries on.

rclpy's events executor can't run a coroutine as a service. So each response is held back, and a timer steps the
coroutine that fills it in.
"""

import time
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from typing import Any

from std_srvs.srv import Trigger

from robostage.errors import RefusedError
from robostage.nodes.base import Node
from robostage.nodes.peers import Request, Services

_DISCOVERY_S = 5.0
_ANSWER_S = 60.0


@types.coroutine
def _next_tick() -> Generator[None, None, None]:
    yield


class Awaiter:
    def __init__(self, node: Node, triggers: list[str]) -> None:
        """`triggers` are the services that it will call."""
        self._node, self.services = node, Services(node, triggers)
        self._calls: deque[tuple[str, Coroutine[None, None, str], Callable[[bool, str], None]]] = deque()
        self._timer = node.every(0.005, self._step)

    @property
    def doing(self) -> str:
        """The service that is being answered. They take turns."""
        return self._calls[0][0] if self._calls else ""

    def serve(self, name: str, action: Callable[[], Coroutine[None, None, str]]) -> None:
        service = self._node.ros.create_service(Trigger, name, lambda _, response: response)
        send = service.send_response

        def hold_back(_: Any, header: Any) -> None:
            self.start(
                name, action(), lambda success, text: send(Trigger.Response(success=success, message=text), header)
            )

        service.send_response = hold_back

    def start(self, name: str, job: Coroutine[None, None, str], on_end: Callable[[bool, str], None]) -> None:
        """`on_end` is given whether it succeeded, and its answer or its refusal."""
        self._calls.append((name, job, on_end))
        self._timer.reset()

    async def call(self, request: Request) -> str:
        if not await self.until(lambda: request.done() or request.sent, _DISCOVERY_S):
            raise RefusedError(f"nothing offers {request.service}")
        await self.until(lambda: request.done() or not request.offered, _ANSWER_S)
        return request.answer()

    async def until(self, condition: Callable[[], bool], timeout_s: float) -> bool:
        """Whether the condition came to hold. A shutdown ends the wait early."""
        deadline_s = time.monotonic() + timeout_s
        while not (holds := condition()) and time.monotonic() < deadline_s and not self._node.ending:
            await _next_tick()
        return holds

    def _step(self) -> None:
        if not self._calls:
            self._timer.cancel()
            return
        try:
            self._calls[0][1].send(None)
            return
        except StopIteration as finished:
            outcome = True, finished.value
        except (RefusedError, OSError) as error:
            outcome = False, str(error)
        _, _, respond = self._calls.popleft()
        self._node.report()
        respond(*outcome)
