"""How a command reaches the running graph. ROS is imported only then, since other commands work without it."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from robostage import extras
from robostage.jobs import children

if TYPE_CHECKING:
    from robostage.nodes.client import Client

_TEARDOWN_S = 10  # Fast DDS can deadlock when a peer leaves at the wrong instant


@contextlib.contextmanager
def connect(network: bool) -> Iterator["Client"]:
    extras.require("ros")
    from robostage.nodes.client import Client

    with contextlib.ExitStack() as stack:
        stack.callback(children.die_within, 0)
        client = stack.enter_context(Client(network=network))
        stack.callback(children.die_within, _TEARDOWN_S)
        stack.callback(sys.stdout.flush)
        yield client
