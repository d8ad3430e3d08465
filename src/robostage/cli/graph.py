"""How a command reaches the running graph. ROS is imported only then, since other commands work without it."""

from typing import TYPE_CHECKING

from robostage import extras

if TYPE_CHECKING:
    from robostage.nodes.client import Client


def connect(network: bool) -> "Client":
    extras.require("ros")
    from robostage.nodes.client import Client

    return Client(network=network)
