"""On the twin, runs the policy's rollouts one after another and scores them, until a person does anything."""

import time
from collections import Counter

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import topics
from robostage.messages.health import Health
from robostage.nodes import twin_link
from robostage.nodes.awaiting import Awaiter
from robostage.nodes.base import NotNeededError, RigNode
from robostage.nodes.peers import Status
from robostage.twin.tasks.catalogue import Score
from robostage.twin.world import World

_SCORING_S, _SETTLE_S, _HOMING_S = 0.05, 0.3, 30.0


class RefereeNode(RigNode):
    name = "referee"
    status_topic = twin_link.REFEREE_STATUS

    def __init__(self) -> None:
        super().__init__()
        if not self.lab.rig.simulated:
            self.ros.destroy_node()
            raise NotNeededError
        self._repeats = self.parameter(
            "repeat", True, "Whether to run rollouts unasked. Otherwise it only scores yours"
        )
        self._world, self._stages = World(self.lab), Counter[str]()
        self._score, self._scored_s, self._rollout = Score(self._world.task), 0.0, ""
        self._awaiter = Awaiter(self, ["/policy/start", "/policy/stop", "/planner/ready", twin_link.RESET])
        self._policy, self._planner = Status(self, topics.POLICY_STATUS), Status(self, topics.PLANNER_STATUS)
        self._safety, self._take = Status(self, topics.SAFETY_STATUS), Status(self, topics.TAKE_STATUS)
        twin_link.follow(self, self.lab, self._on_state)
        self._repeats &= self.lab.rig.arm.driver == "twin"  # an emulated arm, like a real one, moves only when asked
        if self._repeats:
            self._awaiter.start("rollouts", self._run(), self._on_end)

    def _on_state(self, time_s: float, state: Floats) -> None:
        if self._rollout != self._policy["rollouts"]:
            self._rollout, self._score = self._policy["rollouts"], Score(self._world.task)
        if time_s - self._scored_s >= _SCORING_S and self._policy["running"] == "true":
            self._scored_s = time_s
            self._world.set_state(state)
            self._score.update(time_s, self._world.truth)

    def _is_left_alone(self) -> bool:
        is_used = (
            self._take["state"] not in ("", "idle") or self._safety["source"] == "teleop" or self._safety["overridden"]
        )
        return not (is_used or self._safety["state"] == "stopped" or self.ending)

    async def _call(self, service: str) -> str:
        if not self._is_left_alone():
            raise RefusedError("someone has stepped in")
        return await self._awaiter.call(self._awaiter.services.trigger(service))

    async def _run(self) -> str:
        until = self._awaiter.until
        await until(
            lambda: (
                self._policy["device"] != ""
                and not self._policy["waiting"]
                and self._safety["state"] == "holding"
                and self._planner["move"] != ""
            ),
            float("inf"),
        )
        while True:
            before = self._policy["rollouts"]
            await self._call("/policy/start")
            await until(lambda: self._rollout != before, 2.0)  # noqa: B023 (awaited at once)
            await until(lambda: self._score.stage == "place" or not self._is_left_alone(), self._world.task.longest_s)
            await self._call("/policy/stop")
            self._stages[self._score.stage] += 1
            move = await self._call("/planner/ready")
            await until(lambda: (self._planner["move"], self._planner["moving"]) == (move, "false"), _HOMING_S)  # noqa: B023
            await self._call(twin_link.RESET)
            settled_s = time.monotonic() + _SETTLE_S
            await until(lambda: time.monotonic() > settled_s or not self._is_left_alone(), _SETTLE_S)  # noqa: B023

    def _on_end(self, _: bool, why: str) -> None:
        self._repeats = False
        if not self.ending:
            self.log.info(f"no more rollouts are started unasked: {why}. Each take is now one")

    def health(self) -> Health:
        trials, successes = self._stages.total(), self._stages["place"]
        values = {
            "stage": self._score.stage,
            "trials": str(trials),
            "successes": str(successes),
            "repeats": str(self._repeats).lower(),
        }
        return Health(
            f"{successes} of {trials} rollouts succeeded" if self._repeats else f"this rollout: {self._score.stage}",
            values=values,
        )


NODE = RefereeNode
