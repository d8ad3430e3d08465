"""Writing and repairing bags, beside what the `rosbags` and `mcap` libraries do unaided."""

import contextlib
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader
from mcap.writer import Writer as McapWriter
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from robostage import files
from robostage.bench.row import Row, best_time_s
from robostage.messages.bag_index import MCAP_NAME
from robostage.messages.bag_reader import open_bag
from robostage.messages.bag_repair import repair_bag
from robostage.messages.bag_writer import BagWriter
from robostage.messages.types import typestore

_REPEATS = 10
_FLUSH_NS = 100_000_000


def measure(source: Path, scratch: Path) -> Iterator[Row]:
    with open_bag(source) as bag:
        types = {connection.topic: connection.msgtype for connection in bag.connections}
        once = [(connection.topic, time_ns, bytes(data)) for connection, time_ns, data in bag.messages()]
        messages = [(topic, t + n * bag.duration, data) for n in range(_REPEATS) for topic, t, data in once]

    def ours(run: int) -> None:
        writer, flushed_ns = BagWriter(scratch / f"ours{run}"), 0
        for topic, type_name in types.items():
            writer.add_topic(topic, type_name, [])
        for topic, time_ns, data in messages:
            writer.write(topic, time_ns, data)
            if time_ns - flushed_ns > _FLUSH_NS:
                writer.flush()
                flushed_ns = time_ns
        writer.flush()
        writer.finish()

    def theirs(run: int) -> None:
        writer = Writer(scratch / f"theirs{run}", version=9, storage_plugin=StoragePlugin.MCAP)
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        with writer:
            connections = {
                name: writer.add_connection(name, kind, typestore=typestore()) for name, kind in types.items()
            }
            for topic, time_ns, data in messages:
                writer.write(connections[topic], time_ns, data)
        files.sync_to_disk(next(writer.path.glob("*.mcap")))

    ours_s, theirs_s = best_time_s(ours), best_time_s(theirs)
    what = f"the demo's take {_REPEATS} times over"
    megabytes = sum(len(data) for _, _, data in messages) / 1e6
    yield Row("capture.bag_write_mb_s", megabytes / ours_s, "MB/s", f"{what}, compressed, checksummed and synced")
    yield Row("capture.bag_write_speedup", theirs_s / ours_s, "x", "against the rosbags writer with zstd")
    ours_size, theirs_size = (next((scratch / name).glob("*.mcap")).stat().st_size for name in ("ours0", "theirs0"))
    yield Row("capture.bag_size_ratio", ours_size / theirs_size, "x", "our file's size, against that writer's")

    for run in range(3):
        (scratch / f"ours{run}" / "metadata.yaml").unlink()
        with (scratch / f"ours{run}" / MCAP_NAME).open("r+b") as file:
            file.truncate(file.seek(0, 2) * 9 // 10)
    theirs_s = best_time_s(lambda run: _copy_what_is_whole(scratch / f"ours{run}" / MCAP_NAME, scratch / "copy.mcap"))
    ours_s = best_time_s(lambda run: repair_bag(scratch / f"ours{run}"))
    yield Row("capture.recovery_speedup", theirs_s / ours_s, "x", f"{what}, cut short, against copying it with mcap")
    for folder in [*scratch.glob("ours?"), *scratch.glob("theirs?")]:
        shutil.rmtree(folder)


def _copy_what_is_whole(source: Path, copy: Path) -> None:
    with source.open("rb") as reading, copy.open("wb") as writing:
        writer = McapWriter(writing)
        writer.start("ros2")
        with contextlib.suppress(McapError, struct.error):
            for record in StreamReader(reading, validate_crcs=True).records:
                if isinstance(record, records.Schema):
                    writer.register_schema(record.name, record.encoding, record.data)
                elif isinstance(record, records.Channel):
                    writer.register_channel(record.topic, record.message_encoding, record.schema_id, record.metadata)
                elif isinstance(record, records.Message):
                    writer.add_message(record.channel_id, record.log_time, record.data, record.publish_time)
        writer.finish()  # type: ignore[no-untyped-call]
    files.sync_to_disk(copy)
