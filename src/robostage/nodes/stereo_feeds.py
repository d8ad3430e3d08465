"""The newest pair of frames from two live cameras, or from one's infrared pair."""

import time
from collections import deque
from functools import partial
from typing import Any

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.messages import images, motion, topics
from robostage.messages import types as msg
from robostage.nodes.base import RigNode
from robostage.rig.cameras import Camera, infrared_frames
from robostage.stereo.rectifying import Eye, common_from_rectified
from robostage.stereo.seeing import Frames, check_skew

_KEPT, _SILENT_S = 8, 1.0


class StereoFeeds:
    def __init__(self, node: RigNode, left: str, right: str) -> None:
        """Without `right` it is the left camera's infrared pair, and without either the rig's first pair."""
        cameras = {camera.name: camera for camera in node.lab.rig.all_cameras}
        if not left:
            first = [each for each in node.lab.rig.live_cameras if each.infrared][:1] or node.lab.rig.live_cameras[:2]
            left, right = [*(each.name for each in first), "", ""][:2]
        if unknown := [name for name in (left, right or left) if name not in cameras]:
            raise RefusedError(f"the rig has no camera {unknown[0]!r}. It has: {', '.join(cameras)}")
        self.camera, self._pair = cameras[left], [cameras[left], cameras[right or left]]
        self._mounts: dict[str, Floats] = {}
        sides: list[tuple[Any, Any]]
        if right:
            self.names, self.parent = [left, right], self.camera.link
            sides = [(own.jpeg, own.colour_info) for own in map(topics.CameraTopics, self.names)]
            self._place(node, self._pair)
        elif self.camera.infrared:
            self.names = infrared_frames(left)
            self.parent = self.camera.frame
            sides = topics.CameraTopics(left).infrared
            node.subscribe(topics.TF_STATIC, self._on_frames, topics.LATCHED._replace(depth=100))
        else:
            raise RefusedError(f"name a right camera for {left}, or give it `infrared: true` in the rig")
        self._images, self._heard_s = [deque[Any](maxlen=_KEPT) for _ in sides], [0.0, 0.0]
        self.infos: list[msg.CameraInfo | None] = [None, None]
        for side, (image, info) in enumerate(sides):
            node.subscribe(image, partial(self._on_image, side), topics.NEWEST)
            node.subscribe(info, partial(self.infos.__setitem__, side), topics.NEWEST)

    def _place(self, node: RigNode, pair: list[Camera]) -> None:
        known = node.lab.calibration().cameras
        for camera in pair:
            if (mount := known[camera.name].mount) is None or not known[camera.name].is_placed(camera.driver):
                raise RefusedError(f"{camera.name} is not calibrated. Run `robostage launch calibrate`")
            self._mounts[camera.name] = mount
        if pair[0].link != pair[1].link:
            raise RefusedError(f"{' and '.join(self.names)} are not fixed to each other")
        common_from_rectified(*(Eye(name, known[name].lens, self._mounts[name]) for name in self.names))

    def _on_frames(self, message: msg.TFMessage) -> None:
        self._mounts |= {child: pose for _, child, pose in motion.edges_of(message) if child in self.names}

    def _on_image(self, side: int, message: Any) -> None:
        self._images[side].append(message)
        self._heard_s[side] = time.monotonic()

    def eyes(self) -> list[Eye]:
        for name, heard_s, info in zip(self.names, self._heard_s, self.infos, strict=True):
            if (
                time.monotonic() - heard_s > max(_SILENT_S, 3 / self.camera.rate_hz)
                or not info
                or name not in self._mounts
            ):
                raise RefusedError(f"{name} is silent")
        return [
            Eye(n, images.lens_of(info), self._mounts[n])
            for n, info in zip(self.names, self.infos, strict=True)
            if info
        ]

    def newest(self) -> tuple[int, "partial[Frames]"]:
        """The stamp of the newest left frame whose partner has had time to come, and how to decode the two."""
        lefts_s, rights_s = (
            [msg.to_ns(each.header.stamp) / 1e9 - (camera.latency_s or 0) for each in own]
            for own, camera in zip(self._images, self._pair, strict=True)
        )
        rate_hz = min(each.rate_hz for each in self._pair)
        number = max((n for n, left_s in enumerate(lefts_s) if left_s < rights_s[-1] + 0.5 / rate_hz), default=0)
        skew_s, other = min((abs(right_s - lefts_s[number]), n) for n, right_s in enumerate(rights_s))
        check_skew(self.names[0], self.names[1], skew_s, rate_hz)
        # Two cameras' stamps may lag by different times, unless the rig says by how much.
        is_timed = self._pair[0] is self._pair[1] or all(each.latency_s is not None for each in self._pair)
        left, beside = self._images[0][number], self._images[0][number - 1 if number else -1]
        decode = partial(_decoded, left, self._images[1][other], skew_s * rate_hz + (not is_timed), beside)
        return msg.to_ns(left.header.stamp), decode


def _decoded(left: Any, right: Any, skew_frames: float, beside: Any) -> Frames:
    try:
        return Frames(
            images.rgb_of(left), images.rgb_of(right), skew_frames, images.rgb_of(beside) if skew_frames else None
        )
    except Exception as error:  # each encoding fails in its own way
        raise RefusedError(f"an image of the pair can't be decoded ({error})") from error
