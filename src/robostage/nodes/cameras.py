"""Starts a process for each of the rig's live cameras, since a launch file can't loop."""

import json

from robostage.errors import RefusedError
from robostage.jobs import children
from robostage.messages.health import Health, Level
from robostage.nodes.base import RigNode
from robostage.nodes.main import command_for


class CamerasNode(RigNode):
    name = "cameras"

    def __init__(self) -> None:
        super().__init__()
        rig = f"rig:={json.dumps(str(self.lab.path), ensure_ascii=False)}"
        self._cameras = {
            camera.name: [
                *command_for("twin_camera" if camera.simulated else "camera"),
                *("--ros-args", "-r", f"__node:=camera_{camera.name}", "-p", rig, "-p", f'camera:="{camera.name}"'),
            ]
            for camera in self.lab.rig.live_cameras
        }
        self._children: list[children.Supervised] = []
        self.every(0.05, self._supervise)

    def _supervise(self) -> None:
        # Made here and not in __init__, where the environment is still set for this node's own transport.
        self._children = self._children or [
            children.Supervised(name, command, respawn=True, respawn_delay_s=0.5)
            for name, command in self._cameras.items()
        ]
        for child in self._children:
            if not self.ending and child.poll() == children.REFUSED:
                raise RefusedError(f"the camera {child.name} can't run")

    def health(self) -> Health:
        if down := [child.name for child in self._children if child.process is None]:
            return Health(f"restarting {', '.join(down)}", Level.WARN)
        return Health(f"{len(self._children)} live cameras")

    def wind_down(self) -> bool:
        children.stop((child.process for child in self._children if child.process), grace_s=3.0)
        return True


NODE = CamerasNode
