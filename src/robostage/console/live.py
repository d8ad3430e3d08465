"""What the console knows of a running graph. The node's thread writes it, and the pages' threads read it."""

import json
import math
import time
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from robostage.console import tiles
from robostage.console.snapshot import Cloud, Snapshot, View, cloud_of
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens
from robostage.messages import images, markers, motion, topics
from robostage.messages import types as msg
from robostage.messages.health import Health, Level, health_by_node
from robostage.messages.markers import Key, Mark
from robostage.messages.motion import Jog
from robostage.rig.cameras import MAX_CAMERAS
from robostage.rig.frames import world_from_links
from robostage.rig.urdf import WORLD, Robot

SILENT_S = 2.5
_MOST_NODES, _MOST_MARKS = 512, 2048
_JPEG, _DEPTH = msg.CompressedImage.__msgtype__, msg.Image.__msgtype__
_OPTICAL, _BOXES = "_optical_frame", "stereo"
_SILENT = Health("silent", Level.STALE)


class Graph(Protocol):
    """The public topics and services that a page acts through. A refusal is raised."""

    async def call(self, service: str) -> str: ...

    async def set_texts(self, **texts: str) -> None: ...

    def offers(self, service: str) -> bool: ...

    def jog(self, driver: str, jog: Jog) -> None: ...

    def point(self, camera: str, across: float, down: float) -> None: ...

    @property
    def takes_jogs(self) -> bool: ...


class Heard(NamedTuple):
    """A message that is decoded only if a page comes to need it."""

    data: bytes
    heard_s: float


@dataclass
class Feed:
    """One camera."""

    is_dslr: bool
    jpeg: Heard | None = None
    depth: Heard | None = None
    lens: Lens | None = None


