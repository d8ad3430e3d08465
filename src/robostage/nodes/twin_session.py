"""The capture graph on the twin, in a private ROS domain, as the demo, benchmarks and tests run it."""

import contextlib
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.messages import topics
from robostage.nodes import isolation
from robostage.nodes.client import Client
from robostage.nodes.peers import Status
from robostage.takes.take import Take

_READY_S = 180.0  # a first run compiles the control loop
_DEMONSTRATION_S = 120.0
_LOG_TAIL_LINES = 15
_CONSOLE_LINK = re.compile(r"The console is at (\S+)\n")


class Graph:
    """`robostage launch` in a child process, and a client of it. Waiting on a graph that has died raises."""

    def __init__(self, launch: str, arguments: Mapping[str, object], domain: int, **environment: str) -> None:
        self._log = tempfile.NamedTemporaryFile(mode="ab", prefix="robostage-", suffix=".log")  # noqa: SIM115
        command = [sys.executable, "-m", "robostage", "launch", launch]
        command += [f"{name}:={value}" for name, value in arguments.items()]
        self.process = children.spawn(command, os.environ | environment | {"ROS_DOMAIN_ID": str(domain)}, self._log)
        self.may_end = False
        self.client = Client(domain, meanwhile=self._check_alive)

    @property
    def log(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def failure(self, what: str) -> RefusedError:
        return RefusedError("\n".join([f"{what}. Its last words:", *self.log.splitlines()[-_LOG_TAIL_LINES:]]))

    def _check_alive(self) -> None:
        if not self.may_end and self.process.poll() is not None:
            raise self.failure("the graph has stopped")

    def wait_until_ready(self) -> None:
        if not self.client.wait(lambda: self.client.take["ready"] == "true", _READY_S):
            raise self.failure("the graph never became ready")

    def console_link(self) -> str:
        if not self.client.wait(lambda: _CONSOLE_LINK.search(self.log), _READY_S):
            raise self.failure("the console never started")
        return str(_CONSOLE_LINK.findall(self.log)[-1])

    def close(self) -> None:
        with self._log, self.client:
            children.stop([self.process], grace_s=15.0)


@contextlib.contextmanager
def private_graph(launch: str, arguments: Mapping[str, object], **environment: str) -> Iterator[Graph]:
    domain, held = isolation.private_domain()
    with held, contextlib.closing(Graph(launch, arguments, domain, **environment)) as graph:
        yield graph


class Demonstrator:
    """Records takes of the scripted hand, on a graph launched with `repeat:=false`."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._client = graph, graph.client
        self._hand = Status(graph.client, topics.CONTROLLER_STATUS)
        self._dslrs = Status(graph.client, topics.DSLR_STATUS)
        self._safety = Status(graph.client, topics.SAFETY_STATUS)
        self._scene_is_used = False

    @property
    def is_taken_over(self) -> bool:
        return self._hand["taken_over"] == "true"

    def record(self, task: str) -> Take:
        """A take that someone cuts short is marked as discarded."""
        client, hand = self._client, self._hand
        if self._scene_is_used:
            client.call("/twin/reset")
        self._scene_is_used = True
        client.set_parameters("director", task=task, operator="scripted hand")
        take = Take(Path(client.call("/take/start")))
        try:
            self._demonstrate(take)
        except (RefusedError, KeyboardInterrupt):
            take.relabel(discarded=True)
            client.call("/controller/rest")
            if client.take["id"] == take.path.name and client.take["state"] == "recording":
                client.call("/take/stop")
            raise
        client.set_parameters("director", label="success" if hand["succeeded"] == "true" else "failure")
        client.call("/take/stop")
        return take

    def _demonstrate(self, take: Take) -> None:
        client, done_before = self._client, self._hand["demonstrations"]

        def interruption() -> str:
            is_over = client.take["state"] in ("stopping", "idle") and client.take["path"] == str(take.path)
            if self.is_taken_over:
                return "someone took over"
            return "the arm was stopped" if self._safety["state"] == "stopped" else "it was ended" * is_over

        if not interruption():
            client.call("/controller/demonstrate")
        if not client.wait(lambda: self._hand["demonstrations"] != done_before or interruption(), _DEMONSTRATION_S):
            raise self._graph.failure("the scripted hand never finished")
        if why := interruption():
            raise RefusedError(f"{take.path.name} is marked as discarded, since {why}")

    def wait_for_movies(self, take: Take) -> None:
        wait_for_movies(self._client, self._dslrs, take.path.name)


def wait_for_movies(client: Client, dslrs: Status, take_id: str) -> None:
    """For one of the latest takes. Without DSLRs it returns at once."""
    asked_s = time.monotonic()
    if not client.wait(lambda: time.monotonic() - dslrs.age_s > asked_s + 0.25, 15):  # for a word from after the take
        raise RefusedError(f"can't tell whether the movies of {take_id} have arrived: the DSLRs' node is silent")
    client.wait(lambda: take_id not in dslrs["open"] + dslrs["pending"] or dslrs.age_s > 10, float("inf"))
    if take_id in dslrs["open"] + dslrs["pending"] + dslrs["failed"]:
        raise RefusedError(f"the movies of {take_id} have not arrived: the DSLRs say {dslrs.health.message!r}")
