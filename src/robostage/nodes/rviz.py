"""Runs rviz2, with the shipped view fitted to the rig's cameras. Without rviz2 or a display, it just ends."""

import os
import shutil
import tempfile
from pathlib import Path

import yaml

from robostage.files import share_dir
from robostage.jobs import children
from robostage.messages.health import Health
from robostage.nodes import isolation
from robostage.nodes.base import Node, NotNeededError
from robostage.rig.loader import load_lab
from robostage.rig.schema import Rig

SHIPPED = "params/rviz/robostage.rviz"
_MOST_CAMERAS = 3  # each raw stream costs its camera's process a copy


def view_of(rig: Rig) -> str:
    """The shipped file's displays of its first camera are the pattern for those of the rig's."""
    view = yaml.safe_load((share_dir() / SHIPPED).read_bytes())
    displays = view["Visualization Manager"]["Displays"]
    patterns = [each for each in displays if each["Name"].startswith("front ")]
    displays[:] = [each for each in displays if "/cameras/" not in str(each)]
    for camera in rig.live_cameras[:_MOST_CAMERAS]:
        for pattern in patterns:
            if camera.has_depth or "Depth Map Topic" not in pattern:
                displays.append(yaml.safe_load(yaml.safe_dump(pattern).replace("front", camera.name)))
    return yaml.safe_dump(view, sort_keys=False)


class RvizNode(Node):
    name = "rviz_starter"  # rviz2 calls its own node rviz

    def __init__(self) -> None:
        super().__init__()
        rig = load_lab(self.parameter("rig", "sim", "The rig, whose cameras are shown")).rig
        self.join_network_if(rig.network)
        program, has_display = shutil.which("rviz2"), os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if not (program and has_display):
            self.ros.destroy_node()
            raise NotNeededError
        environment = dict(os.environ)
        if not rig.network:
            isolation.stay_on_loopback(environment, images=True)
        # It must load its own ROS, and not the builds that pip put in this environment.
        libraries = environment.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(
            each for each in libraries if each and "site-packages" not in each
        )
        self._folder = tempfile.TemporaryDirectory(prefix="robostage-")
        (view := Path(self._folder.name, "robostage.rviz")).write_text(view_of(rig))
        self._rviz = children.spawn([program, "-d", str(view)], environment)
        self.every(0.25, self._end_with_rviz)

    def _end_with_rviz(self) -> None:
        if self._rviz.poll() is not None:
            self.end()

    def health(self) -> Health:
        return Health("showing rviz2")

    def wind_down(self) -> bool:
        children.stop([self._rviz], grace_s=2.0)
        self._folder.cleanup()
        return True


NODE = RvizNode
