"""The twin's hand controller, held by the scripted hand until someone at the console takes it."""

import time

from std_srvs.srv import Trigger

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level, health_of
from robostage.nodes import twin_link
from robostage.nodes.pendant import PendantNode
from robostage.twin.hand import ScriptedHand
from robostage.twin.world import World

DEMONSTRATE = "/controller/demonstrate"
_PAUSE_S = 0.5


class ControllerNode(PendantNode):
    name = "controller"
    status_topic = topics.CONTROLLER_STATUS
    samples_at_once = False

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
        self._reset = self.ros.create_client(Trigger, twin_link.RESET)
        self.subscribe(topics.SAFETY_STATUS, lambda message: self._on_safety(health_of(message)))
        self.serve(DEMONSTRATE, self._demonstrate)
        self.serve("/controller/rest", self._rest)
        twin_link.follow(self, self.lab, self._on_state)

    def _on_safety(self, safety: Health) -> None:
        self._arm_is_free = safety["state"] != "stopped"

    def _on_jog(self, message: msg.Joy) -> None:
        super()._on_jog(message)
        if self._pendant.driver(time.monotonic()) is not None and not self._sampling:
            self._rest()
            self._set_sampling(True)
            self.report()

    def _on_state(self, time_s: float, state: Floats) -> None:
        if self._sampling and self._hand:
            return
        self._world.set_state(state)
        hand = self._hand = self._hand or ScriptedHand(self._world.truth)
        was_busy = hand.busy
        self._send(*hand.sample(time_s))
        if was_busy and not hand.busy:
            self._demonstrations, self._succeeded = self._demonstrations + 1, self._world.succeeded
            self.report()
        if was_busy or not self._arm_is_free or not self._pose.listeners:
            self._idle_since_s = time_s
        elif self._repeat and time_s - self._idle_since_s > _PAUSE_S:
            if self._scene_is_used:
                self._reset.call_async(Trigger.Request())
            else:
                hand.demonstrate(self._world.task.script)
            self._scene_is_used, self._idle_since_s = not self._scene_is_used, time_s

    def _rest(self) -> str:
        if self._hand:
            self._hand.let_go()
        return "resting"

    def _demonstrate(self) -> str:
        if self._hand is None or self._hand.busy:
            raise RefusedError("the hand is busy, or can't see the twin yet")
        if self._pendant.driver(time.monotonic()) is not None:
            raise RefusedError("someone is driving from the console")
        self._set_sampling(False)
        self._hand.demonstrate(self._world.task.script)
        return "demonstrating"

    def health(self) -> Health:
        if self._hand is None:
            return Health("waiting for the twin", Level.WARN)
        values = {"demonstrations": str(self._demonstrations), "succeeded": str(self._succeeded).lower()}
        values["taken_over"] = str(bool(self._sampling)).lower()
        doing = "the console has the arm" if self._sampling else "demonstrating" if self._hand.busy else "resting"
        return Health(doing, values=values)


NODE = ControllerNode
