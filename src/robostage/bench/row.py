"""One measured figure."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    value: float
    unit: str
    method: str


def best_time_s(job: Callable[[int], object], runs: int = 3) -> float:
    """`job` is given the number of the run."""
    times_s = []
    for run in range(runs):
        start_s = time.perf_counter()
        job(run)
        times_s.append(time.perf_counter() - start_s)
    return min(times_s)
