"""Keeps a launch file's processes running, and ends them all together."""

import signal
import sys
import time

from robostage.cli.launcher.description import Description
from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.nodes.isolation import remove_dead_segments

_GRACE_S = 10.0


def run(description: Description) -> None:
    """Returns after Ctrl-C, or when the graph has done its job. Raises if a node can't run."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: signals.append(number))
    remove_dead_segments()
    try:
        while not signals and _tend(description):
            time.sleep(0.02)
    finally:
        children.stop((each.process for each in description.processes if each.process), _GRACE_S)


def _tend(description: Description) -> bool:
    """Whether the graph goes on."""
    for each in description.processes:
        if (status := each.poll()) is None:
            continue
        if status == children.REFUSED:
            raise RefusedError(f"{each.name} can't run, so the graph has stopped")
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        if each.ended and each in description.essential:
            if status:
                raise RefusedError(f"{each.name} {how}, so the graph has stopped")
            return False
        if each.ended and not status:
            continue
        print(f"launch: {each.name} {how}{'' if each.ended else '. Starting it again'}", file=sys.stderr)
        remove_dead_segments()
    return not all(each.ended for each in description.processes)
