"""The twin's hand controller, held by the scripted hand."""

import time

from std_srvs.srv import Trigger

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import motion, topics
from robostage.messages.health import Health, Level, health_of
from robostage.nodes import twin_link
from robostage.nodes.base import RigNode
from robostage.rig.urdf import WORLD
from robostage.twin.hand import ScriptedHand
from robostage.twin.world import World

DEMONSTRATE = "/controller/demonstrate"
_PAUSE_S = 0.5


class ControllerNode(RigNode):
    name = "controller"
    status_topic = topics.CONTROLLER_STATUS
    runs_first = True

    def __init__(self) -> None:
        super().__init__()
        if not self.lab.rig.simulated:
            raise RefusedError("the scripted hand only drives the twin. For a real rig, give teleop:=vive")
        self._repeat = self.parameter("repeat", True, f"Demonstrate and reset the scene for ever, not on {DEMONSTRATE}")
        self._world = World(self.lab)
        self._hand: ScriptedHand | None = None
        self._arm_is_free = self._scene_is_used = False
        self._demonstrations, self._succeeded = 0, False
        self._idle_since_s = time.monotonic()
        self._pose = self.publisher(topics.CONTROLLER_POSE)
        self._buttons = self.publisher(topics.CONTROLLER_BUTTONS)
        self._reset = self.ros.create_client(Trigger, twin_link.RESET)
        self.subscribe(topics.SAFETY_STATUS, lambda message: self._on_safety(health_of(message)))
        self.serve(DEMONSTRATE, self._demonstrate)
        twin_link.follow(self, self.lab, self._on_state)

    def _on_safety(self, safety: Health) -> None:
        self._arm_is_free = safety["state"] != "stopped"

    def _on_state(self, time_s: float, state: Floats) -> None:
        self._world.set_state(state)
        truth = self._world.truth()
        hand = self._hand = self._hand or ScriptedHand(truth)
        was_busy, sample, stamp_ns = hand.busy, hand.sample(time_s, truth), time.time_ns()
        self._buttons.send(motion.joy(stamp_ns, sample.buttons))
        self._pose.send(motion.pose_stamped(stamp_ns, WORLD, sample.world_from_hand))
        if was_busy and not hand.busy:
            self._demonstrations, self._succeeded = self._demonstrations + 1, truth.succeeded
            self.report()
        if was_busy or not self._arm_is_free or not self._pose.listeners:
            self._idle_since_s = time_s
        elif self._repeat and time_s - self._idle_since_s > _PAUSE_S:
            if self._scene_is_used:
                self._reset.call_async(Trigger.Request())
            else:
                hand.demonstrate()
            self._scene_is_used, self._idle_since_s = not self._scene_is_used, time_s

    def _demonstrate(self) -> str:
        if self._hand is None or self._hand.busy:
            raise RefusedError("the hand is busy, or can't see the twin yet")
        self._hand.demonstrate()
        return "demonstrating"

    def health(self) -> Health:
        if self._hand is None:
            return Health("waiting for the twin", Level.WARN)
        values = {"demonstrations": str(self._demonstrations), "succeeded": str(self._succeeded).lower()}
        return Health("demonstrating" if self._hand.busy else "resting", values=values)


NODE = ControllerNode
