"""Work that releases the GIL, such as decoding, spread over the cores."""

import contextlib
import contextvars
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_most_cores = contextvars.ContextVar("most_cores", default=1 << 20)


def cores() -> int:
    return min(len(os.sched_getaffinity(0)), _most_cores.get())


@contextlib.contextmanager
def at_most(count: int) -> Iterator[None]:
    """For a worker that has only its share of the machine."""
    token = _most_cores.set(count)
    try:
        yield
    finally:
        _most_cores.reset(token)


def each[ItemT, ResultT](job: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> list[ResultT]:
    """In the order of the items. After an error or Ctrl-C, no more are started."""
    return list(lazily(job, items, ahead=1 << 30))


def lazily[ItemT, ResultT](
    job: Callable[[ItemT], ResultT], items: Iterable[ItemT], ahead: int = 4
) -> Generator[ResultT, None, None]:
    """The same, with at most `ahead` items for each core in hand."""
    if cores() == 1:
        yield from map(job, items)
        return
    pool, started = ThreadPoolExecutor(cores()), deque[Future[ResultT]]()
    try:
        for item in items:
            started.append(pool.submit(job, item))
            if len(started) > ahead * cores():
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
