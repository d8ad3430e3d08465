"""The newest frames of a rig's live cameras, as shots."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import av

from robostage.geometry.arrays import Floats
from robostage.hands.recording import Shot, reframer_for
from robostage.media.reframing import Reframer
from robostage.messages import images, stamps, topics
from robostage.messages import types as msg
from robostage.nodes.wire import Wire
from robostage.rig.cameras import Camera

_STALE_S, _PAIRS = 1.0, 4


class RgbdFeeds:
    def __init__(self, wire: Wire, cameras: Sequence[Camera]) -> None:
        self._parts = {each.name: dict[int, dict[str, Any]]() for each in cameras}
        self._newest: dict[str, tuple[float, dict[str, Any]]] = {}
        self._reframers: dict[tuple[str, int, int], Reframer] = {}
        for camera in cameras:
            names = topics.CameraTopics(camera.name)
            wanted: dict[str, topics.Topic[Any]] = {"jpeg": names.jpeg, "info": names.colour_info}
            wanted |= {"depth": names.depth} if camera.has_depth else {}
            for part, topic in wanted.items():
                wire.subscribe(topic, partial(self._on_part, camera.name, part, len(wanted)), topics.NEWEST)

    def _on_part(self, camera: str, part: str, count: int, message: Any) -> None:
        """Colour, depth and lens go together by their stamp."""
        by_stamp = self._parts[camera]
        (parts := by_stamp.setdefault(msg.to_ns(message.header.stamp), {}))[part] = message
        if len(parts) == count:
            self._newest[camera] = time.monotonic() - max(stamps.age_s(message.header), 0.0), parts
        if len(by_stamp) > _PAIRS:
            del by_stamp[next(iter(by_stamp))]

    @property
    def silent(self) -> list[str]:
        return [name for name in self._parts if time.monotonic() - self._newest.get(name, (-_STALE_S,))[0] > _STALE_S]

    @property
    def oldest_s(self) -> float:
        """When the oldest of the newest frames was stamped, in monotonic time."""
        return min(heard_s for heard_s, _ in self._newest.values())

    def snapshot(self, world_from_cameras: Mapping[str, Floats]) -> Callable[[], list[Shot]]:
        """Decodes the frames that are newest now when it is called, which one other thread may do."""
        parts = [(name, self._newest[name][1], world_from_cameras[name]) for name in self._parts]
        return lambda: [self._shot(*each) for each in parts]

    def _shot(self, camera: str, parts: dict[str, Any], world_from_camera: Floats) -> Shot:
        if (key := (camera, parts["info"].width, parts["info"].height)) not in self._reframers:
            self._reframers[key] = reframer_for(images.lens_of(parts["info"]))
        reframer, frame = self._reframers[key], av.VideoFrame.from_ndarray(images.rgb_of(parts["jpeg"]), format="rgb24")
        depth_mm = reframer.depth(images.depth_of(parts["depth"])) if "depth" in parts else None
        return Shot(camera, reframer.lens, world_from_camera, reframer.rgb(frame), depth_mm)
