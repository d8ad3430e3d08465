"""The emulated control box of a rig that has one. For any other rig this node exits at once."""

from collections.abc import Callable
from functools import partial

from robostage.devices.arm import ArmState
from robostage.jobs import priority
from robostage.messages import motion
from robostage.messages import types as msg
from robostage.messages.health import Health
from robostage.messages.topics import Delivery, Topic
from robostage.nodes import isolation
from robostage.nodes.base import NotNeededError, RigNode

SERVO_TARGETS = Topic("/twin/servo", msg.JointState, Delivery(depth=1000))
"""Each target that reached the box, stamped with the monotonic time at which it did."""


class ControlBoxNode(RigNode):
    name = "control_box"
    schedule = priority.run_first

    def __init__(self) -> None:
        super().__init__()
        arm = self.lab.rig.arm
        if not arm.emulated:
            raise NotNeededError
        from robostage.nodes.twin_physics import TwinPhysics
        from robostage.twin.control_box import COLLISION, ControlBox

        physics, self._address = TwinPhysics(self), str(arm.box_address(isolation.current_domain()))
        box = self._box = ControlBox(self._address, arm.port, physics.world.arm_state())
        self._servo_targets = self.publisher(SERVO_TARGETS)
        faults: dict[str, Callable[[], None]] = {
            "press_stop": box.press_stop_button,
            "release_stop": partial(setattr, box, "stop_button_is_in", False),
            "collide": partial(box.fault, COLLISION),
            "fail_gripper": partial(box.fail_gripper, 11),
            "stall": partial(box.stall, 0.19),
            "mute": partial(box.mute, 0.5),
            "disconnect": box.disconnect,
        }
        for name, inject in faults.items():
            self.serve(f"/control_box/{name}", partial(self._inject, inject))
        physics.run(4_000_000, lambda _: box.target, self._on_state)

    def _inject(self, fault: Callable[[], None]) -> str:
        fault()
        return "done"

    def _on_state(self, time_s: float, state: ArmState) -> None:
        self._box.report(time_s, state)
        while self._box.servo_log:
            arrived_ns, target = self._box.servo_log.popleft()
            if self._servo_targets.listeners:
                self._servo_targets.send(motion.joint_state(arrived_ns, [], target))

    def health(self) -> Health:
        values = {"state": str(self._box.state), "mode": str(self._box.mode), "error": str(self._box.error)}
        return Health(f"listening on {self._address}", values=values)

    def wind_down(self) -> bool:
        return self.ending_for(1.0)  # longer than the arm's node, which is still braking


NODE = ControlBoxNode
