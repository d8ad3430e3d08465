"""The topics that join the twin's devices into one world. They hold its true state, so no take records them.

Their stamps are monotonic time: the simulated world, like the real one, takes no notice of the system clock.
"""

from collections.abc import Callable

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import types as msg
from robostage.messages.topics import Delivery, Topic
from robostage.nodes.base import RigNode
from robostage.twin.history import History

STATE = Topic("/twin/state", msg.JointState)
LIGHT = Topic("/twin/light", msg.TimeReference, Delivery(latched=True, depth=4))
RESET = "/twin/reset"


def require_twin(node: RigNode, what: str) -> None:
    if not node.lab.rig.simulated:
        raise RefusedError(f"{node.lab.path} is a real rig, and this release has {what} only for the twin")


def follow(
    node: RigNode,
    on_state: Callable[[float, Floats], None],
    on_light: Callable[[float, bool], None] = lambda *_: None,
) -> History:
    """The last second of the twin, kept up to date before each callback. It begins once the light is known."""
    history = History(keep_s=1.0)

    def receive_state(message: msg.JointState) -> None:
        if history.light_edges or node.lab.rig.light is None:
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
