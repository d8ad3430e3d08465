"""Which topics a take holds, and a watchdog on those that must keep coming."""

from collections.abc import Iterable
from typing import Any

from robostage.messages import topics
from robostage.messages.topics import CameraTopics, Topic
from robostage.rig.schema import Rig

SILENT_S = 0.5
_OWN_STALL_S = 0.3

LATCHED_TOPICS: list[Topic[Any]] = [topics.TF_STATIC, topics.ROBOT_DESCRIPTION]
"""Required in each take, but sent only once."""
OCCASIONAL_TOPICS: list[Topic[Any]] = [
    *topics.WISHES.values(),
    topics.CONTROLLER_POSE,
    topics.CONTROLLER_BUTTONS,
    topics.SYNC_EVENTS,
    topics.LIGHT_COMMANDS,
    topics.DIAGNOSTICS,
    topics.TAKE_STATUS,
    topics.SAFETY_STATUS,
    topics.ARM_STATUS,
]
"""Recorded whenever they are published."""


def steady_topics(rig: Rig, with_controller: bool) -> list[tuple[Topic[Any], float]]:
    """The streams that a take needs from start to end, each with the silence that counts as a fault."""
    steady: list[Topic[Any]] = [
        topics.JOINT_STATES,
        topics.JOINT_ACCELERATIONS,
        topics.TOOL_POSE,
        topics.ARM_COMMAND,
        topics.TF,
    ]
    if with_controller:
        steady += [topics.CONTROLLER_POSE, topics.CONTROLLER_BUTTONS]
    result = [(topic, SILENT_S) for topic in steady]
    for camera in rig.live_cameras:
        names = CameraTopics(camera.name)
        streams: list[Topic[Any]] = [names.jpeg, names.colour_info, names.depth, names.depth_info]
        result += [(topic, max(SILENT_S, 3 / camera.rate_hz)) for topic in streams]
    return result


class Watchdog:
    """Times are monotonic."""

    def __init__(self, patience_s: Iterable[tuple[str, float]]) -> None:
        self._patience_s = dict(patience_s)
        self._heard_s: dict[str, float] = {}
        self._checked_s = -float("inf")
        self.silent = list(self._patience_s)
        self.went_silent: list[str] = []
        """The silent topics that were once heard, unlike those that are only late to start."""

    def heard(self, topic: str, now_s: float) -> None:
        self._heard_s[topic] = now_s

    def check(self, now_s: float) -> list[str]:
        """Bring `silent` up to date, and return the topics that have just joined it."""
        # After a stall of our own, what was sent meanwhile is still waiting to be read.
        stalled, self._checked_s = now_s - self._checked_s > _OWN_STALL_S, now_s
        was_silent = self.silent
        self.silent = [
            topic
            for topic, patience_s in self._patience_s.items()
            if now_s - self._heard_s.get(topic, -float("inf")) > patience_s and (topic in was_silent or not stalled)
        ]
        self.went_silent = [topic for topic in self.silent if topic in self._heard_s]
        return [topic for topic in self.silent if topic not in was_silent]
