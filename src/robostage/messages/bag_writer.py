"""Writes a rosbag2 in MCAP, so that whatever was flushed outlives the process.

It builds its own chunks from `mcap`'s records. The library's writer fixes a compression level that is too slow for
raw depth, and can't finish a file after a failed write.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import yaml
import zstandard
from mcap import records
from mcap.opcode import Opcode
from rosbags.interfaces import Qos
from rosbags.rosbag2.metadata import dump_qos_v9

from robostage import files
from robostage.messages.bag_index import FILE_START, MCAP_NAME, METADATA_NAME, BagIndex, encoded
from robostage.messages.types import typestore

_CHUNK_BYTES = 4 << 20
_ZSTD_LEVEL = 1
_DEFINITIONS_BYTES = 2 << 20  # more than the most topics take, in the summary or in metadata.yaml
_MESSAGE_HEAD = struct.Struct("<BQHIQQ")  # opcode, length, channel, sequence, log time, publish time
_RECORD_HEAD_BYTES = 9


class BagWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._file = (folder / MCAP_NAME).open("xb", buffering=0)
        files.write_all(self._file, FILE_START)
        self.index = BagIndex()
        self._summary_bytes = _DEFINITIONS_BYTES
        files.keep_room(self._file, self.index.size + self._summary_bytes)
        files.set_aside(files.partial_path(folder / METADATA_NAME), _DEFINITIONS_BYTES)
        self._compressor = zstandard.ZstdCompressor(level=_ZSTD_LEVEL)
        self._schema_ids: dict[str, int] = {}
        self._channel_ids: dict[str, int] = {}
        self._start_chunk()

    def _start_chunk(self) -> None:
        self._parts: list[bytes] = []
        self._size = 0
        self._definitions: list[records.McapRecord] = []
        self._times_and_offsets: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def _define(self, record: records.McapRecord) -> None:
        self._definitions.append(record)
        self._parts.append(encoded(record))
        self._size += len(self._parts[-1])

    def add_topic(self, topic: str, type_name: str, offered: Sequence[Qos]) -> None:
        if type_name not in self._schema_ids:
            schema_id = self._schema_ids[type_name] = len(self._schema_ids) + 1
            definition, _ = typestore().generate_msgdef(type_name, ros_version=2)
            self._define(records.Schema(id=schema_id, name=type_name, encoding="ros2msg", data=definition.encode()))
        self._channel_ids[topic] = len(self._channel_ids) + 1
        self._define(
            records.Channel(
                id=self._channel_ids[topic],
                topic=topic,
                message_encoding="cdr",
                schema_id=self._schema_ids[type_name],
                metadata={
                    "offered_qos_profiles": yaml.safe_dump(dump_qos_v9(list(offered))),
                    "topic_type_hash": typestore().hash_rihs01(type_name),
                },
            )
        )

    def write(self, topic: str, time_ns: int, data: bytes) -> None:
        channel_id, size = self._channel_ids[topic], _MESSAGE_HEAD.size + len(data)
        self._times_and_offsets[channel_id].append((time_ns, self._size))
        head = _MESSAGE_HEAD.pack(Opcode.MESSAGE, size - _RECORD_HEAD_BYTES, channel_id, 0, time_ns, time_ns)
        self._parts += head, data
        self._size += size
        if self._size > _CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        """Hand everything so far to the kernel. If the disk refuses it, it is lost, and `finish` still works."""
        parts, definitions, indexes = self._parts, self._definitions, self._times_and_offsets
        if not indexes:
            return
        self._start_chunk()
        contents = b"".join(parts)
        times_ns = [time_ns for index in indexes.values() for time_ns, _ in index]
        chunk = records.Chunk(
            compression="zstd",
            data=self._compressor.compress(contents),
            message_start_time=min(times_ns),
            message_end_time=max(times_ns),
            uncompressed_crc=zlib.crc32(contents),
            uncompressed_size=len(contents),
        )
        chunk_bytes = encoded(chunk)
        index_bytes = {channel: encoded(records.MessageIndex(channel, index)) for channel, index in indexes.items()}
        index_sizes = {channel: len(data) for channel, data in index_bytes.items()}
        self._summary_bytes += 80 + 10 * len(indexes)  # this chunk's entry
        files.keep_room(
            self._file, self.index.size + len(chunk_bytes) + sum(index_sizes.values()) + self._summary_bytes
        )
        files.write_all(self._file, chunk_bytes)
        files.write_all(self._file, b"".join(index_bytes.values()))
        counts = {channel: len(index) for channel, index in indexes.items()}
        self.index.add_chunk(chunk, len(chunk_bytes), index_sizes, counts, definitions)

    def finish(self) -> None:
        """End the bag after what was flushed, and return once it is on the disk."""
        with self._file:
            self.index.finish(self._file)
