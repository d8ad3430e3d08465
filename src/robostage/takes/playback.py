"""Plays a bag back on its own timeline, and decides under which name each topic may appear."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader

from robostage.messages.bag_reader import read_messages
from robostage.takes.store import recover
from robostage.takes.take import Take

_MOST_AT_ONCE = 500
_PASSIVE_PACKAGES = ("sensor_msgs", "tf2_msgs", "diagnostic_msgs", "visualization_msgs", "rcl_interfaces", "nav_msgs")
_PASSIVE_TYPES = ("std_msgs/msg/String", "stereo_msgs/msg/DisparityImage", "geometry_msgs/msg/WrenchStamped")
_PASSIVE_TOPICS = ("/arm/tool_pose", "/arm/acceleration", "/robot_description")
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
    def __init__(self, bag: Reader, connections: Sequence[Connection], rate: float) -> None:
        self._messages = read_messages(bag, connections)
        self._next = next(self._messages, None)
        self._due_ns, self._rate = self._next[1] if self._next else bag.start_time, rate

    @property
    def finished(self) -> bool:
        return self._next is None

    @property
    def time_ns(self) -> int:
        """The bag's time, which waits for a reader that has fallen behind."""
        return min(self._due_ns, self._next[1]) if self._next else self._due_ns

    def advance(self, elapsed_s: float, may_go_on: Callable[[], bool]) -> Iterator[tuple[Connection, bytes]]:
        """The messages that have come due. Time stands still from when `may_go_on` says no."""
        self._due_ns += round(elapsed_s * self._rate * 1e9)
        for _ in range(_MOST_AT_ONCE):
            if self._next is None or self._next[1] > self._due_ns:
                return
            if not may_go_on():
                self._due_ns = self._next[1]
                return
            connection, _, data = self._next
            self._next = next(self._messages, None)
            yield connection, data
