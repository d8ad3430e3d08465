"""derived/index.npz: a bag's numbers as tables, and where each of its images is.

It is built a chunk at a time, so it can keep up with a take that is being recorded.
"""

import array
import struct
import xml.etree.ElementTree as ET
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from rosbags.serde import SerdeError

from robostage import files
from robostage.dataset.looks import WIDEST_PX, Look, Looker
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import images, topics
from robostage.messages import types as msg
from robostage.messages.bag_chunks import Chunks, Entry
from robostage.messages.bag_index import MCAP_NAME
from robostage.messages.health import health_of
from robostage.rig.urdf import Robot
from robostage.takes.take import Record, Take
from robostage.takes.timed import without_steps

SOURCES = "", *topics.WISHES
_VERSION = 1
_STAMP = struct.Struct("<iI")
_LOOK_PERIOD_NS, _OTHER_SIZE = 250_000_000, 0.2
_MOST_TEXTS = 2000


class Index:
    """Each table's first column is the time, in seconds after the take's start, and its rows are in that order.

    | Table | Further columns |
    |---|---|
    | joints | positions, velocities and torques, each NaN where not given |
    | acceleration, command, wish | a value for each joint |
    | tool | position, and quaternion as x, y, z, w |
    | hand, clutch, light, noticed | whether tracked, pressed, or on |
    | safety, events | the number of a text |
    | source | whose wish the filter followed, as its place in `SOURCES` |
    | colour/NAME, depth/NAME | chunk and offset in the bag, and for colour a digest |
    | size/NAME | the width and height of its first image |
    | looks/NAME | a `Look`, which is NaN for a corrupt image |
    """

    def __init__(self, tables: Mapping[str, Any]) -> None:
        self.tables = tables
        self.texts: list[str] = tables["texts"].tolist()

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self.tables.get(name, np.zeros((0, 5))))

    @cached_property
    def robot(self) -> Robot | None:
        xml = self.tables["robot"].tobytes()
        return Robot(ET.fromstring(xml), "the take's robot") if xml else None


