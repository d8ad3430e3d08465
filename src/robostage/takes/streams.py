"""Which topics a take holds, and a watchdog on those that must keep coming."""

from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from robostage.messages import topics
from robostage.messages.topics import CameraTopics, Topic
from robostage.rig.cameras import Camera
from robostage.rig.schema import Rig

SILENT_S = 0.5
_DSLRS_SILENT_S = 2.0  # their node gives way to all others, and they film on without it
_OWN_STALL_S = 0.3
_ARRIVALS = 8
_RATES_S, _SLOW = 2.0, 0.9

LATCHED_TOPICS: list[Topic[Any]] = [topics.TF_STATIC, topics.ROBOT_DESCRIPTION]
"""Required in each take, but sent only once."""
OCCASIONAL_TOPICS: list[Topic[Any]] = [
    *topics.WISHES.values(),
    topics.CONTROLLER_POSE,
    topics.CONTROLLER_BUTTONS,
    topics.SYNC_EVENTS,
    topics.LIGHT_COMMANDS,
    topics.LIGHT_SENSOR,
    topics.DIAGNOSTICS,
    topics.TAKE_STATUS,
    topics.SAFETY_STATUS,
    topics.SAFETY_EVENTS,
    topics.MOVE_BUTTON,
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
        steady += [topics.CONTROLLER_POSE, topics.CONTROLLER_BUTTONS, topics.TELEOP_STATUS]
    # These nodes' own output is occasional, or goes elsewhere, so their heartbeats stand in for it.
    steady += [topics.FLASH_DETECTOR_STATUS] if rig.light and rig.live_cameras else []
    result = [(topic, SILENT_S) for topic in steady]
    result += [(topics.DSLR_STATUS, _DSLRS_SILENT_S)] if rig.dslrs else []
    for camera in rig.live_cameras:
        result += [(topic, max(SILENT_S, 3 / camera.rate_hz)) for topic in camera_topics(camera)]
    return result


def camera_topics(camera: Camera) -> list[Topic[Any]]:
    names = CameraTopics(camera.name)
    streams: list[Topic[Any]] = [names.jpeg, names.colour_info]
    streams += [names.depth, names.depth_info] if camera.has_depth else []
    return streams + [topic for pair in names.infrared for topic in pair if camera.infrared]


class Watchdog:
    """Times are monotonic."""

    def __init__(self, patience_s: Iterable[tuple[str, float]]) -> None:
        self._patience_s = dict(patience_s)
        self._heard_s: dict[str, float] = {}
        self._arrivals_s: dict[str, deque[float]] = {}
        self._checked_s = float("inf")
        self.stalled_s = 0.0
        """How long the last check came after the one before, if that was too long."""
        self.silent = list(self._patience_s)
        self.went_silent: list[str] = []
        """The silent topics that were once heard, unlike those that are only late to start."""

    def also_watch(self, topics: Iterable[str]) -> None:
        """Topics of unknown rate. Each is watched once it has shown one, and one that speaks only once never is."""
        self._arrivals_s = {topic: deque(maxlen=_ARRIVALS) for topic in topics if topic not in self._patience_s}

    def heard(self, topic: str, now_s: float) -> None:
        if (arrivals_s := self._arrivals_s.get(topic)) is not None:
            arrivals_s.append(now_s)
            if len(arrivals_s) == _ARRIVALS:
                self._patience_s[topic] = max(SILENT_S, 3 * (now_s - arrivals_s[0]) / (_ARRIVALS - 1))
        self._heard_s[topic] = now_s

    def check(self, now_s: float) -> list[str]:
        """Bring `silent` up to date, and return the topics that have just joined it."""
        # After a stall of our own, what was sent meanwhile is still waiting to be read.
        since_s, self._checked_s = now_s - self._checked_s, now_s
        stalled, self.stalled_s = since_s > _OWN_STALL_S, since_s if since_s > SILENT_S else 0.0
        was_silent = self.silent
        self.silent = [
            topic
            for topic, patience_s in self._patience_s.items()
            if now_s - self._heard_s.get(topic, -float("inf")) > patience_s and (topic in was_silent or not stalled)
        ]
        self.went_silent = [topic for topic in self.silent if topic in self._heard_s]
        return [topic for topic in self.silent if topic not in was_silent]


class Rates:
    """Of the arm's two streams and each camera's colour, in whole hertz. Times are monotonic."""

    def __init__(self, rig: Rig, now_s: float) -> None:
        self._cameras = colour = {CameraTopics(camera.name).jpeg.name: camera for camera in rig.live_cameras}
        self.hz = dict.fromkeys([topics.JOINT_STATES.name, topics.ARM_COMMAND.name, *colour], 0)
        self.counts: Counter[str] = Counter()
        self._since_s = now_s

    @property
    def slow_cameras(self) -> list[str]:
        return [each.name for topic, each in self._cameras.items() if self.hz[topic] < _SLOW * each.rate_hz - 0.5]

    def update(self, now_s: float) -> None:
        if (span_s := now_s - self._since_s) >= _RATES_S:
            self.hz, self._since_s = {topic: round(self.counts[topic] / span_s) for topic in self.hz}, now_s
            self.counts.clear()
