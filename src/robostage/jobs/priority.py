"""Who runs first when the cores are busy."""

import contextlib
import os
import resource
from pathlib import Path

_REAL_TIME_PRIORITY = 10
_BACKGROUND_NICENESS, _FOREGROUND_NICENESS = 5, -8


def may_run_in_real_time() -> bool:
    limit, _ = resource.getrlimit(resource.RLIMIT_RTPRIO)
    return os.geteuid() == 0 or limit == resource.RLIM_INFINITY or limit >= _REAL_TIME_PRIORITY


def _threads() -> list[int]:
    return [int(path.name) for path in Path("/proc/self/task").iterdir()]


def run_first() -> None:
    """Real-time priority for each thread of this process, where the user is allowed it."""
    for thread in _threads():
        with contextlib.suppress(OSError):
            os.sched_setscheduler(thread, os.SCHED_RR, os.sched_param(_REAL_TIME_PRIORITY))


def run_last() -> None:
    for thread in _threads():
        run_thread_last(thread)


def run_next() -> None:
    """After the control loop. If that has real-time priority, this can go before a browser and other programs too."""
    run_last()
    for thread in _threads() if may_run_in_real_time() else ():
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, _FOREGROUND_NICENESS)


def run_thread_last(thread: int = 0) -> None:
    """Have one thread, or else the caller, and those that it starts, give way. Any user may do that."""
    with contextlib.suppress(OSError):
        os.sched_setscheduler(thread, os.SCHED_BATCH, os.sched_param(0))
        os.setpriority(os.PRIO_PROCESS, thread, _BACKGROUND_NICENESS)


def run_thread_normally(thread: int = 0) -> None:
    """For long work in a process that runs first, which must not hold up the control loop."""
    with contextlib.suppress(OSError):
        os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))
