"""Plays a bag back on its own timeline, and decides under which name each topic may appear."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader

from robostage.geometry.arrays import Floats
from robostage.takes.store import recover
from robostage.takes.take import Take

_APPROACH_RAD_S = 0.3
_PASSIVE_PACKAGES = ("sensor_msgs", "tf2_msgs", "diagnostic_msgs", "visualization_msgs", "rcl_interfaces", "nav_msgs")
_PASSIVE_TYPES = ("std_msgs/msg/String", "stereo_msgs/msg/DisparityImage", "geometry_msgs/msg/WrenchStamped")
_PASSIVE_TOPICS = ("/arm/tool_pose", "/arm/acceleration")
_ACTIVE_TYPES = ("sensor_msgs/msg/Joy", "sensor_msgs/msg/JoyFeedback", "nav_msgs/msg/Path")
_ACTIVE_WORDS = ("command", "cmd", "goal", "target", "teleop", "servo", "script", "ctrl", "desired", "setpoint")


def bag_of(path: Path) -> Path:
    """The bag of a take, recovered if need be. Any other path is taken to be a bag itself."""
    take = Take(path.expanduser())
    if not take.record_path.exists():
        return take.path
    recover(take)
    return take.bag


def may_command(topic: str, type_name: str) -> bool:
    """Whether something might act on this topic. Only what is known to be a measurement is taken for one."""
    if topic in _PASSIVE_TOPICS or topic.startswith("/cameras/"):
        return False
    if type_name in _ACTIVE_TYPES or any(word in topic.lower() for word in _ACTIVE_WORDS):
        return True
    return type_name.partition("/")[0] not in _PASSIVE_PACKAGES and type_name not in _PASSIVE_TYPES


def replayed_name(topic: str, type_name: str, beside_an_arm: bool) -> str:
    """Beside a running arm even measurements move aside, or they would be taken for that arm's own."""
    return f"/replay{topic}" if beside_an_arm or may_command(topic, type_name) else topic


class Playback:
    """Times in seconds are monotonic."""

    def __init__(self, bag: Reader, connections: Sequence[Connection], rate: float, now_s: float) -> None:
        self._messages = bag.messages(connections) if connections else iter(())
        self._next = next(self._messages, None)
        self._first_ns = self._next[1] if self._next else bag.start_time
        self._rate, self._start_s = rate, now_s

    @property
    def finished(self) -> bool:
        return self._next is None

    def time_ns(self, now_s: float) -> int:
        """The bag's time, which waits for a reader that has fallen behind."""
        time_ns = self._first_ns + round((now_s - self._start_s) * self._rate * 1e9)
        return min(time_ns, self._next[1]) if self._next else time_ns

    def due(self, now_s: float, most: int = 500) -> Iterator[tuple[Connection, bytes]]:
        for _ in range(most):
            if self._next is None or self._next[1] > self.time_ns(now_s):
                return
            connection, _, data = self._next
            self._next = next(self._messages, None)
            yield connection, data


def approach(start: Floats, goal: Floats, elapsed_s: float) -> tuple[Floats, bool]:
    """A slow, straight way to where a recording begins: the wish for now, and whether it is the goal."""
    duration_s = max(float(np.abs(goal - start).max()) / _APPROACH_RAD_S, 0.3)
    return start + (goal - start) * min(elapsed_s / duration_s, 1.0), elapsed_s >= duration_s
