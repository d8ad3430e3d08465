"""Runs a voxel agent during each take: it looks, and the planner finds a way to its key pose."""

import time
from pathlib import Path

from robostage.control.reach import Leg, Reach
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.hands.agent import SETTLE_S, Agent, Errand
from robostage.messages import motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Status
from robostage.nodes.program import Program
from robostage.nodes.rgbd_feeds import RgbdFeeds
from robostage.rig.frames import world_from_links

_PLAN_LASTS_S = 2.0


class AgentNode(RigNode):
    name = "agent"
    status_topic = topics.AGENT_STATUS
    carries_images = True

    def __init__(self) -> None:
        super().__init__()
        self._agent = Agent(Path(self.parameter("agent", "", "Its ONNX file")).expanduser())
        known = self.lab.calibration()
        self._cameras = [
            camera
            for camera in self.lab.rig.live_cameras
            if camera.has_depth and (camera.simulated or (known.anchored and known.cameras[camera.name].measured))
        ]
        if not self._cameras:
            raise RefusedError("an agent needs a depth camera with a measured pose. Run `robostage launch calibrate`")
        self._reach, self._program, self._feeds = (
            Reach(self.lab),
            Program(self, self.lab),
            RgbdFeeds(self, self._cameras),
        )
        self._errand: Errand | None = None
        self._leg: Leg | None = None
        self._measured: Floats | None = None
        self._take_id: str | None = None
        self._rested_s, self._keys, self._ended_because, self._is_interrupted = 0.0, 0, "", False
        self._take = Status(self, topics.TAKE_STATUS, self._on_take)
        self.subscribe(topics.JOINT_STATES, self._on_joints, topics.NEWEST)
        self.every(0.01, self._advance)

    def _on_joints(self, message: msg.JointState) -> None:
        self._measured = motion.in_order(message.name, message.position, self.lab.robot.joint_names)

    def _on_take(self) -> None:
        """A take that was open before this node started is not its own, so a restart moves nothing."""
        before, self._take_id = self._take_id, self._take["id"] * (self._take["state"] in ("recording", "stopping"))
        if self._take["state"] != "recording":
            self._finish(self._ended_because)
        elif before is not None and before != self._take_id:
            try:
                self._errand = Errand(self._agent, self._reach, self._take["task"])
                self._rested_s, self._keys, self._ended_because = time.monotonic(), 0, ""
            except RefusedError as error:
                self._finish(str(error))

    def _advance(self) -> None:
        if (errand := self._errand) is None:
            return
        try:
            if objection := self._program.objection() or "".join(
                f"{name} is silent" for name in self._feeds.silent[:1]
            ):
                raise RefusedError(objection)
            now_s, commanded = time.monotonic(), self._program.commanded
            if self._leg is None:
                self._look(errand, commanded)
            elif (wish := self._leg.wish(commanded)) is None:
                self._rest(errand.is_done, is_interrupted=False)
            elif not self._program.safety["holding_because"]:
                self._rested_s = now_s
                self._program.send(wish)
            elif now_s - self._rested_s < _PLAN_LASTS_S:
                self._program.send(wish)
            else:  # the scene may change while the move button is up
                self._rest(False, is_interrupted=True)
        except RefusedError as error:
            self._finish(str(error))

    def _look(self, errand: Errand, commanded: Floats) -> None:
        if self._feeds.oldest_s > self._rested_s + SETTLE_S and (measured := self._measured) is not None:
            world_from = world_from_links(self.lab.robot, measured[None])
            shots = self._feeds.snapshot({c.name: world_from[c.link][0] @ self.lab.mount(c) for c in self._cameras})
            self._leg = (errand.same_leg if self._is_interrupted else errand.next_leg)(shots(), commanded, measured)
            self._keys, self._rested_s = self._keys + (not self._is_interrupted), time.monotonic()
            self._program.begin()

    def _rest(self, is_done: bool, is_interrupted: bool) -> None:
        self._leg, self._rested_s, self._is_interrupted = None, time.monotonic(), is_interrupted
        self._finish("") if is_done else self._program.release()

    def _finish(self, because: str) -> None:
        if self._errand:
            self._program.release()
        self._errand, self._leg, self._ended_because, self._is_interrupted = None, None, because, False

    def health(self) -> Health:
        values = {
            "running": str(self._errand is not None).lower(),
            "keys": str(self._keys),
            "device": self._agent.device,
        }
        if silent := self._feeds.silent:
            return Health(f"waiting for {', '.join(silent)}", Level.WARN, values)
        if self._ended_because:
            return Health(f"it stopped: {self._ended_because}", Level.WARN, values)
        return Health(f"at key pose {self._keys}" if self._errand else "idle. Each take is a run", values=values)

    def wind_down(self) -> bool:
        self._finish("")
        return True


NODE = AgentNode
