"""Writes a rosbag2 in MCAP, so that whatever was flushed outlives the process."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from mcap.reader import SeekingReader
from mcap.writer import CompressionType, Writer
from rosbags.interfaces import Qos
from rosbags.rosbag2.metadata import dump_qos_v9

from robostage import files
from robostage.messages.types import typestore

MCAP_NAME = "bag_0.mcap"
_ROSBAG2_VERSION = 9


class BagWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._file = (folder / MCAP_NAME).open("xb")
        self._mcap = Writer(self._file, compression=CompressionType.ZSTD)
        self._mcap.start(profile="ros2")
        self._file.flush()
        self._schema_ids: dict[str, int] = {}
        self._channel_ids: dict[str, int] = {}

    def add_topic(self, topic: str, type_name: str, offered: Sequence[Qos]) -> None:
        if type_name not in self._schema_ids:
            definition, _ = typestore().generate_msgdef(type_name, ros_version=2)
            self._schema_ids[type_name] = self._mcap.register_schema(type_name, "ros2msg", definition.encode())
        metadata = {
            "offered_qos_profiles": yaml.safe_dump(dump_qos_v9(list(offered))),
            "topic_type_hash": typestore().hash_rihs01(type_name),
        }
        self._channel_ids[topic] = self._mcap.register_channel(topic, "cdr", self._schema_ids[type_name], metadata)

    def write(self, topic: str, time_ns: int, data: bytes) -> None:
        self._mcap.add_message(self._channel_ids[topic], time_ns, data, time_ns)

    def flush(self) -> None:
        """Hand everything so far to the kernel."""
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        """Write the index and metadata.yaml, and return once all of it is on the disk."""
        self._mcap.finish()  # type: ignore[no-untyped-call]
        self._file.close()
        write_metadata(self._folder)

    def abandon(self) -> None:
        """Let go of the file after a failed write. `repair_bag` takes it from here."""
        if not self._file.closed:
            # Closing would retry the buffered bytes, and fail again.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._file.fileno())
            self._file.close()


def write_metadata(folder: Path) -> None:
    """Describe the folder's finished MCAP file to rosbag2."""
    files.sync_to_disk(folder / MCAP_NAME)
    with (folder / MCAP_NAME).open("rb") as file:
        summary = SeekingReader(file).get_summary()
    assert summary is not None
    assert summary.statistics is not None
    statistics = summary.statistics

    def extent() -> dict[str, Any]:
        return {
            "starting_time": {"nanoseconds_since_epoch": statistics.message_start_time},
            "duration": {"nanoseconds": statistics.message_end_time - statistics.message_start_time},
            "message_count": statistics.message_count,
        }

    topics = [
        {
            "topic_metadata": {
                "name": channel.topic,
                "type": summary.schemas[channel.schema_id].name,
                "serialization_format": channel.message_encoding,
                "offered_qos_profiles": yaml.safe_load(channel.metadata["offered_qos_profiles"]),
                "type_description_hash": channel.metadata["topic_type_hash"],
            },
            "message_count": statistics.channel_message_counts.get(channel.id, 0),
        }
        for channel in summary.channels.values()
    ]
    information = {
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
    text = yaml.safe_dump({"rosbag2_bagfile_information": information}, sort_keys=False)
    files.write_whole(folder / "metadata.yaml", text)
