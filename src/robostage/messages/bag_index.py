"""What a finished bag says about itself: the MCAP summary, and rosbag2's metadata.yaml."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import yaml
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.writer import MCAP0_MAGIC

from robostage import files

MCAP_NAME = "bag_0.mcap"
METADATA_NAME = "metadata.yaml"
_ROSBAG2_VERSION = 9


def encoded(*items: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return bytes(builder.end())


FILE_START = MCAP0_MAGIC + encoded(records.Header(profile="ros2", library="robostage"))


@dataclass
class BagIndex:
    """Of the chunks that are whole in the file."""

    schemas: list[records.Schema] = field(default_factory=list)
    channels: list[records.Channel] = field(default_factory=list)
    chunks: list[records.ChunkIndex] = field(default_factory=list)
    counts: Counter[int] = field(default_factory=Counter)
    size: int = len(FILE_START)
    """Where the last of them ends."""

    def add_chunk(
        self, chunk: records.Chunk, size: int, index_sizes: dict[int, int], counts: dict[int, int], contents: list[Any]
    ) -> None:
        """A chunk of `size` bytes, followed by one message index for each channel. `contents` has its definitions."""
        offsets, end = {}, self.size + size
        for channel_id, index_size in index_sizes.items():
            offsets[channel_id], end = end, end + index_size
        self.chunks.append(
            records.ChunkIndex(
                chunk_start_offset=self.size,
                chunk_length=size,
                compression=chunk.compression,
                compressed_size=len(chunk.data),
                uncompressed_size=chunk.uncompressed_size,
                message_start_time=chunk.message_start_time,
                message_end_time=chunk.message_end_time,
                message_index_offsets=offsets,
                message_index_length=sum(index_sizes.values()),
            )
        )
        self.schemas += [record for record in contents if isinstance(record, records.Schema)]
        self.channels += [record for record in contents if isinstance(record, records.Channel)]
        self.counts.update(counts)
        self.size = end

    @property
    def start_ns(self) -> int:
        return min((chunk.message_start_time for chunk in self.chunks), default=0)

    @property
    def end_ns(self) -> int:
        return max((chunk.message_end_time for chunk in self.chunks), default=0)

    def finish(self, file: BinaryIO) -> None:
        """Replace whatever follows the whole chunks with the summary. Returns once the bag is on the disk."""
        statistics = records.Statistics(
            attachment_count=0,
            metadata_count=0,
            schema_count=len(self.schemas),
            channel_count=len(self.channels),
            chunk_count=len(self.chunks),
            message_count=self.counts.total(),
            channel_message_counts=dict(self.counts),
            message_start_time=self.start_ns,
            message_end_time=self.end_ns,
        )
        data_end = encoded(records.DataEnd(0))
        footer = records.Footer(summary_start=self.size + len(data_end), summary_offset_start=0, summary_crc=0)
        file.seek(self.size)
        files.write_all(
            file, data_end + encoded(*self.schemas, *self.channels, statistics, *self.chunks, footer) + MCAP0_MAGIC
        )
        file.truncate()
        os.fsync(file.fileno())
        text = yaml.safe_dump({"rosbag2_bagfile_information": self._information()}, sort_keys=False)
        files.write_whole(Path(file.name).with_name(METADATA_NAME), text)

    def _information(self) -> dict[str, Any]:
        def extent() -> dict[str, Any]:
            return {
                "starting_time": {"nanoseconds_since_epoch": self.start_ns},
                "duration": {"nanoseconds": self.end_ns - self.start_ns},
                "message_count": self.counts.total(),
            }

        type_names = {schema.id: schema.name for schema in self.schemas}
        topics = [
            {
                "topic_metadata": {
                    "name": channel.topic,
                    "type": type_names[channel.schema_id],
                    "serialization_format": channel.message_encoding,
                    "offered_qos_profiles": yaml.safe_load(channel.metadata["offered_qos_profiles"]),
                    "type_description_hash": channel.metadata["topic_type_hash"],
                },
                "message_count": self.counts[channel.id],
            }
            for channel in self.channels
        ]
        return {
            "version": _ROSBAG2_VERSION,
            "storage_identifier": "mcap",
            **extent(),
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [MCAP_NAME],
            "files": [{"path": MCAP_NAME, **extent()}],
            "custom_data": {},
            "ros_distro": "jazzy",
        }
