"""Cameras and joint states in, /command/policy out. It drives from /policy/start, or from the start of a take."""

import functools
import re
import time
from typing import Any, cast

from rcl_interfaces.msg import SetParametersResult

from robostage.control.wishes import POLICY_PRESENT_S
from robostage.errors import RefusedError
from robostage.geometry.arrays import Pixels
from robostage.jobs import priority
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Commanded, Services, Status
from robostage.policy.card import cameras_for
from robostage.policy.driver import Driver
from robostage.policy.pilot import EXECUTED_STEPS, Pilot
from robostage.policy.runtime import Device, Policy


class PolicyNode(RigNode):
    name = "policy"
    status_topic = topics.POLICY_STATUS
    carries_images = True
    schedule = priority.run_first

    def __init__(self) -> None:
        super().__init__()
        file = self.parameter(
            "policy", "pick_place", "An ONNX file, or a shipped policy. It can change between rollouts", fixed=False
        )
        self._device = self.parameter("device", "auto", "auto, cpu or cuda")
        self._is_raw = self.parameter(
            "raw_images", False, "Whether to take raw images, and not the JPEGs that takes hold"
        )
        self._executed = self.parameter(
            "executed_steps", EXECUTED_STEPS, "How many steps of a chunk pass before the next"
        )
        self._delay_s = self.parameter("delay_s", 0.0, "Added to each inference, to try a policy against latency")
        self._views = self.parameter("views", "", "The cameras to use, between commas. Without it, the policy's own")
        self._spare_views = self.parameter("spare_views", 0, "How many may fall silent before the arm is held")
        self._averaged = self.parameter("averaged", 1, "How many inferences, on warped pictures, make each chunk")
        if self._device not in ("auto", "cpu", "cuda") or self._executed < 1 or not 0 <= self._delay_s <= 10:
            raise RefusedError("device is auto, cpu or cuda, executed_steps 1 or more, and delay_s from 0 to 10")
        self._subscriptions: list[Any] = []
        self._is_running, self._services, self._texts = False, Services(self), dict[str, str]()
        self._rollouts, self._ended_because, self._take_state, self._take_id = 0, "", "", ""
        self._command, self._timer, self._ticked_s = Commanded(self), None, 0.0
        self._wish = self.publisher(topics.WISHES["policy"])
        self._verdict = Status(self, topics.VERDICT)
        self._load(file)
        self._services.set_parameters("director", {})  # so that the service is found before it is needed
        self._safety, self._take = Status(self, topics.SAFETY_STATUS), Status(self, topics.TAKE_STATUS, self._on_take)
        self.subscribe(topics.JOINT_STATES, self._on_joints, topics.NEWEST)
        self.ros.add_on_set_parameters_callback(self._on_parameters)
        self.serve("/policy/start", self._start)
        self.serve("/policy/stop", lambda: self._stop(""))

    def _load(self, file: str) -> None:
        policy = Policy(file, cast(Device, self._device), averaged=self._averaged)
        try:
            cameras = cameras_for(
                policy.card, self.lab, self.lab.rig.live_cameras, self._views.replace(",", " ").split()
            )
            names = [camera.name for camera in cameras]
            pilot = Pilot(policy.card, names, self._executed, self._spare_views)
        except RefusedError as error:
            raise RefusedError(f"{policy.path} doesn't fit the rig {self.rig_name}: {error}") from error
        if lacking := [view.name for view in policy.card.views if view.name not in names]:
            self.log.warning(
                f"the policy runs on {', '.join(names)}, without {', '.join(lacking)} that it learned from"
            )
        calibrated = self.lab.calibration().cameras
        self._driver = Driver(policy, pilot, [calibrated[camera.name] for camera in cameras], self._delay_s)
        self._names, self._cameras = policy.card.joint_names, names
        while self._subscriptions:
            self.ros.destroy_subscription(self._subscriptions.pop())
        for view, camera in enumerate(cameras):
            own = topics.CameraTopics(camera.name)
            topic: topics.Topic[Any] = own.colour if self._is_raw else own.jpeg
            self._subscriptions.append(
                self.subscribe(topic, functools.partial(self._on_image, view, camera.size_px), topics.NEWEST)
            )
        if self._timer:
            self.ros.destroy_timer(self._timer)
        self._timer = self.every(1 / policy.card.rate_hz, self._tick)

    def _on_parameters(self, parameters: list[Any]) -> Any:
        try:
            for file in (each.value for each in parameters if each.name == "policy"):
                if self._is_running:
                    raise RefusedError("the policy is running. Stop it first")
                self._load(file)
        except RefusedError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _on_image(self, view: int, size_px: tuple[int, int], image: msg.Image | msg.CompressedImage) -> None:
        self._driver.pilot.observations.add_frame(
            view, msg.to_ns(image.header.stamp) / 1e9, functools.partial(_pixels, image, size_px)
        )

    def _on_joints(self, state: msg.JointState) -> None:
        if (positions := motion.in_order(state.name, state.position, self._names)) is not None:
            self._driver.pilot.observations.add_joints(msg.to_ns(state.header.stamp) / 1e9, positions)

    def _on_take(self) -> None:
        """A take that is found open, as after a restart of this node or the director, starts nothing."""
        before, self._take_state = self._take_state, self._take["state"]
        if self._take_state == "recording" and self._take["id"] != self._take_id:
            self._take_id = self._take["id"]
            try:
                if before:
                    self._start()
                    policy, tasks = self._driver.policy, self._driver.policy.card.tasks
                    self._describe_take(
                        {"operator": f"policy {policy.digest}", "task": tasks[0] if len(tasks) == 1 else ""}
                    )
            except RefusedError as error:
                self._stop(str(error))
        elif self._take_state != before and self._take_state != "recording" and before:
            self._stop("")
        if self._take_state == "idle" != before:
            self._describe_take({})

    def _describe_take(self, texts: dict[str, str]) -> None:
        """What a person has typed stays. What this node gave before, perhaps before a restart, doesn't."""
        if re.fullmatch("policy [0-9a-f]{16}", self._take["operator"]):
            self._texts["operator"] = self._take["operator"]
        free = [name for name in ("operator", "task") if self._take[name] in ("", self._texts.get(name))]
        self._texts = {name: texts.get(name, "") for name in free}
        if changes := {name: text for name, text in self._texts.items() if text != self._take[name]}:
            self._services.set_parameters("director", changes).done()

    def _misplaced(self) -> str:
        moved = ", ".join(name for name in self._verdict["displaced_cameras"].split() if name in self._cameras)
        if not moved or self._driver.policy.card.encoder == "arbitrary":
            return ""
        return (
            f"{moved} has moved since it was calibrated, or is covered. `robostage calibration check TAKE --out FILE` "
            "places it again. Name that file as the rig's calibration, and launch again"
        )

    def _start(self) -> str:
        if why := self._misplaced():
            raise RefusedError(why)
        if self._safety["state"] in ("", "stopped") or self._safety.age_s > 1:
            raise RefusedError("the arm is stopped. Resume it first")
        if "policy" in self._safety["overridden"]:
            raise RefusedError("the operator has overridden the policy. Resume first")
        self._is_running, self._ended_because, self._rollouts = True, "", self._rollouts + 1
        self._ticked_s = time.monotonic()
        self._driver.begin(time.time(), self._rollouts)
        return "running"

    def _stop(self, why: str) -> str:
        if self._is_running:
            self._wish.send(motion.release(time.time_ns()))
        self._is_running, self._ended_because = False, why
        return "stopped"

    def _tick(self) -> None:
        if not self._is_running or (commanded := self._command.target(self._names)) is None:
            return
        now_s, safety = time.time(), self._safety
        ticked_s, self._ticked_s = self._ticked_s, time.monotonic()
        if safety["state"] == "stopped" or self._ticked_s - ticked_s > 0.8 * POLICY_PRESENT_S:
            # After so long a silence, the filter may have let someone drive without counting it as a takeover.
            self._stop("the arm was stopped" if safety["state"] == "stopped" else "its node stalled")
            return
        if why := self._misplaced():
            self._stop(why)
            return
        if (
            "policy" in safety["overridden"]
            or safety["source"] not in ("", "policy")
            or "must first" in safety["holding_because"]
        ):
            self._driver.pilot.forget(now_s)  # so that it carries on from wherever the arm is left
        try:
            # A hold names the joints, so the filter knows that whoever drives now overrides a policy.
            ahead_s, points = self._driver.wish(now_s, commanded) or (motion.NONE, motion.NONE)
            self._wish.send(motion.joint_path(round(now_s * 1e9), self._names, ahead_s, points))
        except RefusedError as error:
            self._stop(str(error))

    def health(self) -> Health:
        """It never names the file, so that a trial can be blind."""
        device, problem = self._driver.policy.device, self._driver.pilot.observations.problem(time.time())
        values = {
            "running": str(self._is_running).lower(),
            "device": device,
            "digest": self._driver.policy.digest,
            "rollouts": str(self._rollouts),
            "waiting": problem,
            "cameras": " ".join(self._cameras),
        }
        values |= {
            "inference_ms": f"{self._driver.inference_ms:.0f}",
            "dropped_chunks": str(self._driver.pilot.dropped_chunks),
        }
        if self._is_running and "policy" in self._safety["overridden"]:
            return Health("overridden, until a resume", Level.WARN, values)
        if why := problem or (self._driver.pilot.holding_because if self._is_running else ""):
            return Health(f"holding: {why}", Level.WARN, values)
        if self._ended_because:
            return Health(f"stopped: {self._ended_because}", Level.WARN, values)
        if silent := self._driver.pilot.observations.silent(time.time()):
            return Health(f"doing without {', '.join(silent)}", Level.WARN, values)
        return Health(
            f"{'running' if self._is_running else 'ready'} on the {'GPU' if device == 'cuda' else 'CPU'}", values=values
        )

    def wind_down(self) -> bool:
        self._stop("")
        return True


def _pixels(image: msg.Image | msg.CompressedImage, size_px: tuple[int, int]) -> Pixels:
    try:
        rgb = images.rgb_of(image)
    except Exception as error:  # each encoding fails in its own way
        raise RefusedError(f"an image of {image.header.frame_id} can't be decoded ({error})") from error
    if rgb.shape[1::-1] != size_px:
        raise RefusedError(
            f"the images of {image.header.frame_id} are {rgb.shape[1]}x{rgb.shape[0]}, and not the rig's "
            f"{size_px[0]}x{size_px[1]}"
        )
    return rgb


NODE = PolicyNode
