"""When asked, moves the objects that stereo sees out of an area, and wipes it."""

import time

import numpy as np

from robostage.control.reach import Leg, Reach
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import clouds, markers, motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.peers import Status
from robostage.nodes.program import Program
from robostage.rig.urdf import WORLD
from robostage.stereo.boxes import Box
from robostage.stereo.table import Outlook
from robostage.stereo.wiping import SETTLE_S, Chore

_BLIND_S = 30.0


def _metres(name: str, text: str, count: int) -> Floats:
    try:
        if (abs(values := np.array(text.replace(",", " ").split(), float).reshape(count)) < 2).all():
            return values
    except ValueError:
        pass
    raise RefusedError(f"{name} is {count} numbers between commas, in metres from the arm's base")


class WipeNode(RigNode):
    name = "wipe"
    status_topic = topics.WIPE_STATUS
    carries_images = True

    def __init__(self) -> None:
        super().__init__()
        self._area_m = _metres("area", self.parameter("area", "", "Two corners, as x,y,x,y"), 4).reshape(2, 2)
        self._sponge_m = _metres("sponge", self.parameter("sponge", "", "About where it lies, as x,y"), 2)
        self._reach, self._program = Reach(self.lab), Program(self, self.lab)
        Chore(self._reach, self._area_m, self._sponge_m)  # which refuses now what it would later
        self._chore: Chore | None = None
        self._legs: list[Leg] = []
        self._cloud: msg.PointCloud2 | None = None
        self._boxes: dict[int, msg.MarkerArray] = {}
        self._measured: Floats | None = None
        self._rested_s, self._health = 0.0, Health("ready", values={"state": "ready"})
        self._stereo = Status(self, topics.STEREO_STATUS)
        self.subscribe(topics.STEREO_POINTS, lambda cloud: setattr(self, "_cloud", cloud))
        self.subscribe(topics.STEREO_BOXES, self._on_boxes)
        self.subscribe(topics.JOINT_STATES, self._on_joints, topics.NEWEST)
        self.serve("/wipe/start", self._start)
        self.every(0.01, self._advance)

    def _on_boxes(self, boxes: msg.MarkerArray) -> None:
        self._boxes = dict(list(self._boxes.items())[-5:]) | {
            msg.to_ns(each.header.stamp): boxes for each in boxes.markers
        }

    def _on_joints(self, message: msg.JointState) -> None:
        self._measured = motion.in_order(message.name, message.position, self.lab.robot.joint_names)

    def _start(self) -> str:
        if why := "it is under way" * bool(self._chore) or self._program.objection():
            raise RefusedError(why)
        if self._stereo["dotted"] != "false":
            why = "the projector's dots spoil masks and boxes. Give the camera `emitter: false` in the rig"
            raise RefusedError(why if self._stereo["dotted"] else "the stereo node is not running")
        self._chore, self._rested_s = Chore(self._reach, self._area_m, self._sponge_m), time.monotonic()
        return "started"

    def _outlook(self) -> Outlook | None:
        """Of frames that were exposed after the arm came to rest."""
        rested_s, cloud = time.monotonic() - self._rested_s, self._cloud
        stamp_ns = msg.to_ns(cloud.header.stamp) if cloud else 0
        if cloud is None or stamp_ns not in self._boxes or not 0 <= time.time() - stamp_ns / 1e9 < rested_s - SETTLE_S:
            if rested_s > _BLIND_S:
                raise RefusedError(f"nothing comes from the stereo node, which says: {self._stereo.health.message}")
            return None
        if cloud.header.frame_id != WORLD:
            raise RefusedError("the pair's place beside the arm is not known. Run `robostage launch calibrate`")
        marks = markers.marks_of(self._boxes[stamp_ns]).items()
        boxes = [
            Box(label, np.zeros(4), mark.world_from_mark, np.array(mark.size_m)) for (label, _), (mark, _) in marks
        ]
        return Outlook(*clouds.points_of(cloud), boxes)

    def _advance(self) -> None:
        if (chore := self._chore) is None:
            return
        try:
            if objection := self._program.objection():
                raise RefusedError(objection)
            if self._legs:
                self._rested_s = time.monotonic()
                self._program.follow(self._legs)
            elif chore.is_done:
                self._finish(Health("the area is wiped", values={"state": "done"}))
            elif (outlook := self._outlook()) and self._measured is not None:
                self._legs = chore.next_legs(outlook, self._program.commanded, self._measured)
                self._rested_s = time.monotonic()
                self._program.begin()
        except RefusedError as error:
            self._finish(Health(f"it stopped: {error}", Level.WARN, {"state": "stopped"}))

    def _finish(self, health: Health) -> None:
        if self._legs:
            self._program.release()
        self._chore, self._legs, self._health = None, [], health

    def health(self) -> Health:
        return Health(self._chore.doing, values={"state": "moving"}) if self._chore else self._health

    def wind_down(self) -> bool:
        self._finish(self._health)
        return True


NODE = WipeNode
