"""Prints each change in the health of the graph's nodes."""

import time

from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level, health_by_node
from robostage.nodes.base import Node
from robostage.rig.loader import load_lab

_SILENT_S = 2.5


class MonitorNode(Node):
    """It only listens, so it claims no place on the domain."""

    name = "monitor"

    def __init__(self) -> None:
        super().__init__()
        rig = self.parameter("rig", "sim", "The rig, which says whether its graph is on the network")
        self.join_network_if(load_lab(rig).rig.network)
        self._seen: dict[str, tuple[Health, float]] = {}
        self.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)
        self.every(0.25, self._find_silent)

    def _on_diagnostics(self, message: msg.DiagnosticArray) -> None:
        for node, health in health_by_node(message).items():
            if node != self.ros.get_name():
                self._show(node, health)

    def _find_silent(self) -> None:
        for node, (_, heard_s) in self._seen.items():
            if time.monotonic() - heard_s > _SILENT_S:
                self._show(node, Health("silent", Level.STALE))

    def _show(self, node: str, health: Health) -> None:
        before = self._seen[node][0] if node in self._seen else None
        if before is None or (before.level, before.message) != (health.level, health.message):
            line = f"{time.strftime('%H:%M:%S')}  {health.level.name:5}  {node:16}  {health.message}"
            print("".join(filter(str.isprintable, line)), flush=True)
        self._seen[node] = health, time.monotonic()

    def health(self) -> Health:
        return Health("watching", values={"nodes": str(len(self._seen))})


NODE = MonitorNode
