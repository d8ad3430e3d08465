"""robostage arm"""

import contextlib
import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from robostage.cli import terminal
from robostage.cli.graph import connect
from robostage.errors import RefusedError
from robostage.messages import motion, topics
from robostage.messages.health import NEEDS_BUTTON

if TYPE_CHECKING:
    from robostage.nodes.client import Client

_SERVICES = {"stop": "/safety/stop", "resume": "/safety/resume", "clear": "/arm/clear_fault"}


def stop(network: bool = False) -> None:
    """Brake the arm, and keep it stopped until `resume`. This is no emergency stop.

    Args:
        network: Look for the graph beyond this machine.
    """
    _call("stop", network)


def resume(network: bool = False) -> None:
    """Let the arm move again, and let an overridden policy back in. A real arm starts stopped.

    Args:
        network: Look for the graph beyond this machine.
    """
    _call("resume", network)


def clear(network: bool = False) -> None:
    """Clear the controller's fault, once its cause is put right. The arm stays stopped.

    Args:
        network: Look for the graph beyond this machine.
    """
    _call("clear", network)


def home(network: bool = False) -> None:
    """Move to the rig's home by a clear path. A real arm moves only while the space bar or the move button is held.

    Args:
        network: Look for the graph beyond this machine.
    """
    _move(None, network)


def move(angles_rad: tuple[float, ...], /, network: bool = False) -> None:
    """Move to these joint angles, as `home` does.

    Args:
        angles_rad: One for each joint, in radians.
        network: Look for the graph beyond this machine.
    """
    _move(list(angles_rad), network)


def hold(network: bool = False) -> None:
    """Let a program that is already running, such as calibration, move a real arm while the space bar is held.

    Args:
        network: Look for the graph beyond this machine.
    """
    if not sys.stdin.isatty():
        raise RefusedError("this needs a terminal, to read the space bar from")
    with connect(network) as client, _space_bar() as is_down:
        button = client.publisher(topics.MOVE_BUTTON)
        print("Hold the space bar to let the arm move. Ctrl-C ends this", file=sys.stderr)
        with contextlib.suppress(KeyboardInterrupt):
            while not client.wait(lambda: False, 0.01):
                if is_down():
                    button.send(motion.held(time.time_ns(), True))


def _call(verb: str, network: bool) -> None:
    with connect(network) as client:
        print(client.call(_SERVICES[verb]))


def _move(goal_rad: list[float] | None, network: bool) -> None:
    with connect(network) as client:
        if goal_rad is not None:
            client.set_parameters("planner", goal_rad=goal_rad or [float("nan")])
        run_move(client, "/planner/home" if goal_rad is None else "/planner/move")
        print("arrived")


def run_move(client: "Client", service: str) -> None:
    """Ask the planner for a move, pass on the space bar, and return when the arm has arrived."""
    planner, safety = client.status(topics.PLANNER_STATUS), client.status(topics.SAFETY_STATUS)
    with _space_bar() as is_down, contextlib.closing(client.publisher(topics.MOVE_BUTTON)) as button:
        number, prompted = client.call(service), False
        for ending in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, signal.default_int_handler)  # or the move would stay armed
        try:
            while not client.wait(
                lambda: int(planner["move"] or 0) >= int(number) and planner["moving"] == "false", 0.01
            ):
                if planner.age_s > 5 and planner["move"]:
                    raise RefusedError("the planner has gone silent")
                if is_down():
                    button.send(motion.held(time.time_ns(), True))
                if not prompted and safety["holding_because"] == NEEDS_BUTTON:
                    print("Hold the space bar, or the controller's move button. Ctrl-C gives up", file=sys.stderr)
                    prompted = True
        except KeyboardInterrupt:
            client.call("/planner/cancel")
            raise
        if failure := planner["failure"] or (planner["move"] != number and "another move took its place"):
            raise RefusedError(f"the move ended early: {failure}")


@contextlib.contextmanager
def _space_bar() -> Iterator[Callable[[], bool]]:
    """A terminal shows a held key only by repeating it, so each repeat counts as one moment of holding."""
    if not sys.stdin.isatty():
        yield lambda: False
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield lambda: bool(select.select([sys.stdin], [], [], 0)[0]) and b" " in os.read(sys.stdin.fileno(), 1024)
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def main(arguments: list[str]) -> None:
    terminal.run_verbs("arm", [stop, resume, clear, home, move, hold], arguments)
