"""The entry point of every NAME_node executable."""

import gc
import importlib
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from robostage import extras
from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.nodes import isolation

if TYPE_CHECKING:
    from robostage.nodes.base import Node

CRASHED = 70
_ENDINGS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_ON_NETWORK = "_ROBOSTAGE_ON_NETWORK"
_TEARDOWN_S = 5  # Fast DDS can deadlock when a peer leaves at the wrong instant
_MAX_WIND_DOWN_S = 4.0  # `ros2 launch` waits for 5


def main(name: str | None = None) -> None:
    children.end_with_parent()
    signals: list[int] = []
    for number in _ENDINGS:
        signal.signal(number, lambda number, _: signals.append(number))
    # A dozen processes that each start a thread per core for tiny arrays only get in each other's way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    name = name or Path(sys.argv[0]).name.removesuffix("_node")
    try:
        extras.require("ros")
        _run(importlib.import_module(f"robostage.nodes.{name}").NODE, signals)
    except RefusedError as error:
        print(f"{name}: {error}", file=sys.stderr)
        sys.exit(children.REFUSED)
    except Exception:
        traceback.print_exc()
        sys.exit(CRASHED)
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)  # `ros2 launch` repeats Ctrl-C, and Python drops its handlers as it exits


def _run(node_class: "type[Node]", signals: list[int]) -> None:
    import rclpy
    from rclpy.experimental import EventsExecutor

    from robostage.nodes.base import NetworkWantedError, NotNeededError

    node_class.on_network = os.environ.pop(_ON_NETWORK, "") == "1"
    inherited = dict(os.environ)
    if node_class.on_network:
        isolation.use_network(os.environ)
    else:
        isolation.stay_on_loopback(os.environ, node_class.carries_images)
    no_log_files = ["--ros-args", "--disable-external-lib-logs"]
    rclpy.init(args=[*sys.argv, *no_log_files], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    try:
        node = node_class()
    except NetworkWantedError:
        rclpy.shutdown()
        os.execve(sys.executable, sys.orig_argv, inherited | {_ON_NETWORK: "1"})
    except NotNeededError:
        rclpy.shutdown()
        return
    finally:
        os.environ.clear()
        os.environ.update(inherited)  # a node's children choose their transport for themselves
    executor = EventsExecutor()  # it costs less than half as much per message as the default one
    executor.add_node(node.ros)
    never = rclpy.Future()
    gc.freeze()  # or each full collection walks all that was imported, for tens of milliseconds
    if node_class.schedule:
        node_class.schedule()
    try:
        while not (signals or node.ending):
            executor.spin_until_future_complete(never, timeout_sec=0.05)
        node.end()
        deadline_s = time.monotonic() + _MAX_WIND_DOWN_S
        while not node.wind_down() and time.monotonic() < deadline_s:
            executor.spin_until_future_complete(never, timeout_sec=0.02)
    finally:
        children.die_within(_TEARDOWN_S)
        executor.shutdown()
        node.ros.destroy_node()
        rclpy.shutdown()


def command_for(name: str) -> list[str]:
    return [sys.executable, "-m", "robostage.nodes.main", name]


if __name__ == "__main__":
    main(sys.argv.pop(1))
