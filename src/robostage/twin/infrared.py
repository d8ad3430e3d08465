"""The twin's stand-in for a RealSense's infrared pair, with its projector off."""

from typing import cast

import cv2

from robostage.devices.live_camera import Imager
from robostage.geometry import poses
from robostage.geometry.arrays import Pixels
from robostage.rig.cameras import Camera
from robostage.twin.history import History
from robostage.twin.renderer import Renderer
from robostage.twin.scene import true_link_from_camera
from robostage.twin.sensor import Sensor

_ASIDE_M = 0.015, 0.065  # 50 mm apart, as a D435's are


class InfraredPair:
    def __init__(self, renderer: Renderer, camera: Camera) -> None:
        self._renderer, self._camera = renderer, camera
        self._eyes = [
            (poses.pose((aside_m, 0, 0)), Sensor(renderer, camera, seed=side))
            for side, aside_m in enumerate(_ASIDE_M, 1)
        ]
        mounts = None, *(mount for mount, _ in self._eyes)
        self.lenses = [Imager(camera.size_px, camera.matrix, colour_from_lens=mount) for mount in mounts]
        """Colour, and then the pair."""

    def expose(self, history: History, middle_s: float) -> list[Pixels]:
        greys, link_from_colour = [], true_link_from_camera(self._camera)
        for colour_from_eye, sensor in self._eyes:
            self._renderer.remount(self._camera, link_from_colour @ colour_from_eye)
            greys.append(cast(Pixels, cv2.cvtColor(sensor.expose(history, middle_s), cv2.COLOR_RGB2GRAY)))
        self._renderer.remount(self._camera, link_from_colour)
        return greys