class Live:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.feeds: dict[str, Feed] = {}
        self.robot: Robot | None = None
        self.joints = b""
        self._nodes: dict[str, tuple[Health, float]] = {}
        self._statuses: dict[str, tuple[Health, float]] = {}
        self._mounts: dict[str, tuple[str, Floats]] = {}
        self._marks: dict[Key, tuple[Mark, float]] = {}
        self._views: dict[str, View] = {}

    def add_camera(self, name: str, is_dslr: bool) -> None:
        if len(self.feeds) < MAX_CAMERAS:
            self.feeds = dict(
                sorted((self.feeds | {name: Feed(is_dslr)}).items(), key=lambda each: (each[1].is_dslr, each[0]))
            )

    def on_diagnostics(self, message: msg.DiagnosticArray) -> None:
        for name, health in health_by_node(message).items():
            if name in self._nodes or len(self._nodes) < _MOST_NODES:
                self._nodes[name] = health, time.monotonic()

    def on_status(self, name: str, health: Health) -> None:
        self._statuses[name] = health, time.monotonic()

    def on_description(self, message: msg.String) -> None:
        self.robot = Robot(ET.fromstring(message.data), topics.ROBOT_DESCRIPTION.name)

    def on_static_frames(self, message: msg.TFMessage) -> None:
        for parent, child, parent_from_child in motion.edges_of(message):
            self._mounts[child.removesuffix(_OPTICAL)] = parent, parent_from_child
        self._place_views()

    def on_info(self, info: msg.CameraInfo) -> None:
        feed = self.feeds.get(info.header.frame_id.removesuffix(_OPTICAL))
        if feed and info.k[0] > 0 < info.k[4] and not (feed.lens and np.array_equal(feed.lens.matrix.ravel(), info.k)):
            feed.lens = images.lens_of(info)
            self._place_views()

    def on_still(self, data: bytes) -> None:
        frame = msg.deserialise(data, _JPEG).header.frame_id
        if feed := self.feeds.get(frame.removesuffix(_OPTICAL)):
            feed.jpeg = Heard(data, time.monotonic())

    def on_markers(self, message: msg.MarkerArray) -> None:
        now_s, heard = time.monotonic(), markers.marks_of(message)
        kept = self._marks | {key: (mark, now_s + lasts_s) for key, (mark, lasts_s) in heard.items()}
        self._marks = dict([each for each in kept.items() if each[1][1] > now_s][:_MOST_MARKS])

    def on_boxes(self, message: msg.MarkerArray) -> None:
        """They take the place of the last, and are drawn only if their place beside the arm is known."""
        self._marks = {key: each for key, each in self._marks.items() if key[0] != _BOXES}
        for number, marker in enumerate(message.markers):
            marker.ns, marker.id = _BOXES, number
        self.on_markers(msg.MarkerArray([each for each in message.markers if each.header.frame_id == WORLD]))

    def _place_views(self) -> None:
        self._views = {
            name: View(*self._mounts[name], feed.lens)
            for name, feed in self.feeds.items()
            if feed.lens and name in self._mounts
        }

    def status(self, name: str) -> Health:
        health, heard_s = self._statuses.get(name, (_SILENT, -math.inf))
        return health if time.monotonic() - heard_s < SILENT_S else _SILENT

    def overview(self) -> dict[str, Any]:
        """All that a page shows as text."""
        now_s, recorder, dslrs = time.monotonic(), self.status("recorder"), self.status("dslrs")
        nodes = {name: health if now_s - s < SILENT_S else _SILENT for name, (health, s) in sorted(self._nodes.items())}
        rates_hz, missing = json.loads(recorder["rates_hz"] or "{}"), dslrs["missing"].split()

        def problem_of(name: str, feed: Feed) -> str:
            if feed.is_dslr:
                return "missing" if name in missing else "its node is silent" * (dslrs is _SILENT)
            health = nodes.get(f"camera_{name}")
            return health.message if health and health.level > Level.OK else ""

        positions = self._positions()
        return {
            **{name: self.status(name).values | {"message": self.status(name).message} for name in ("take", "safety")},
            "nodes": [[name, health.level.name.lower(), health.message] for name, health in nodes.items()],
            "cameras": [
                {"name": name, "is_dslr": feed.is_dslr, "problem": problem_of(name, feed)}
                for name, feed in self.feeds.items()
            ],
            "gauges": {"rates_hz": rates_hz, **{key: recorder[key] for key in ("disk_left_min", "slow_cameras")}}
            | {key: dslrs[key] for key in ("pending_takes", "owed_bytes", "failed")},
            "can": {
                "drive": self.graph.takes_jogs,
                "record": self.graph.offers("/take/start") or "replay" not in nodes,
                "point": self.graph.offers("/hands/go"),
                "reset": self.graph.offers("/twin/reset") and "hands" not in nodes,
                "clear": "arm clear" in self.status("arm")["problem"],  # the driver names that command for a fault
            },
            "is_open": bool(self.robot and positions is not None and positions[-1] > 0.9 * self.robot.gripper.upper),
        }

    def _positions(self) -> Floats | None:
        if not (self.robot and self.joints):
            return None
        state = msg.deserialise(self.joints, topics.JOINT_STATES.type_name)
        return motion.in_order(state.name, state.position, self.robot.joint_names)

    def snapshot(self) -> Snapshot:
        marks = {key: mark for key, (mark, until_s) in self._marks.items() if until_s > time.monotonic()}
        return Snapshot(self.robot, self._positions(), marks, self._views)

    def tile(self, name: str, heard: Heard, width_px: int) -> bytes:
        jpeg, lens = msg.deserialise(heard.data, _JPEG).data.tobytes(), self.feeds[name].lens
        return tiles.shrunk(jpeg, lens.size_px[0] if lens else 0, width_px)

    def cloud(self) -> Cloud:
        seen, robot, positions = list[Any](), self.robot, self._positions()
        world_from = world_from_links(robot, positions[None]) if robot and positions is not None else {}
        for name, view in self._views.items():
            depth, jpeg = self.feeds[name].depth, self.feeds[name].jpeg
            if depth and jpeg and view.link in world_from and time.monotonic() - depth.heard_s < SILENT_S:
                depth_mm = images.depth_of(msg.deserialise(depth.data, _DEPTH))
                if (rgb := tiles.decoded(self.tile(name, jpeg, tiles.WIDTH_PX))) is not None:
                    seen.append((world_from[view.link][0] @ view.link_from_camera, view.lens, depth_mm, rgb))
        return cloud_of(seen, Snapshot(robot, positions))
