"""One measured figure."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import xxhash


class Row(NamedTuple):
    name: str
    value: float
    unit: str
    method: str


@functools.cache
def code_digest(package: str) -> str:
    paths = sorted((Path(__file__).parent.parent / package).glob("*.py"))
    return xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in paths))


def best_time_s(job: Callable[[int], object], runs: int = 3) -> float:
    """`job` is given the number of the run."""
    times_s = []
    for run in range(runs):
        start_s = time.perf_counter()
        job(run)
        times_s.append(time.perf_counter() - start_s)
    return min(times_s)
