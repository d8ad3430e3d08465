"""The only publisher of /arm/command."""

import time
from functools import partial

from robostage.control.safety import RATE_HZ, SafetyFilter
from robostage.control.wishes import Wish
from robostage.errors import RefusedError
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level, health_of
from robostage.nodes.base import RigNode


class SafetyFilterNode(RigNode):
    name = "safety_filter"
    status_topic = topics.SAFETY_STATUS

    def __init__(self) -> None:
        super().__init__()
        self._names = self.lab.robot.joint_names
        self._filter = SafetyFilter(self.lab, list(topics.WISHES))
        self._knows_arm = self._stop_was_asked = self._commanding = False
        self._command = self.publisher(topics.ARM_COMMAND)
        self.subscribe(topics.ARM_STATUS, self._on_arm_status)
        self.subscribe(topics.JOINT_STATES, self._on_joints, topics.NEWEST)
        for source, topic in topics.WISHES.items():
            self.subscribe(topic, partial(self._on_wish, source), topics.NEWEST)
        self.serve("/safety/stop", self._stop)
        self.serve("/safety/resume", self._resume)
        self.every(1 / RATE_HZ, self._step)

    def _on_arm_status(self, message: msg.DiagnosticArray) -> None:
        if not self._knows_arm:
            arm, self._knows_arm = health_of(message), True
            self._filter.opening_m = float(arm["gripper_target_m"])
            # Only a twin that nothing has commanded yet starts free to move. So a restarted filter stays stopped.
            if self.lab.rig.simulated and arm["commanded"] == "false" and not self._stop_was_asked:
                self._filter.resume()

    def _on_joints(self, message: msg.JointState) -> None:
        measured = motion.in_order(message.name, message.position, self._names)
        if measured is not None and self._knows_arm:
            self._filter.on_joints(time.monotonic(), measured)

    def _on_wish(self, source: str, message: msg.JointTrajectory) -> None:
        wish = Wish(
            age_s=(time.time_ns() - msg.to_ns(message.header.stamp)) / 1e9,
            names=message.joint_names,
            times_s=[msg.to_ns(point.time_from_start) / 1e9 for point in message.points],
            points=[point.positions for point in message.points],
        )
        self._filter.on_wish(time.monotonic(), source, wish)

    def _step(self) -> None:
        if (command := self._filter.step(time.monotonic())) is not None:
            self._command.send(motion.joint_point(time.time_ns(), self._names, command))
            self._commanding = True

    def _stop(self) -> str:
        self._stop_was_asked = True
        self._filter.stop("/safety/stop was called")
        return "stopped"

    def _resume(self) -> str:
        if self.ending:
            raise RefusedError("the graph is shutting down")
        self._filter.resume()
        return "resumed"

    def health(self) -> Health:
        safety = self._filter
        values = {
            "state": "stopped" if safety.stopped_because else "following" if safety.source else "holding",
            "source": safety.source or "",
            "rejected": str(safety.rejected.total()),
            "last_rejection": safety.last_rejection,
        }
        if not self._commanding:
            return Health("waiting for the arm", Level.WARN, values)
        if safety.stopped_because:
            return Health(f"stopped, because {safety.stopped_because}. Call /safety/resume", Level.WARN, values)
        if problem := safety.holding_because or safety.limiter.obstacle:
            return Health(problem, Level.WARN, values)
        return Health(f"following {safety.source}" if safety.source else "holding", values=values)

    def wind_down(self) -> bool:
        self._stop_was_asked = True
        self._filter.stop("the graph is shutting down")
        return self._filter.at_rest and self.ending_for(0.1)


NODE = SafetyFilterNode
