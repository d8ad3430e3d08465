"""Reads a take's own bag chunk by chunk: as it grows, or at places that an earlier reading noted."""

import functools
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard
from mcap.opcode import Opcode

from robostage.errors import RefusedError
from robostage.messages.bag_index import FILE_START, MCAP_NAME

_HEAD = struct.Struct("<BQ")
_CHUNK = struct.Struct("<16xQII4sQ")  # its times, size, checksum, compression and stored size
_MESSAGE = struct.Struct("<H4xQ8x")
_MAX_CHUNK_BYTES = 1 << 30


class Entry(NamedTuple):
    topic: str
    time_ns: int
    data: memoryview
    chunk: int
    offset: int


class Chunks:
    def __init__(self, bag: Path) -> None:
        self._path, self._next, self._topics = bag / MCAP_NAME, len(FILE_START), dict[int, str]()
        self._contents = functools.lru_cache(maxsize=2)(functools.partial(_contents, self._path))
        self.ended = False
        """Whether all of a finished bag has been read."""

    def next_chunk(self) -> list[Entry] | None:
        """None if no more has been written whole."""
        with self._path.open("rb") as file:
            while not self.ended and len(head := os.pread(file.fileno(), _HEAD.size, self._next)) == _HEAD.size:
                (kind, size), start = _HEAD.unpack(head), self._next
                if start + _HEAD.size + size > os.fstat(file.fileno()).st_size:
                    break
                entries = list(self._entries(start)) if kind == Opcode.CHUNK else None
                self._next, self.ended = start + _HEAD.size + size, kind == Opcode.DATA_END
                if entries is not None:
                    return entries
        return None

    def _entries(self, chunk: int) -> Iterator[Entry]:
        contents, offset = self._contents(chunk), 0
        while offset < len(contents):
            kind, size = _HEAD.unpack_from(contents, offset)
            start = offset + _HEAD.size
            if kind == Opcode.MESSAGE:
                channel, time_ns = _MESSAGE.unpack_from(contents, start)
                yield Entry(
                    self._topics[channel], time_ns, contents[start + _MESSAGE.size : start + size], chunk, offset
                )
            elif kind == Opcode.CHANNEL:
                channel, length = struct.unpack_from("<H2xI", contents, start)
                self._topics[channel] = str(contents[start + 8 : start + 8 + length], "utf-8")
            offset = start + size

    def message(self, chunk: int, offset: int) -> memoryview:
        contents, start = self._contents(chunk), offset + _HEAD.size
        return contents[start + _MESSAGE.size : start + _HEAD.unpack_from(contents, offset)[1]]


def _contents(path: Path, chunk: int) -> memoryview:
    try:
        with path.open("rb") as file:
            file.seek(chunk + _HEAD.size)
            size, checksum, _, _, stored = _CHUNK.unpack(file.read(_CHUNK.size))
            contents = zstandard.decompress(file.read(stored), size) if max(size, stored) < _MAX_CHUNK_BYTES else b""
    except (zstandard.ZstdError, struct.error) as error:
        raise RefusedError(f"{path} is damaged at byte {chunk:,}: {error}") from error
    if zlib.crc32(contents) != checksum:
        raise RefusedError(f"{path} is damaged at byte {chunk:,}: its checksum is wrong")
    return memoryview(contents)
