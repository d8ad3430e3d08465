"""The hand controller in. Out go /command/teleop, the buttons' requests, and a buzz at a boundary."""

import time

from robostage.control.teleop import Teleop
from robostage.control.wishes import STALE_S
from robostage.errors import RefusedError
from robostage.jobs import priority
from robostage.messages import motion, stamps, topics
from robostage.messages import types as msg
from robostage.messages.health import NEEDS_BUTTON, Health, Level
from robostage.messages.motion import Buttons
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Commanded, Request, Services, Status
from robostage.rig.urdf import WORLD

_SERVICES = {"start": "/take/start", "stop": "/take/stop", "discard": "/take/discard", "move": "/planner/home"}
_BUZZ_PERIOD_S = 0.03
_REFUSAL_BUZZ_S = 0.4


class TeleopNode(RigNode):
    name = "teleop"
    status_topic = topics.TELEOP_STATUS
    schedule = priority.run_first

    def __init__(self) -> None:
        super().__init__()
        self._names = self.lab.robot.joint_names
        self._teleop = Teleop(self.lab)
        self._services = Services(self, [*_SERVICES.values(), "/planner/cancel"])
        self._requests: list[Request] = []
        self._buttons: Buttons | None = None
        self._stamp_ns, self._was_engaged, self._is_homing, self._refused_s = 0, False, False, 0.0
        self._wish = self.publisher(topics.WISHES["teleop"])
        self._move_button = self.publisher(topics.MOVE_BUTTON)
        self._feedback = self.publisher(topics.FEEDBACK)
        self._safety = Status(self, topics.SAFETY_STATUS)
        self.subscribe(topics.CONTROLLER_POSE, self._on_pose, topics.NEWEST)
        self.subscribe(topics.CONTROLLER_BUTTONS, self._on_buttons, topics.NEWEST)
        self._command = Commanded(self)
        self.every(_BUZZ_PERIOD_S, self._give_feedback)

    def _on_pose(self, message: msg.PoseStamped) -> None:
        # A pose with an old or repeated stamp is no measurement of the present, however often it is sent.
        stamp_ns, last_ns = msg.to_ns(message.header.stamp), self._stamp_ns
        self._stamp_ns = stamp_ns
        if stamp_ns == last_ns or abs(stamps.age_s(message.header)) > STALE_S:
            return
        if self._safety["state"] in ("", "stopped"):
            self._teleop.let_go("the arm is stopped")
        elif self._teleop.engaged and self._safety["holding_because"] not in ("", NEEDS_BUTTON):
            self._teleop.let_go(self._safety["holding_because"])
        if (commanded := self._command.target(self._names)) is not None:
            self._teleop.on_command(self._command.heard_s, commanded)
        wish = self._teleop.on_pose(time.monotonic(), motion.pose_of(message), message.header.frame_id == WORLD)
        if wish is not None:
            self._wish.send(motion.joint_point(time.time_ns(), self._names, wish))
        self._release_if_done()

    def _on_buttons(self, message: msg.Joy) -> None:
        if abs(stamps.age_s(message.header)) > STALE_S:
            return
        buttons = motion.buttons_of(message)
        before, self._buttons = self._buttons or buttons, buttons  # one that is down at the start was not pressed
        self._teleop.on_buttons(time.monotonic(), buttons)
        self._release_if_done()
        if buttons.move or before.move:
            self._move_button.send(motion.held(time.time_ns(), buttons.move))
        for button, service in _SERVICES.items():
            # While another program is waiting for it, the move button runs that one and doesn't home the arm.
            taken = button == "move" and self._safety["holding_because"] == NEEDS_BUTTON
            if getattr(buttons, button) and not getattr(before, button) and not taken:
                self._ask(service)
                self._is_homing |= button == "move"
        if self._is_homing and not buttons.move:
            self._is_homing = False
            self._ask("/planner/cancel")

    def _release_if_done(self) -> None:
        if self._was_engaged and not self._teleop.engaged:
            self._wish.send(motion.release(time.time_ns()))
        self._was_engaged = self._teleop.engaged

    def _ask(self, service: str) -> None:
        request = self._services.trigger(service)
        request.done()
        self._requests.append(request)

    def _give_feedback(self) -> None:
        for request in [each for each in self._requests if each.done() or not each.offered]:
            self._requests.remove(request)
            try:
                request.answer()
            except RefusedError as error:
                self.log.warning(str(error))
                self._refused_s = time.monotonic()
        if time.monotonic() - self._refused_s < _REFUSAL_BUZZ_S:
            self._feedback.send(motion.rumble(1.0))
        elif self._teleop.engaged and self._safety["boundary"]:
            self._feedback.send(motion.rumble(0.5))

    def health(self) -> Health:
        teleop = self._teleop
        values = {"yaw_deg": "" if teleop.yaw_deg is None else f"{teleop.yaw_deg:.1f}"}
        if not teleop.hears_controller(time.monotonic()):
            return Health("no controller with present stamps", Level.WARN, values)
        if teleop.problem and self._buttons and self._buttons.clutch:
            return Health(f"press the clutch afresh: {teleop.problem}", Level.WARN, values)
        aligned = f", with controller.yaw_deg: {values['yaw_deg']}" if values["yaw_deg"] else ""
        return Health("clutched" if teleop.engaged else f"ready{aligned}", values=values)


NODE = TeleopNode
