"""Watches the live cameras for the floodlight, and publishes each edge on /sync/events."""

from collections import Counter
from functools import partial

from robostage.jobs import priority
from robostage.messages import images, topics
from robostage.messages import types as msg
from robostage.messages.health import Health
from robostage.nodes.base import RigNode
from robostage.sync.flash_detector import FlashDetector


class FlashDetectorNode(RigNode):
    name = "flash_detector"
    status_topic = topics.FLASH_DETECTOR_STATUS
    carries_images = True
    schedule = priority.run_next

    def __init__(self) -> None:
        super().__init__()
        self._events = self.publisher(topics.SYNC_EVENTS)
        self._edges: Counter[str] = Counter()
        for camera in self.lab.rig.live_cameras:
            on_image = partial(self._on_image, camera.name, FlashDetector())
            self.subscribe(topics.CameraTopics(camera.name).jpeg, on_image, topics.NEWEST)

    def _on_image(self, camera: str, detector: FlashDetector, image: msg.CompressedImage) -> None:
        grey = images.grey_of(image, shrink=8)
        if grey is not None and (edge := detector.add(msg.to_ns(image.header.stamp), grey)):
            header = msg.header(edge.stamp_ns, camera)
            self._events.send(msg.TimeReference(header, header.stamp, "on" if edge.on else "off"))
            self._edges[camera] += 1

    def health(self) -> Health:
        return Health("watching", values={f"{camera}_edges": str(count) for camera, count in self._edges.items()})


NODE = FlashDetectorNode
