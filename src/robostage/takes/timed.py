"""A take's messages by when they were measured, in seconds after the take's start."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rosbags.rosbag2 import Reader

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.bag_reader import open_bag, read_messages
from robostage.takes.take import Record, Take

_LATEST_ARRIVAL_S = 1.0


def without_steps(record: Record, stamps_s: Floats, arrivals_s: Floats) -> Floats:
    """Header stamps, with the steps of the system clock taken out."""
    if not record.clock_steps:
        return stamps_s
    steps_s, at_s = np.cumsum([0.0, *(s.step_s for s in record.clock_steps)]), [s.at_s for s in record.clock_steps]
    # A step is noticed up to 0.1 s late, so near one the arrival says which side a stamp is from.
    before, after = (stamps_s - steps_s[np.searchsorted(at_s, arrivals_s + margin_s)] for margin_s in (-0.2, 0.2))
    return np.asarray(np.where(abs(before - arrivals_s) <= abs(after - arrivals_s), before, after))


def read_timed(
    bag: Reader, record: Record, names: Sequence[str], from_s: float | None = None, to_s: float = math.inf
) -> Iterator[tuple[str, float, Any]]:
    """Topic, stamp and message, in the order of arrival."""
    from_ns = None if from_s is None else record.start_ns + round(from_s * 1e9)
    for connection, time_ns, data in read_messages(bag, [c for c in bag.connections if c.topic in names], from_ns):
        if (arrived_s := (time_ns - record.start_ns) / 1e9) > to_s + _LATEST_ARRIVAL_S:
            return
        message = msg.deserialise(data, connection.msgtype)
        stamp_s = arrived_s
        if hasattr(message, "header"):
            raw_s = (msg.to_ns(message.header.stamp) - record.start_ns) / 1e9
            stamp_s = float(without_steps(record, np.array(raw_s), np.array(arrived_s)))
        if (from_s is None or from_s <= stamp_s) and stamp_s <= to_s:
            yield connection.topic, stamp_s, message


class Series:
    """Joint vectors over time."""

    def __init__(self, rows: list[tuple[float, Floats | None]], width: int) -> None:
        rows = sorted((row for row in rows if row[1] is not None), key=lambda row: row[0])
        self.times_s = np.array([time_s for time_s, _ in rows])
        self.values = np.array([values for _, values in rows]).reshape(-1, width)

    def at(self, times_s: ArrayLike) -> Floats:
        """Interpolated, and NaN before the first and after the last."""
        if not len(self.times_s):
            raise RefusedError("the take has no such messages")
        return np.stack([np.interp(times_s, self.times_s, column, np.nan, np.nan) for column in self.values.T], axis=-1)  # type: ignore[arg-type]


def read_arm(take: Take) -> tuple[Series, Series]:
    """The measured joints and the executed commands, in the order of the take's `joint_names`."""
    record, joints, commands = take.record(), [], []
    with open_bag(take.bag) as bag:
        for topic, time_s, message in read_timed(bag, record, [topics.JOINT_STATES.name, topics.ARM_COMMAND.name]):
            if topic == topics.JOINT_STATES.name:
                joints.append((time_s, motion.in_order(message.name, message.position, record.joint_names)))
            else:
                commands.append((time_s, motion.target_of(message, record.joint_names)))
    return Series(joints, len(record.joint_names)), Series(commands, len(record.joint_names))
