"""Opens any rosbag2, in MCAP or SQLite."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from rosbags.interfaces import Connection, ConnectionExtRosbag2, Qos
from rosbags.rosbag2 import Reader, ReaderError

from robostage.errors import RefusedError
from robostage.messages.topics import Topic
from robostage.messages.types import deserialise


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[Reader]:
    """`path` is a bag's folder, or one .mcap or .db3 file."""
    if not (path.suffix in (".mcap", ".db3") and path.is_file()) and not (path / "metadata.yaml").is_file():
        raise RefusedError(f"{path} is not a take, a rosbag2 folder with a metadata.yaml, or an .mcap or .db3 file")
    try:
        with Reader(path) as reader:
            _trust_metadata_on_qos(reader)
            yield reader
    except ReaderError as error:
        advice = " If its recorder was killed, `mcap recover` and `ros2 bag reindex` mend it" * ("magic" in str(error))
        raise RefusedError(f"{path} can't be read as a rosbag2: {error}{advice}") from error


def _trust_metadata_on_qos(reader: Reader) -> None:
    """rosbags silently skips a topic whose QoS differs between metadata.yaml and the file, as it can in older bags."""
    declared = {connection.topic: offered_qos(connection) for connection in reader.connections}
    for storage in getattr(reader.storage, "storages", []):
        for connection in storage.connections:
            offered_qos(connection)[:] = declared.get(connection.topic, [])


def offered_qos(connection: Connection) -> list[Qos]:
    assert isinstance(connection.ext, ConnectionExtRosbag2)
    return connection.ext.offered_qos_profiles


def read_messages(
    reader: Reader, connections: Sequence[Connection], from_ns: int | None = None
) -> Iterator[tuple[Connection, int, bytes]]:
    try:
        yield from reader.messages(connections, start=from_ns) if connections else ()
    except Exception as error:  # each storage and each codec has errors of its own
        raise RefusedError(f"{reader.path} is damaged: {error}") from error


def read_topic[MessageT](
    reader: Reader, topic: Topic[MessageT], from_ns: int | None = None
) -> Iterator[tuple[int, MessageT]]:
    """Each message of one topic, with the time at which it was recorded."""
    connections = [connection for connection in reader.connections if connection.topic == topic.name]
    for _, time_ns, data in read_messages(reader, connections, from_ns):
        yield time_ns, deserialise(data, topic.type_name)
