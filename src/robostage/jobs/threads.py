"""Work that releases the GIL, such as decoding, spread over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_ItemT = TypeVar("_ItemT")
_ResultT = TypeVar("_ResultT")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def each(job: Callable[[_ItemT], _ResultT], items: Iterable[_ItemT]) -> list[_ResultT]:
    """In the order of the items. After an error or Ctrl-C, no more are started."""
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(job, items))
