"""Cameras and joint states in, /command/policy out. It drives from /policy/start, or from the start of a take."""

import functools
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, cast

from rcl_interfaces.msg import SetParametersResult

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.jobs import priority
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Status
from robostage.policy.card import cameras_for
from robostage.policy.observations import Observation
from robostage.policy.pilot import EXECUTED_STEPS, Pilot
from robostage.policy.runtime import Device, Policy, rehearse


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
        if self._device not in ("auto", "cpu", "cuda") or self._executed < 1 or not 0 <= self._delay_s <= 10:
            raise RefusedError("device is auto, cpu or cuda, executed_steps 1 or more, and delay_s from 0 to 10")
        self._worker = ThreadPoolExecutor(1, initializer=priority.run_thread_normally)
        self._coming = deque[Future[tuple[float, float, Floats]]]()
        self._subscriptions: list[Any] = []
        self._is_running = self._was_wishing = False
        self._rollouts, self._inference_ms, self._ended_because, self._take_state = 0, 0.0, "", ""
        self._command, self._timer, self._take_id = b"", None, ""
        self._wish = self.publisher(topics.WISHES["policy"])
        self._load(file)
        self._safety, self._take = Status(self, topics.SAFETY_STATUS), Status(self, topics.TAKE_STATUS, self._on_take)
        self.subscribe(topics.JOINT_STATES, self._on_joints, topics.NEWEST)
        self.subscribe_bytes(topics.ARM_COMMAND.name, topics.ARM_COMMAND.type_name, self._on_command, topics.NEWEST)
        self.ros.add_on_set_parameters_callback(self._on_parameters)
        self.serve("/policy/start", self._start)
        self.serve("/policy/stop", lambda: self._stop(""))

    def _load(self, file: str) -> None:
        policy = Policy(file, cast(Device, self._device))
        try:
            cameras = cameras_for(policy.card, self.lab, self.lab.rig.live_cameras)
        except RefusedError as error:
            raise RefusedError(f"{policy.path} doesn't fit the rig {self.rig_name}: {error}") from error
        rehearse(policy, [camera.size_px for camera in cameras])
        self._policy, self._pilot = policy, Pilot(policy.card, [camera.name for camera in cameras], self._executed)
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
        self._pilot.observations.add_frame(
            view, msg.to_ns(image.header.stamp) / 1e9, functools.partial(_pixels, image, size_px)
        )

    def _on_joints(self, state: msg.JointState) -> None:
        if (positions := motion.in_order(state.name, state.position, self._policy.card.joint_names)) is not None:
            self._pilot.observations.add_joints(msg.to_ns(state.header.stamp) / 1e9, positions)

    def _on_command(self, data: bytes) -> None:
        self._command = data

    def _on_take(self) -> None:
        """A take that is found open, as after a restart of this node or the director, starts nothing."""
        before, self._take_state = self._take_state, self._take["state"]
        if self._take_state == "recording" and self._take["id"] != self._take_id:
            self._take_id = self._take["id"]
            try:
                if before:
                    self._start()
            except RefusedError as error:
                self._stop(str(error))
        elif self._take_state != before and self._take_state != "recording" and before:
            self._stop("")

    def _start(self) -> str:
        if self._safety["state"] in ("", "stopped") or self._safety.age_s > 1:
            raise RefusedError("the arm is stopped. Resume it first")
        if "policy" in self._safety["overridden"]:
            raise RefusedError("the operator has overridden the policy. Resume first")
        self._is_running, self._ended_because, self._rollouts = True, "", self._rollouts + 1
        self._policy.reseed(self._rollouts)
        self._pilot.forget(time.time())
        return "running"

    def _stop(self, why: str) -> str:
        self._is_running, self._ended_because = False, why
        self._coming.clear()
        self._send(None)
        return "stopped"

    def _infer(self, policy: Policy, seen: Observation) -> tuple[float, float, Floats]:
        started_s, targets = time.monotonic(), policy.targets(seen.pixels(), seen.joints)
        self._inference_ms = 1000 * (time.monotonic() - started_s)
        return time.monotonic() + self._delay_s, seen.time_s, targets

    def _tick(self) -> None:
        if not self._is_running or not self._command:
            return
        now_s, pilot, names = time.time(), self._pilot, self._policy.card.joint_names
        if self._safety["state"] == "stopped":
            self._stop("the arm was stopped")
            return
        if (
            "policy" in self._safety["overridden"]
            or self._safety["source"] not in ("", "policy")
            or "must first" in self._safety["holding_because"]
        ):
            pilot.forget(now_s)  # so that it carries on from wherever the arm is left
        try:
            while self._coming and self._coming[0].done() and self._coming[0].result()[0] <= time.monotonic():
                commanded = motion.target_of(msg.deserialise(self._command, topics.ARM_COMMAND.type_name), names)
                _, observed_s, targets = self._coming.popleft().result()
                if commanded is not None:
                    pilot.on_chunk(now_s, observed_s, targets, commanded)
        except RefusedError as error:
            self._stop(str(error))
            return
        if all(each.done() for each in self._coming) and (seen := pilot.due(now_s)):
            self._coming.append(self._worker.submit(self._infer, self._policy, seen))
        self._send(pilot.wish(now_s), now_s)

    def _send(self, wish: tuple[Floats, Floats] | None, now_s: float = 0.0) -> None:
        if wish is not None:
            self._wish.send(motion.joint_path(round(now_s * 1e9), self._policy.card.joint_names, *wish))
        elif self._was_wishing:
            self._wish.send(motion.release(time.time_ns()))
        self._was_wishing = wish is not None

    def health(self) -> Health:
        """It never names the file, so that a trial can be blind."""
        device, problem = self._policy.device, self._pilot.observations.problem(time.time())
        values = {
            "running": str(self._is_running).lower(),
            "device": device,
            "rollouts": str(self._rollouts),
            "waiting": problem,
        }
        values |= {"inference_ms": f"{self._inference_ms:.0f}", "dropped_chunks": str(self._pilot.dropped_chunks)}
        if self._is_running and "policy" in self._safety["overridden"]:
            return Health("overridden, until a resume", Level.WARN, values)
        if why := problem or (self._pilot.holding_because if self._is_running else ""):
            return Health(f"holding: {why}", Level.WARN, values)
        if self._ended_because:
            return Health(f"stopped: {self._ended_because}", Level.WARN, values)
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
