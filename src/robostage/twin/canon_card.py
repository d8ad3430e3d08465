"""The movies on an emulated Canon's card."""

import os
import struct
from concurrent.futures import Future
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Protocol

MARK_BYTES = 32 << 10
_BOX_HEAD = struct.Struct(">I4s")


class Shot(NamedTuple):
    most_bytes: int
    movie: Future[Path]


class Film(Protocol):
    """What the emulated cameras see. Times are monotonic."""

    def shoot(self, camera: str, start_s: float, end_s: float, rate_hz: Fraction) -> Shot: ...

    def discard(self, shot: Shot) -> None: ...

    def preview(self, camera: str) -> bytes: ...


@dataclass
class CardMovie:
    """Its size is fixed before it is drawn. An MP4 `free` box makes up the rest, and ends in bytes of its own."""

    name: str
    size: int
    start_s: float
    end_s: float
    shot: Shot
    mark: bytes = field(default_factory=lambda: os.urandom(MARK_BYTES), repr=False)

    def read(self, offset: int, count: int) -> bytes | None:
        """None while it is still being drawn."""
        end, mark_at = min(offset + count, self.size), self.size - MARK_BYTES
        if offset >= mark_at:
            return self.mark[offset - mark_at : end - mark_at]
        if not self.shot.movie.done():
            return None
        with self.shot.movie.result().open("rb") as file:
            drawn = os.fstat(file.fileno()).st_size
            data = bytearray(os.pread(file.fileno(), end - offset, offset)).ljust(end - offset, b"\0")
        assert drawn + _BOX_HEAD.size <= mark_at
        for start, part in (drawn, _BOX_HEAD.pack(self.size - drawn, b"free")), (mark_at, self.mark):
            first, last = max(start, offset), min(start + len(part), end)
            if first < last:
                data[first - offset : last - offset] = part[first - start : last - start]
        return bytes(data)


def size_on_card(shot: Shot, duration_s: float, bytes_per_s: float) -> int:
    return max(round(duration_s * bytes_per_s), shot.most_bytes + _BOX_HEAD.size + MARK_BYTES)
