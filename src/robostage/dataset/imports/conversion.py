"""Rewrites a foreign bag's messages as a take's own."""

import bisect
import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np

from robostage.dataset.imports.topic_map import TopicMap
from robostage.errors import RefusedError
from robostage.geometry.arrays import DepthMm, Floats
from robostage.geometry.lens import Lens, from_opencv
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.sync.flash_detector import FlashDetector

Output = tuple[topics.Topic[Any], int, Any]
"""With the time at which it is due."""
_FAR_FROM_ARRIVAL_NS = 2 * msg.NS_PER_S
_JOINTS_OF_AN_ARM, _SILENT_NS = 3, 300_000_000
_PNG = b"\x89PNG"


class Converter:
    def __init__(self, plan: TopicMap, joints: dict[str, str]) -> None:
        """`joints` has the new name of each that is kept."""
        self._joints, self._names, self._array_order = joints, list(joints.values()), list(plan.command_joints or ())
        self._state, self._command = np.full((3, len(joints)), np.nan), np.full(len(joints), np.nan)
        self._planned: dict[str, list[tuple[int, list[str], Floats]]] = defaultdict(list)
        self._waiting: list[tuple[int, frozenset[str], Any]] = []
        self._lead, self._heard_ns, self.notes = frozenset[str](), dict[str, int](), dict[str, None]()
        self._rectified = {name for name, own in (plan.cameras or {}).items() if "image_rect" in own.color}
        self._detectors: dict[str, FlashDetector] = defaultdict(FlashDetector)
        self.restamped, self.unreadable = Counter[str](), Counter[str]()
        self.sizes_px, self.lenses = dict[str, tuple[int, int]](), dict[str, Lens]()
        self.stamps_ns: dict[str, list[int]] = defaultdict(list)
        self.readers: dict[str, Callable[[int, Any], Iterator[Output]]] = dict.fromkeys(
            plan.state_topics, self._joint_state
        )
        self.readers |= {topic: partial(self._commanded, topic) for topic in plan.command_topics}
        self.readers |= {plan.tool_pose: self._tool} if plan.tool_pose else {}
        for name, own in (plan.cameras or {}).items():
            for topic, read in (own.color, self._colour), (own.depth, self._depth), (own.info, self._info):
                self.readers |= {topic: partial(read, name)} if topic else {}

    def convert(self, topic: str, arrived_ns: int, message: Any) -> list[Output]:
        stamp_ns = msg.to_ns(message.header.stamp) if hasattr(message, "header") else 0
        is_plan = hasattr(message, "points") and stamp_ns > arrived_ns
        if abs(stamp_ns - arrived_ns) > _FAR_FROM_ARRIVAL_NS * (30 if is_plan else 1):
            self.restamped[topic] += stamp_ns != 0
            stamp_ns = arrived_ns
        due = list(self._due(arrived_ns))
        try:
            return due + [(each, arrived_ns, output) for each, _, output in self.readers[topic](stamp_ns, message)]
        except (ValueError, TypeError, cv2.error) as error:
            if not self.unreadable[topic] and "ncoding" in str(error):
                raise RefusedError(f"{topic}: {error}") from error
            self.unreadable[topic] += 1
            return due

    def _merge(self, into: Floats, names: list[str], values: Floats) -> None:
        """An arm and its gripper often speak apart, so each value holds until its joint is named again."""
        for name, value in zip(names, values.tolist(), strict=False):
            if name in self._joints:
                into[self._names.index(self._joints[name])] = value

    def _joint_state(self, stamp_ns: int, state: Any) -> Iterator[Output]:
        """The group with the most joints sets the pace, and the others' values wait until their stamps have come."""
        if not (group := frozenset(name for name in state.name[: len(state.position)] if name in self._joints)):
            return
        bisect.insort(self._waiting, (stamp_ns, group, state), key=lambda each: each[0])
        self._lead = max(self._lead, group, key=len)
        if not group >= self._lead:
            return
        while self._waiting and self._waiting[0][0] <= stamp_ns:
            own_ns, names, own = self._waiting.pop(0)
            self._heard_ns |= {name: own_ns for name in names if len(names) >= _JOINTS_OF_AN_ARM}
            for into, values in zip(self._state, (own.position, own.velocity, own.effort), strict=True):
                self._merge(into, own.name, values if len(values) else np.full(len(own.name), np.nan))
        # A second arm that has gone silent leaves a gap, where a gripper may only speak when it moves.
        if np.isfinite(self._state[0]).all() and min(self._heard_ns.values(), default=stamp_ns) > stamp_ns - _SILENT_NS:
            yield topics.JOINT_STATES, stamp_ns, motion.joint_state(stamp_ns, self._names, *self._state.copy())

    def _commanded(self, topic: str, stamp_ns: int, message: Any) -> Iterator[Output]:
        if hasattr(message, "points"):
            points = [(msg.to_ns(p.time_from_start), p.positions) for p in message.points]
            # One point is a target from now on. Of several, each is the target from when the one before is due.
            starts_ns = [0, *(after_ns for after_ns, _ in points)]
            self._planned[topic] = [
                (stamp_ns + ns, message.joint_names, p) for ns, (_, p) in zip(starts_ns, points, strict=False)
            ]
        elif hasattr(message, "position"):
            self._planned[topic] = [(stamp_ns, message.name, message.position)]
        elif len(message.data) == len(self._array_order):
            self._planned[topic] = [(stamp_ns, self._array_order, message.data)]
        else:
            raise RefusedError(
                f"{topic} has {len(message.data)} values with no names. List their joints as `command_joints` "
                "in a file for --map"
            )
        yield from self._due(stamp_ns)

    def _due(self, now_ns: int) -> Iterator[Output]:
        due = []
        for planned in self._planned.values():
            while planned and planned[0][0] <= now_ns:
                due.append(planned.pop(0))
        for stamp_ns, names, values in sorted(due, key=lambda each: each[0]):
            self._merge(self._command, names, values)
            # A joint that nothing commands, as is often so of a gripper, counts as told to be where it is.
            target = np.where(np.isnan(self._command), self._state[0], self._command)
            yield topics.ARM_COMMAND, now_ns, motion.joint_point(stamp_ns, self._names, target)

    @property
    def uncommanded(self) -> list[str]:
        return [name for name, value in zip(self._names, self._command, strict=True) if np.isnan(value)]

    def _tool(self, stamp_ns: int, pose: Any) -> Iterator[Output]:
        yield topics.TOOL_POSE, stamp_ns, msg.PoseStamped(msg.header(stamp_ns, pose.header.frame_id), pose.pose)

    def _colour(self, name: str, stamp_ns: int, image: Any) -> Iterator[Output]:
        if usual := {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"}.get(getattr(image, "encoding", "")):
            self.notes[f"the encoding of {name} is {image.encoding}, which is taken for {usual}, as in OpenCV"] = None
            image = dataclasses.replace(image, encoding=usual)
        header, rgb = msg.header(stamp_ns, f"{name}_optical_frame"), _rgb(image)
        if self.sizes_px.setdefault(name, size_px := (rgb.shape[1], rgb.shape[0])) != size_px:
            raise RefusedError(f"the size of {name} changes within the bag, from {self.sizes_px[name]} to {size_px}")
        is_usual_jpeg = image.data[:2].tobytes() == b"\xff\xd8" and hasattr(image, "format") and not _is_swapped(image)
        self.stamps_ns[name].append(stamp_ns)
        jpeg = images.wrapped_jpeg(header, image.data.tobytes()) if is_usual_jpeg else images.jpeg_image(header, rgb)
        yield topics.CameraTopics(name).jpeg, stamp_ns, jpeg
        if edge := self._detectors[name].add(stamp_ns, np.ascontiguousarray(rgb[::4, ::4, 1])):
            header = msg.header(edge.stamp_ns, name)
            yield topics.SYNC_EVENTS, stamp_ns, msg.TimeReference(header, header.stamp, "on" if edge.on else "off")

    def _depth(self, name: str, stamp_ns: int, image: Any) -> Iterator[Output]:
        header = msg.header(stamp_ns, f"{name}_optical_frame")
        yield topics.CameraTopics(name).depth, stamp_ns, images.depth_image(header, _depth_mm(image))

    def _info(self, name: str, stamp_ns: int, info: Any) -> Iterator[Output]:
        if name in self.lenses or info.k[0] <= 0:
            return
        size_px, fisheye = (info.width, info.height), info.distortion_model == "equidistant"
        try:
            lens = (
                Lens(size_px, np.reshape(info.p, (3, 4))[:, :3])
                if name in self._rectified and info.p[0] > 0
                else from_opencv(size_px, np.reshape(info.k, (3, 3)), info.d, fisheye)
            )
        except RefusedError as error:
            self.notes[f"{name} has no lens, since {error}"] = None
            return
        self.lenses[name] = lens
        yield (
            topics.CameraTopics(name).colour_info,
            stamp_ns,
            images.camera_info(msg.header(stamp_ns, f"{name}_optical_frame"), lens),
        )


def _is_swapped(image: Any) -> bool:
    """image_transport names the order that it gave the encoder in, which takes it for blue first."""
    return bool(image.format.lower().endswith(("compressed rgb8", "compressed rgba8")))


def _rgb(image: Any) -> np.typing.NDArray[np.uint8]:
    if not hasattr(image, "format"):
        return images.rgb_of(image)
    if (bgr := cv2.imdecode(image.data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)) is None:
        raise ValueError("it is corrupt")
    return np.ascontiguousarray(bgr if _is_swapped(image) else bgr[..., ::-1], np.uint8)


def _depth_mm(image: Any) -> DepthMm:
    if not hasattr(image, "format"):
        depth: Any = images.depth_of(image)
    elif (start := image.data[:32].tobytes().find(_PNG)) < 0:
        raise RefusedError(f"depth that is compressed as {image.format!r} is not supported. Only PNG is")
    elif (depth := cv2.imdecode(image.data[start:], cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("it is corrupt")
    elif image.format.upper().startswith("32FC1"):
        scale, shift = np.frombuffer(image.data[4:12], "<f4")  # of inverse depth, in compressedDepth's header
        depth = np.where(depth > 0, scale / np.maximum(depth - shift, 1e-6), 0)
    if depth.ndim != 2 or depth.dtype == np.uint8:
        raise RefusedError("a depth topic holds pictures, and neither 16-bit millimetres nor 32-bit metres")
    if depth.dtype.kind == "f":
        depth = np.where((depth > 0) & (depth < 65.535), 1000 * depth + 0.5, 0)
    return np.asarray(depth, np.uint16)
