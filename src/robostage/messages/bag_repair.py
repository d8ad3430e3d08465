"""Finishes a bag whose writer died: cuts the torn tail and appends the index.

It works in place, so it needs no second copy on a disk that may be full, and it can itself be killed and run again.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC
from zstandard import ZstdError

from robostage.errors import RefusedError
from robostage.messages.bag_writer import MCAP_NAME, write_metadata

_DAMAGE = (McapError, ZstdError, ValueError, struct.error, StopIteration, OverflowError, MemoryError)
_MAX_TORN_BYTES = 256 << 20  # more than a crash or a power cut leaves unwritten


class _WholeChunk(NamedTuple):
    entry: records.ChunkIndex
    contents: list[records.McapRecord]
    end: int


def repair_bag(folder: Path) -> None:
    if (folder / "metadata.yaml").exists():
        return
    folder.mkdir(exist_ok=True)
    (folder / MCAP_NAME).touch()
    with (folder / MCAP_NAME).open("r+b") as file:
        definitions: list[records.McapRecord] = []
        indexes: list[records.ChunkIndex] = []
        counts: Counter[int] = Counter()
        end = 0
        for chunk in _whole_chunks(file):
            definitions += [r for r in chunk.contents if isinstance(r, records.Schema | records.Channel)]
            counts.update(r.channel_id for r in chunk.contents if isinstance(r, records.Message))
            indexes.append(chunk.entry)
            end = chunk.end
        if file.seek(0, 2) - end > _MAX_TORN_BYTES:
            raise RefusedError(f"{file.name} is damaged at byte {end}, far from its end. Try `mcap recover` on a copy")
        file.truncate(end)
        file.seek(end)
        if not end:
            file.write(MCAP0_MAGIC + _encoded(records.Header(profile="ros2", library="robostage")))
        file.write(_encoded(records.DataEnd(0)))
        summary_start = file.tell()
        definitions.sort(key=lambda record: isinstance(record, records.Channel))
        statistics = records.Statistics(
            attachment_count=0,
            metadata_count=0,
            schema_count=sum(isinstance(record, records.Schema) for record in definitions),
            channel_count=sum(isinstance(record, records.Channel) for record in definitions),
            chunk_count=len(indexes),
            message_count=counts.total(),
            channel_message_counts=dict(counts),
            message_start_time=min((index.message_start_time for index in indexes), default=0),
            message_end_time=max((index.message_end_time for index in indexes), default=0),
        )
        footer = records.Footer(summary_start=summary_start, summary_offset_start=0, summary_crc=0)
        file.write(_encoded(*definitions, statistics, *indexes, footer) + MCAP0_MAGIC)
    write_metadata(folder)


def _whole_chunks(file: BinaryIO) -> Iterator[_WholeChunk]:
    """Each chunk that passes its checksum and is followed by its message indexes, up to the first that isn't."""
    stream = StreamReader(file, emit_chunks=True).records
    try:
        next(stream)  # the header
        start = file.tell()
        while isinstance(chunk := next(stream), records.Chunk):
            contents = breakup_chunk(chunk, validate_crc=True)
            counts = Counter(record.channel_id for record in contents if isinstance(record, records.Message))
            chunk_end, offsets = file.tell(), {}
            for _ in counts:
                offset, index = file.tell(), next(stream)
                if not isinstance(index, records.MessageIndex) or len(index.records) != counts[index.channel_id]:
                    return
                offsets[index.channel_id] = offset
            chunk_index = records.ChunkIndex(
                chunk_start_offset=start,
                chunk_length=chunk_end - start,
                compression=chunk.compression,
                compressed_size=len(chunk.data),
                uncompressed_size=chunk.uncompressed_size,
                message_start_time=chunk.message_start_time,
                message_end_time=chunk.message_end_time,
                message_index_offsets=offsets,
                message_index_length=file.tell() - chunk_end,
            )
            start = file.tell()
            yield _WholeChunk(chunk_index, contents, start)
    except _DAMAGE:
        return


def _encoded(*items: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return bytes(builder.end())  # type: ignore[no-untyped-call]
