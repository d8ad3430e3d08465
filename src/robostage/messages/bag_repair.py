"""Finishes a bag whose writer died: cuts the torn tail and appends the index.

It works in place, so it needs no second copy on a disk that may be full, and it can itself be killed and run again.
"""

import contextlib
import struct
from collections import Counter
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC
from zstandard import ZstdError

from robostage import files
from robostage.errors import RefusedError
from robostage.messages.bag_index import FILE_START, MCAP_NAME, BagIndex

UNREAD_NAME = "unread.bin"
_RECORD_HEAD = struct.Struct("<BQ")
_MOST_INDEX_BYTES = 1 << 14
_DAMAGE = (McapError, ZstdError, ValueError, struct.error, StopIteration, OverflowError, MemoryError)
_MAX_TORN_BYTES = 256 << 20  # more than a crash or a power cut leaves unwritten


def repair_bag(folder: Path) -> BagIndex:
    folder.mkdir(exist_ok=True)
    (folder / MCAP_NAME).touch()
    index = BagIndex()
    with (folder / MCAP_NAME).open("r+b") as file:
        with contextlib.suppress(*_DAMAGE):
            _add_whole_chunks(file, index)
        if file.seek(0, 2) - index.size > _MAX_TORN_BYTES:
            raise RefusedError(f"{file.name} is damaged at byte {index.size}, far from its end. Try `mcap recover`")
        _keep_what_may_be_data(file, index.size)
        if not index.chunks:
            file.seek(0)
            file.write(FILE_START)
    with (folder / MCAP_NAME).open("r+b", buffering=0) as file:
        index.finish(file)
    return index


def check_bag(folder: Path) -> str:
    """What is wrong with a finished bag, by its chunks' checksums. Blank if nothing is."""
    index = BagIndex()
    try:
        with (folder / MCAP_NAME).open("rb") as file:
            with contextlib.suppress(*_DAMAGE):
                _add_whole_chunks(file, index)
            file.seek(index.size)
            rest = file.read(_MAX_TORN_BYTES)
    except OSError as error:
        return str(error.strerror)
    is_whole = rest[:1] == bytes([Opcode.DATA_END]) and rest.endswith(MCAP0_MAGIC)
    return "" if is_whole else f"it is damaged after byte {index.size:,}"


def _keep_what_may_be_data(file: BinaryIO, end: int) -> None:
    """More than one torn record after the last whole chunk is damage, and good chunks may lie beyond it."""
    file.seek(end)
    tail, kept = file.read(), Path(file.name).with_name(UNREAD_NAME)
    if len(tail) > _RECORD_HEAD.size and not kept.exists():
        opcode, size = _RECORD_HEAD.unpack_from(tail)
        is_torn = opcode == Opcode.CHUNK and len(tail) < size + _MOST_INDEX_BYTES < _MAX_TORN_BYTES
        if opcode != Opcode.DATA_END and not is_torn:
            files.partial_path(kept).write_bytes(tail)
            files.commit(kept)


def _add_whole_chunks(file: BinaryIO, index: BagIndex) -> None:
    """Each chunk that passes its checksum and is followed by its message indexes, up to the first that isn't."""
    stream = StreamReader(file, emit_chunks=True).records
    next(stream)  # the header
    while isinstance(chunk := next(stream), records.Chunk):
        size, contents = file.tell() - index.size, breakup_chunk(chunk, validate_crc=True)
        counts = Counter(record.channel_id for record in contents if isinstance(record, records.Message))
        index_sizes = {}
        for _ in counts:
            start, found = file.tell(), next(stream)
            if not isinstance(found, records.MessageIndex) or len(found.records) != counts[found.channel_id]:
                return
            index_sizes[found.channel_id] = file.tell() - start
        if not counts:
            return
        index.add_chunk(chunk, size, index_sizes, counts, contents)
