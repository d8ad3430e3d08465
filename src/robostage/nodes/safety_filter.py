"""The only publisher of /arm/command."""

import time
from functools import partial

from robostage.control.safety import RATE_HZ, SafetyFilter
from robostage.control.wishes import STALE_S, Wish
from robostage.errors import RefusedError
from robostage.jobs import priority
from robostage.messages import motion, stamps, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level, diagnostics, health_of
from robostage.nodes.awaiting import Awaiter
from robostage.nodes.base import RigNode
from robostage.nodes.publisher_watch import PublisherWatch

_FORGETTING_S = 6.0  # for DDS to notice that a killed publisher has gone


class SafetyFilterNode(RigNode):
    name = "safety_filter"
    status_topic = topics.SAFETY_STATUS
    schedule = priority.run_first

    def __init__(self) -> None:
        super().__init__()
        self._names = self.lab.robot.joint_names
        self._filter = SafetyFilter(self.lab)
        self._arm: Health | None = None
        self._stops_asked, self._commanding = 0, False
        self._source: str | None = None
        self._command = self.publisher(topics.ARM_COMMAND)
        self._events = self.publisher(topics.SAFETY_EVENTS)
        self.subscribe(topics.ARM_STATUS, lambda message: self._on_arm(health_of(message)))
        self._joints = self.subscribe(topics.JOINT_STATES, self._on_joints, topics.NEWEST)
        self.subscribe(topics.MOVE_BUTTON, self._on_button, topics.NEWEST)
        self._wishes = {
            source: self.subscribe(topic, partial(self._on_wish, source), topics.NEWEST)
            for source, topic in topics.WISHES.items()
        }
        self._watches = {source: PublisherWatch(self, topic.name) for source, topic in topics.WISHES.items()}
        self._awaiter = Awaiter(self, ["/arm/stop", "/arm/resume"])
        self.serve("/safety/stop", self._stop)
        self._awaiter.serve("/safety/resume", lambda: self._resume(self._stops_asked))
        self.every(1 / RATE_HZ, self._step)
        self.every(0.02, self._watch_publishers)

    def _on_arm(self, arm: Health) -> None:
        now_s, before, self._arm = time.monotonic(), self._arm, arm
        if before is None:
            self._filter.opening_m = float(arm["gripper_target_m"]) if arm["gripper_target_m"] else None
            # Only a twin that nothing has commanded yet starts free to move. So a restarted filter stays stopped.
            if self.lab.rig.arm.driver == "twin" and arm["commanded"] == "false" and not self._stops_asked:
                self._filter.resume(now_s)
        elif before["process"] != arm["process"]:
            self._filter.stop(now_s, "the arm's node restarted")
        self._filter.on_arm(now_s, arm["problem"])

    def _on_joints(self, message: msg.JointState) -> None:
        now_s, age_s = time.monotonic(), stamps.age_s(message.header)
        measured = motion.in_order(message.name, message.position, self._names)
        if self._joints.get_publisher_count() > 1:  # there is no telling whose this is
            self._filter.stop(now_s, f"{topics.JOINT_STATES.name} has a second publisher")
        elif measured is None or abs(age_s) > 1:
            self._filter.reject(now_s, "joints", "a joint state is incomplete, not finite, or not of the present")
        elif self._arm is not None:
            self._filter.on_joints(now_s - max(age_s, 0.0), measured)

    def _on_button(self, message: msg.Joy) -> None:
        held = len(message.buttons) > 0 and bool(message.buttons[0]) and abs(stamps.age_s(message.header)) < STALE_S
        self._filter.on_button(time.monotonic(), held)

    def _on_wish(self, source: str, message: msg.JointTrajectory) -> None:
        times_s = [msg.to_ns(point.time_from_start) / 1e9 for point in message.points]
        wish = Wish(
            stamps.age_s(message.header), message.joint_names, times_s, [point.positions for point in message.points]
        )
        self._filter.on_wish(time.monotonic(), source, wish)

    def _step(self) -> None:
        command, stamp_ns = self._filter.step(time.monotonic()), time.time_ns()
        if command is not None:
            self._command.send(motion.joint_point(stamp_ns, self._names, command))
            self._commanding = True
        interventions = self._filter.interventions.read()
        for kind, reason in interventions:
            level = Level.OK if kind == "resume" else Level.WARN
            self._events.send(diagnostics(stamp_ns, self.name, Health(reason, level, {"kind": kind})))
        if interventions or self._source != self._filter.source:
            self._source = self._filter.source
            self.report()

    def _intruder(self) -> str:
        crowded = [t.name for t in (topics.ARM_COMMAND, topics.JOINT_STATES) if self.ros.count_publishers(t.name) > 1]
        return f"{crowded[0]} has a second publisher" if crowded else ""

    def _watch_publishers(self) -> None:
        if intruder := self._intruder():
            self._filter.stop(time.monotonic(), intruder)
        for source, watch in self._watches.items():
            if self._filter.is_playing_ahead(time.monotonic(), source) and (
                watch.one_has_died() or not self._wishes[source].get_publisher_count()
            ):
                self._filter.release(source)
                self._filter.interventions.note(time.monotonic(), "hold", f"the {source} publisher has gone")

    def _stop(self) -> str:
        self._stops_asked += 1
        self._filter.stop(time.monotonic(), "/safety/stop was called")
        return "stopped"

    async def _resume(self, stops_asked: int) -> str:
        """`stops_asked` is the count when the request arrived. Any stop after that stands."""
        until = self._awaiter.until
        if not await until(lambda: not self._intruder(), _FORGETTING_S):
            raise RefusedError(f"{self._intruder()}. Stop that program first")
        if self._filter.stopped_because:
            # The arm may still count an earlier process of this node.
            await until(lambda: self._arm is not None and self._arm["command_publishers"] == "1", _FORGETTING_S)
            await until(lambda: self._filter.at_rest, 5.0)
            if not await until(lambda: not self._filter.arm_is_elsewhere, 0.5):
                await self._awaiter.call(self._awaiter.services.trigger("/arm/stop"))
                await until(lambda: not self._filter.arm_is_elsewhere, 1.0)
            if self._stops_asked == stops_asked:
                await self._awaiter.call(self._awaiter.services.trigger("/arm/resume"))
            if not await until(self._arm_is_ready, 2.0):
                raise RefusedError((self._arm and self._arm["problem"]) or "the arm is silent")
        if self.ending or self._stops_asked != stops_asked:
            raise RefusedError("a stop came in the meantime")
        self._filter.resume(time.monotonic())
        return "resumed"

    def _arm_is_ready(self) -> bool:
        return self._arm is not None and not self._arm["problem"] and self._filter.hears_arm(time.monotonic())

    def health(self) -> Health:
        safety, now_s = self._filter, time.monotonic()
        values = {
            "state": "stopped" if safety.stopped_because else "following" if safety.source else "holding",
            "source": safety.source or "",
            "holding_because": safety.holding_because,
            "boundary": safety.interventions.ongoing(now_s, "boundary"),
            "overridden": " ".join(sorted(safety.overridden)),
            "rejected": str(safety.rejected.total()),
        }
        if board := self.lab.rig.board:
            values["board"] = board.model_dump_json()
        if arm_problem := self._arm and self._arm["problem"]:
            return Health(f"stopped: {arm_problem}", Level.WARN, values)
        if not self._commanding:
            return Health("waiting for the arm", Level.WARN, values)
        if safety.stopped_because:
            return Health(f"stopped, because {safety.stopped_because}. Run `robostage arm resume`", Level.WARN, values)
        if rejection := safety.interventions.ongoing(now_s, "rejected"):
            return Health(f"rejected {rejection}", Level.WARN, values)
        if problem := safety.holding_because or values["boundary"]:
            return Health(problem, Level.WARN, values)
        doing = f"following {safety.source}" if safety.source else "holding"
        return Health(
            doing + (". The policy is out until a resume" if "policy" in safety.overridden else ""), values=values
        )

    def wind_down(self) -> bool:
        self._stops_asked += 1
        self._filter.stop(time.monotonic(), "the graph is shutting down")
        return self._filter.at_rest and self.ending_for(0.1)


NODE = SafetyFilterNode
