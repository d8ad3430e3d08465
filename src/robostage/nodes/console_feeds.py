"""The console's busy subscriptions. Each lasts only while a page is looking, and none can hold its publisher up."""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from robostage.console.live import Heard, Live
from robostage.console.requests import Look
from robostage.console.snapshot import CLOUD_CAMERAS
from robostage.messages import topics
from robostage.messages import types as msg
from robostage.messages.topics import CameraTopics, Topic
from robostage.nodes.wire import Wire

STREAMED_CAMERAS = 8
"""More live cameras than these take turns."""
_TURN_S, _DISCOVERY_S = 1.5, 1.0
_COLOUR = re.compile(r"/cameras/(\w+)/color/image_raw/compressed")
_NEWEST = topics.NEWEST._replace(depth=1)

_Wanted = dict[Topic[Any], Callable[[bytes], object]]


class Feeds:
    def __init__(self, wire: Wire, live: Live) -> None:
        self._wire, self._live = wire, live
        self._subscriptions: dict[Topic[Any], Any] = {}
        self._topics: set[str] = set()
        self._discovered_s = 0.0

    def serve(self, looks: list[Look]) -> None:
        if looks and time.monotonic() - self._discovered_s > _DISCOVERY_S:
            self._discover()
        wanted = self._wanted(looks) if looks else {}
        for topic in self._subscriptions.keys() - wanted.keys():
            self._wire.ros.destroy_subscription(self._subscriptions.pop(topic))
        for topic in wanted.keys() - self._subscriptions.keys():
            delivery = _NEWEST if topic.name.startswith("/cameras/") else topics.NEWEST
            self._subscriptions[topic] = self._wire.subscribe_bytes(
                topic.name, topic.type_name, wanted[topic], delivery
            )

    def _discover(self) -> None:
        self._discovered_s, self._topics = (
            time.monotonic(),
            {name for name, _ in self._wire.ros.get_topic_names_and_types()},
        )
        for match in filter(None, map(_COLOUR.fullmatch, self._topics)):
            found = [] if match[1] in self._live.feeds else self._wire.ros.get_publishers_info_by_topic(match[0])
            if found and not found[0].node_name.startswith("_"):  # its node's name comes a moment after it
                self._live.add_camera(match[1], is_dslr=found[0].node_name == "dslr_array")

    def _wanted(self, looks: list[Look]) -> _Wanted:
        live, stills = self._live, topics.DSLR_STILLS
        wanted: _Wanted = {topics.JOINT_STATES: partial(setattr, live, "joints")}
        wanted |= _decoding(topics.SAFETY_MARKERS, live.on_markers) | _decoding(topics.GRASP_MARKERS, live.on_markers)
        wanted |= _decoding(topics.STEREO_BOXES, live.on_boxes)
        if any(feed.is_dslr for feed in live.feeds.values()):
            wanted |= {stills.jpeg: live.on_still} | _decoding(stills.colour_info, live.on_info)
        streams = [name for name, feed in live.feeds.items() if not feed.is_dslr]
        in_cloud = [name for name in streams if CameraTopics(name).depth.name in self._topics][:CLOUD_CAMERAS]
        in_cloud *= any(look.cloud for look in looks)
        if len(streams) > STREAMED_CAMERAS:
            first = int(time.monotonic() / _TURN_S) * STREAMED_CAMERAS % len(streams)
            streams = (streams * 2)[first : first + STREAMED_CAMERAS]
        for name in {*streams, *in_cloud, *(look.chosen for look in looks if look.chosen in live.feeds)}:
            feed, own = live.feeds[name], CameraTopics(name)
            wanted[own.jpeg] = partial(_keep, feed, "jpeg")
            if feed.lens is None:
                wanted |= _decoding(own.colour_info, live.on_info)
            if name in in_cloud:
                wanted[own.depth] = partial(_keep, feed, "depth")
        return wanted


def _keep(feed: object, part: str, data: bytes) -> None:
    setattr(feed, part, Heard(data, time.monotonic()))


def _decoding(topic: Topic[Any], callback: Callable[[Any], None]) -> _Wanted:
    return {topic: lambda data: callback(msg.deserialise(data, topic.type_name))}
