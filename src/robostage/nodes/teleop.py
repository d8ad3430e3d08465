"""The hand controller in, /command/teleop out."""

import time

from robostage.control.teleop import Teleop
from robostage.errors import RefusedError
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level, health_of
from robostage.nodes.base import RigNode


class TeleopNode(RigNode):
    name = "teleop"

    def __init__(self) -> None:
        super().__init__()
        scale = self.parameter("scale", 1.0, "Metres that the tool moves for each metre of the hand, from 0.1 to 2")
        if not 0.1 <= scale <= 2:
            raise RefusedError(f"the parameter scale is {scale:g}. Give one from 0.1 to 2")
        self._names = self.lab.robot.joint_names
        self._teleop = Teleop(self.lab.robot, scale)
        self._stopped = True
        self._wish = self.publisher(topics.WISHES["teleop"])
        self.subscribe(topics.CONTROLLER_POSE, self._on_pose, topics.NEWEST)
        self.subscribe(topics.CONTROLLER_BUTTONS, self._on_buttons, topics.NEWEST)
        self.subscribe(topics.ARM_COMMAND, self._on_command, topics.NEWEST)
        self.subscribe(topics.SAFETY_STATUS, self._on_safety)

    def _on_pose(self, message: msg.PoseStamped) -> None:
        if self._stopped:
            self._teleop.let_go()
        if (wish := self._teleop.on_pose(time.monotonic(), motion.pose_of(message))) is not None:
            self._wish.send(motion.joint_point(time.time_ns(), self._names, wish))

    def _on_buttons(self, message: msg.Joy) -> None:
        self._teleop.on_buttons(time.monotonic(), *motion.clutch_and_trigger_of(message))

    def _on_command(self, message: msg.JointTrajectory) -> None:
        if (commanded := motion.target_of(message, self._names)) is not None:
            self._teleop.on_command(time.monotonic(), commanded)

    def _on_safety(self, message: msg.DiagnosticArray) -> None:
        self._stopped = health_of(message)["state"] == "stopped"

    def health(self) -> Health:
        if not self._teleop.hears_controller(time.monotonic()):
            return Health("no controller", Level.WARN)
        return Health("clutched" if self._teleop.engaged else "ready")


NODE = TeleopNode
