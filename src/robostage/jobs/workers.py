"""Runs one job on many items, in processes on this machine or on a Dask cluster. One failure stops no other."""

import itertools
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from robostage import extras
from robostage.errors import RefusedError
from robostage.jobs import children, threads

_CONNECT_S = 10
_CRASHED = "it crashed the process that worked on it"


def _attempt[ItemT, ResultT](job: Callable[[ItemT], ResultT], item: ItemT, cores: int) -> ResultT | RefusedError:
    with threads.at_most(cores):
        try:
            return job(item)
        except (RefusedError, OSError) as error:
            return RefusedError(str(error))
        except Exception as error:
            return RefusedError(f"{type(error).__name__}: {error}")


def _begin() -> None:
    children.end_with_parent(signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def each[ItemT, ResultT](
    job: Callable[[ItemT], ResultT], items: Sequence[ItemT], workers: int | None = None, cluster: str | None = None
) -> Iterator[tuple[ItemT, ResultT | RefusedError]]:
    """As they finish. The job and its items must pickle."""
    count = min(workers or threads.cores(), len(items))
    if cluster and items:
        yield from _on_cluster(job, items, cluster)
    elif count <= 1:
        yield from ((item, _attempt(job, item, workers or threads.cores())) for item in items)
    else:
        left, cores = iter(items), max((workers or threads.cores()) // count, 1)
        while suspects := (yield from _in_processes(job, left, count, cores)):
            # Any of those that were running may have crashed the pool, so each gets one to itself.
            for item in suspects:
                if (yield from _in_processes(job, iter([item]), 1, cores)):
                    yield item, RefusedError(_CRASHED)


def _in_processes(job: Callable[[Any], Any], items: Iterator[Any], count: int, cores: int) -> Any:
    """Returns the items that were running if a process died."""
    for name in "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM":
        os.environ.setdefault(name, "1")
    pool, running = (
        futures.ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _begin),
        dict[futures.Future[Any], Any](),
    )
    try:
        while True:
            for item in itertools.islice(items, count - len(running)):
                try:
                    running[pool.submit(_attempt, job, item, cores)] = item
                except BrokenProcessPool:
                    return [*running.values(), item]
            if not running:
                return []
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                if isinstance(future.exception(), BrokenProcessPool):
                    return list(running.values())
                yield running.pop(future), future.result()
    finally:
        pool.shutdown(wait=not running, cancel_futures=True)
        for child in multiprocessing.active_children() if running else ():
            child.kill()


def _on_cluster(job: Callable[[Any], Any], items: Sequence[Any], address: str) -> Iterator[tuple[Any, Any]]:
    extras.require("cluster")
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RefusedError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        running = {client.submit(_attempt, job, item, 1, pure=False): item for item in items}
        for future in distributed.as_completed(running, loop=client.loop):
            lost = RefusedError("its worker kept dying, or lacks this version of RoboStage")
            yield running.pop(future), future.result() if future.status == "finished" else lost
