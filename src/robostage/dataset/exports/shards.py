"""LeRobot's numbered files, each of which holds many episodes."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from robostage.dataset.exports import videos

FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
FILES_A_CHUNK, DATA_MB, VIDEO_MB = 1000, 100, 200
_LONGEST_VIDEO_S = 500  # LeRobot asks for frames by 32-bit times, to within 0.1 ms


def _place(number: int) -> dict[str, int]:
    return {"chunk_index": number // FILES_A_CHUNK, "file_index": number % FILES_A_CHUNK}


class Tables:
    """Parquet files of about a set size."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._writer, self.paths = folder, None, list[Path]()

    def next_place(self) -> dict[str, int]:
        if self._writer and self.paths[-1].stat().st_size > DATA_MB << 20:
            self.close()
        return _place(len(self.paths) - bool(self._writer))

    def write(self, table: Any) -> None:
        if self._writer is None:
            self.paths.append(path := self._folder / f"{FILE.format(**_place(len(self.paths)))}.parquet")
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = pq.ParquetWriter(path, table.schema)
        self._writer.write_table(table)  # type: ignore[attr-defined]

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None


class Reel:
    """One camera's video files."""

    def __init__(self, folder: Path, fps: int) -> None:
        self._folder, self._fps, self._number = folder, fps, 0
        self._parts, self._rows, self._bytes = list[Path](), 0, 0
        self.counts, self.sampled = np.zeros((3, 256)), 0

    def add(self, part: Path, rows: int) -> dict[str, float]:
        if self._bytes + part.stat().st_size > VIDEO_MB << 20 or self._rows + rows > _LONGEST_VIDEO_S * self._fps:
            self.close()
        self._parts.append(part)
        self._rows, self._bytes = self._rows + rows, self._bytes + part.stat().st_size
        return _place(self._number) | {
            "from_timestamp": (self._rows - rows) / self._fps,
            "to_timestamp": self._rows / self._fps,
        }

    def close(self) -> None:
        if self._parts:
            videos.join(self._parts, self._folder / f"{FILE.format(**_place(self._number))}.mp4", self._fps)
            self._parts, self._rows, self._bytes, self._number = [], 0, 0, self._number + 1
