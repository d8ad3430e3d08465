"""A node's health and state, to and from diagnostics."""

from dataclasses import dataclass, field
from enum import IntEnum

from robostage.messages import types as msg

NEEDS_BUTTON = "a program moves a real arm only while the move button is held"
"""A reason for holding, in the safety filter's status, that other nodes act on."""


class Level(IntEnum):
    OK = 0
    WARN = 1
    ERROR = 2
    STALE = 3


@dataclass(frozen=True)
class Health:
    message: str
    level: Level = Level.OK
    values: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, key: str) -> str:
        return self.values.get(key, "")


def diagnostics(stamp_ns: int, node: str, health: Health) -> msg.DiagnosticArray:
    values = [msg.KeyValue(key, value) for key, value in health.values.items()]
    status = msg.DiagnosticStatus(health.level.value, node, health.message, "robostage", values)
    return msg.DiagnosticArray(msg.header(stamp_ns), [status])


def health_by_node(message: msg.DiagnosticArray) -> dict[str, Health]:
    return {
        status.name: Health(
            status.message, Level(min(status.level % 256, Level.STALE)), {v.key: v.value for v in status.values}
        )
        for status in message.status
    }


def health_of(message: msg.DiagnosticArray) -> Health:
    """The one entry of a status topic."""
    return next(iter(health_by_node(message).values()), Health("no status", Level.STALE))
