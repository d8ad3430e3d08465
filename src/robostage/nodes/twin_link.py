"""The topics that join the twin's devices into one world. They hold its true state, so no take records them.

Their stamps are monotonic time: the simulated world, like the real one, takes no notice of the system clock.
"""

from collections.abc import Callable

from robostage.geometry.arrays import Floats
from robostage.messages import types as msg
from robostage.messages.topics import LATCHED, Delivery, Topic
from robostage.nodes.wire import Wire
from robostage.rig.loader import Lab
from robostage.twin.history import History

STATE = Topic("/twin/state", msg.JointState)
LIGHT = Topic("/twin/light", msg.TimeReference, Delivery(latched=True, depth=32))  # all of a take's edges
REFEREE_STATUS = Topic("/twin/referee", msg.DiagnosticArray, LATCHED)
RESET = "/twin/reset"


def follow(
    node: Wire,
    lab: Lab,
    on_state: Callable[[float, Floats], None],
    on_light: Callable[[float, bool], None] = lambda *_: None,
    history: History | None = None,
) -> History:
    """The twin's last second, kept up to date before each callback. It begins once the light is known."""
    history = history or History(keep_s=1.0)

    def receive_state(message: msg.JointState) -> None:
        if history.light_edges or lab.rig.light is None:
            time_s = msg.to_ns(message.header.stamp) / 1e9
            history.add(time_s, message.position)
            on_state(time_s, message.position)

    def receive_light(message: msg.TimeReference) -> None:
        edge = msg.to_ns(message.time_ref) / 1e9, message.source == "on"
        history.light_edges.append(edge)
        on_light(*edge)

    node.subscribe(STATE, receive_state)
    node.subscribe(LIGHT, receive_light)
    return history
