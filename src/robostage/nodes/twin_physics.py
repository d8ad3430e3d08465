"""Runs the twin's physics in real time, inside whichever node stands in for the arm."""

import time
from collections.abc import Callable

from robostage.devices.arm import ArmState
from robostage.geometry.arrays import Floats
from robostage.messages import motion
from robostage.nodes import twin_link
from robostage.nodes.base import RigNode
from robostage.twin.world import World

_STATE_PERIOD_NS = 8_000_000
_MAX_CATCH_UP_NS = 500_000_000


class TwinPhysics:
    def __init__(self, node: RigNode) -> None:
        self._node = node
        self._seed = node.parameter("seed", 0, "Where the twin's objects start. Each /twin/reset adds one")
        self.world = World(node.lab, self._seed % 2**63)

    def run(
        self, period_ns: int, target_at: Callable[[float], Floats], on_state: Callable[[float, ArmState], None]
    ) -> None:
        """Both callbacks are given monotonic time."""
        world, outlet = self.world, self._node.publisher(twin_link.STATE)
        time_ns = time.monotonic_ns() // _STATE_PERIOD_NS * _STATE_PERIOD_NS

        def catch_up() -> None:
            nonlocal time_ns
            now_ns = time.monotonic_ns()
            time_ns = max(time_ns, (now_ns - _MAX_CATCH_UP_NS) // _STATE_PERIOD_NS * _STATE_PERIOD_NS)
            while time_ns + period_ns <= now_ns:
                time_ns += period_ns
                world.target = target_at(time_ns / 1e9)
                world.advance(period_ns / 1e9)
                on_state(time_ns / 1e9, world.arm_state())
                if time_ns % _STATE_PERIOD_NS == 0:
                    outlet.send(motion.joint_state(time_ns, [], world.state()))

        self._node.serve(twin_link.RESET, self._reset)
        self._node.every(period_ns / 1e9, catch_up)

    def _reset(self) -> str:
        self._seed += 1
        self.world.reset_objects(self._seed % 2**63)
        return f"the objects are at the starts of seed {self._seed}"
