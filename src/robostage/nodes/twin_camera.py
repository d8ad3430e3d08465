"""One of the twin's live RGB-D cameras. Under `launch hands` it sees a person, and no arm."""

import math
import os
import time
from typing import cast

from robostage.geometry.arrays import Floats
from robostage.jobs import priority
from robostage.messages import stamps
from robostage.messages.health import Health, Level
from robostage.nodes import twin_link
from robostage.nodes.base import RigNode
from robostage.nodes.camera_outlets import CameraOutlets, own_camera
from robostage.rig.loader import load_lab
from robostage.rig.urdf import WORLD
from robostage.twin.history import History
from robostage.twin.infrared import InfraredPair
from robostage.twin.person import Person, PersonRenderer
from robostage.twin.renderer import Renderer
from robostage.twin.scene import own_random
from robostage.twin.sensor import EXPOSURE_S, Sensor, latency_s

_MAX_BACKLOG_S = 0.4  # a real camera's driver queues about this many frames before it drops one


class TwinCameraNode(RigNode):
    name = "twin_camera"
    carries_images = True
    schedule = priority.run_next

    def __init__(self) -> None:
        super().__init__()
        self._camera = own_camera(self, simulated=True)
        self._person: History | None = None
        if (task := os.environ.get("ROBOSTAGE_PERSON")) and self._camera.link == WORLD:
            lab, person = load_lab(self.rig_name, task=task), Person.of(0)
            self._person, self._renderer = person.demonstrate(lab, 0)[0], cast(Renderer, PersonRenderer(lab, person))
        else:
            self._renderer = Renderer(self.lab, [self._camera])
        self._sensor = Sensor(self._renderer, self._camera, exposure_s=self._camera.exposure_s or EXPOSURE_S)
        self._latency_s = latency_s(self._camera)
        self._outlets = CameraOutlets(self, self._camera)
        self._infrared = InfraredPair(self._renderer, self._camera) if self._camera.infrared else None
        if self._infrared:
            self._outlets.describe(self._infrared.lenses)
        self._period_s = 1 / self._camera.rate_hz
        self._next_s = own_random(self._camera.name, "phase").uniform(0, self._period_s)
        self._frames = self._dropped = 0
        self._history = twin_link.follow(self, self.lab, self._on_state)

    def _on_state(self, time_s: float, _: Floats) -> None:
        oldest_s = max(time.monotonic() - _MAX_BACKLOG_S, self._history.times_s[0])
        if (missed := math.ceil((oldest_s - self._next_s) / self._period_s)) > 0:
            self._next_s += missed * self._period_s
            self._dropped += missed if self._frames else 0
        if self._next_s + max(self._latency_s, (self._camera.exposure_s or EXPOSURE_S) / 2) <= time_s:
            moment = self._history, self._next_s
            if self._person:
                moment = self._person, self._next_s % self._person.times_s[-1]
            rgb, depth_mm = self._sensor.expose(*moment), self._renderer.last_depth(self._camera)
            infrared = self._infrared.expose(*moment) if self._infrared else ()
            self._outlets.send(stamps.system_ns(self._next_s + self._latency_s), rgb, depth_mm, infrared)
            self._next_s, self._frames = self._next_s + self._period_s, self._frames + 1

    def health(self) -> Health:
        values = {"frames": str(self._frames), "dropped": str(self._dropped)}
        if time.monotonic() - self._next_s > _MAX_BACKLOG_S:
            return Health("waiting for the twin", Level.WARN, values)
        return Health("streaming", values=values)


NODE = TwinCameraNode