class Indexer:
    def __init__(self, take: Take, record: Record) -> None:
        self._take, self._chunks, self._start_ns, self._names = (
            take,
            Chunks(take.bag),
            record.start_ns,
            record.joint_names,
        )
        self._rows: dict[str, array.array[float]] = defaultdict(lambda: array.array("d"))
        self._widths: dict[str, int] = {}
        self._orders: dict[tuple[str, ...], list[int]] = {}
        self._texts, self._robot = {"": 0}, b""
        self._looked: dict[str, tuple[Looker, int, int]] = {}
        self._readers: dict[str, Callable[[Entry], None]] = {}
        for topic, read in [
            (topics.JOINT_STATES, self._joints),
            (topics.JOINT_ACCELERATIONS, partial(self._point, "acceleration", "accelerations")),
            (topics.ARM_COMMAND, partial(self._point, "command", "positions")),
            *((wish, partial(self._point, "wish", "positions")) for wish in topics.WISHES.values()),
            (topics.TOOL_POSE, self._tool),
            (topics.CONTROLLER_POSE, lambda e, m: self._add("hand", e, [any(_quaternion(m))])),
            (topics.CONTROLLER_BUTTONS, lambda e, m: self._add("clutch", e, [bool(m.buttons[:1].any())])),
            (topics.LIGHT_COMMANDS, lambda e, m: self._add("light", e, [m.source == "on"])),
            (topics.SYNC_EVENTS, lambda e, m: self._add("noticed", e, [m.source == "on"])),
            (topics.SAFETY_STATUS, self._safety),
            (topics.SAFETY_EVENTS, self._event),
            (topics.ROBOT_DESCRIPTION, lambda _, m: setattr(self, "_robot", m.data.encode())),
        ]:
            self._readers[topic.name] = partial(_decoded, topic.type_name, read)  # type: ignore[arg-type]
        for name in record.live_cameras:
            own = topics.CameraTopics(name)
            self._readers[own.jpeg.name] = partial(self._colour, name)
            self._readers[own.depth.name] = partial(self._depth, name)

    def advance(self) -> bool:
        """Read one more chunk, if there is one."""
        entries = self._chunks.next_chunk()
        for entry in entries or ():
            if read := self._readers.get(entry.topic):
                read(entry)
        return entries is not None

    def finish(self) -> Index:
        """For a take that is closed. The index is saved in it."""
        while self.advance():
            pass
        if not self._chunks.ended:
            raise RefusedError(f"{self._take.bag / MCAP_NAME} is cut short")
        self._readers.clear()  # they refer back to this, whose chunks would then wait for the garbage collector
        record, tables = self._take.record(), dict[str, Any]()
        for name, values in self._rows.items():
            rows = np.frombuffer(values).reshape(-1, self._widths[name])
            rows = np.column_stack([without_steps(record, rows[:, 0], rows[:, 1]), rows[:, 2:]])
            tables[name] = rows[np.argsort(rows[:, 0], kind="stable")]
        tables |= {"texts": np.array(list(self._texts)), "robot": np.frombuffer(self._robot, np.uint8)}
        save_tables(_path(self._take), _inputs(self._take), tables)
        return Index(tables)

    def _add(self, table: str, entry: Entry, values: Iterable[float]) -> None:
        seconds, nanoseconds = _STAMP.unpack_from(entry.data, 4)
        stamp_ns = seconds * msg.NS_PER_S + nanoseconds or entry.time_ns
        row = [(stamp_ns - self._start_ns) / 1e9, (entry.time_ns - self._start_ns) / 1e9, *values]
        self._rows[table].extend(row)
        self._widths[table] = len(row)

    def _ordered(self, names: list[str], values: Floats) -> list[float]:
        if (order := self._orders.get(key := tuple(names))) is None:
            order = self._orders[key] = [names.index(name) if name in names else -1 for name in self._names]
        padded = [*values.tolist(), np.nan] if len(values) == len(names) else [np.nan] * (len(names) + 1)
        return [padded[index] for index in order]

    def _joints(self, entry: Entry, state: msg.JointState) -> None:
        parts = state.position, state.velocity, state.effort
        self._add("joints", entry, [value for part in parts for value in self._ordered(state.name, part)])

    def _point(self, table: str, part: str, entry: Entry, path: msg.JointTrajectory) -> None:
        if path.points:
            self._add(table, entry, self._ordered(path.joint_names, getattr(path.points[0], part)))

    def _tool(self, entry: Entry, pose: msg.PoseStamped) -> None:
        self._add("tool", entry, [pose.pose.position.x, pose.pose.position.y, pose.pose.position.z, *_quaternion(pose)])

    def _number(self, text: str) -> int:
        kept = text[:300] if len(self._texts) < _MOST_TEXTS else text.partition(":")[0]
        return self._texts.setdefault(kept, len(self._texts))

    def _safety(self, entry: Entry, message: msg.DiagnosticArray) -> None:
        status = health_of(message)
        stopped = (
            status["state"] == "stopped" and status.message.removeprefix("stopped").lstrip(",: ").partition(". Run")[0]
        )
        states = {"stop": stopped, "hold": status["holding_because"], "boundary": status["boundary"]}
        self._add("source", entry, [SOURCES.index(status["source"]) if status["source"] in SOURCES else 0])
        self._add("safety", entry, [self._number(next((f"{kind}: {why}" for kind, why in states.items() if why), ""))])

    def _event(self, entry: Entry, message: msg.DiagnosticArray) -> None:
        event = health_of(message)
        self._add("events", entry, [self._number(f"{event['kind']}: {event.message}")])

    def _depth(self, name: str, entry: Entry) -> None:
        self._add(f"depth/{name}", entry, [entry.chunk, entry.offset])

    def _colour(self, name: str, entry: Entry) -> None:
        self._add(f"colour/{name}", entry, [entry.chunk, entry.offset, xxhash.xxh32_intdigest(entry.data[12:])])
        looker, looked_ns, size = self._looked.get(name) or (Looker(), -_LOOK_PERIOD_NS, 1)
        # A picture that has gone black, white or soft is smaller, so a short fault needn't fall between two looks.
        if entry.time_ns - looked_ns >= _LOOK_PERIOD_NS or abs(len(entry.data) / size - 1) > _OTHER_SIZE:
            self._looked[name] = looker, entry.time_ns, len(entry.data)
            image = msg.deserialise(entry.data, topics.CameraTopics(name).jpeg.type_name)
            if f"size/{name}" not in self._rows and (size_px := images.jpeg_size_px(image.data.tobytes())):
                self._add(f"size/{name}", entry, size_px)
            grey = images.grey_of(image, 2 if len(entry.data) > WIDEST_PX**2 else 1)
            self._add(f"looks/{name}", entry, [np.nan] * len(Look._fields) if grey is None else looker.look(grey))


def _quaternion(pose: msg.PoseStamped) -> list[float]:
    turn = pose.pose.orientation
    return [turn.x, turn.y, turn.z, turn.w]


def _decoded(type_name: str, read: Callable[[Entry, Any], None], entry: Entry) -> None:
    try:
        message = msg.deserialise(entry.data, type_name)
    except SerdeError:
        return  # someone else's malformed message, which no node acted on either
    read(entry, message)


def _path(take: Take) -> Path:
    return take.path / "derived" / "index.npz"


def _inputs(take: Take) -> str:
    return f"{_VERSION} {(take.bag / MCAP_NAME).stat().st_size}"


def save_tables(path: Path, inputs: str, tables: Mapping[str, Any]) -> None:
    path.parent.mkdir(exist_ok=True)
    with files.partial_path(path).open("wb") as file:
        np.savez(file, inputs=inputs, **tables)
    files.partial_path(path).replace(path)


def load_tables(path: Path, inputs: str) -> dict[str, Any] | None:
    """None unless it is whole, and made from these inputs."""
    try:
        with np.load(path) as stored:
            return dict(stored) if inputs == str(stored["inputs"]) else None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None


def index_of(take: Take) -> Index:
    tables = load_tables(_path(take), _inputs(take))
    return Index(tables) if tables else Indexer(take, take.record()).finish()
