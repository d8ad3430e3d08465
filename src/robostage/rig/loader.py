"""Finds a rig by name or path, and checks it against its arm."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.rig.cameras import WORLD
from robostage.rig.schema import Rig
from robostage.rig.typed_yaml import Document, KeyedError
from robostage.rig.urdf import Robot

CALIBRATION_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Lab:
    """A rig file together with the robot that it names."""

    path: Path
    rig: Rig
    robot: Robot

    def calibration(self) -> dict[str, Any]:
        """The cameras' lenses and poses, as the rig file declares them."""
        cameras = {}
        for camera in self.rig.all_cameras:
            mount = camera.link_from_camera
            pose = None if mount is None else mount.tolist()
            cameras[camera.name] = {
                "size": list(camera.size_px),
                "K": camera.matrix.tolist(),
                "distortion": [0.0] * 5,
                "link": camera.link,
                "link_from_camera": pose,
                "world_from_camera": pose if camera.link == WORLD else None,
            }
        return {"format_version": CALIBRATION_FORMAT_VERSION, "source": "rig", "cameras": cameras}


def load_lab(name_or_path: str | Path) -> Lab:
    shipped = {path.stem: path for path in sorted((share_dir() / "params" / "rigs").glob("*.yaml"))}
    path = shipped.get(str(name_or_path).lower(), Path(name_or_path).expanduser())
    if not path.exists():
        raise RefusedError(f"there is no rig {str(name_or_path)!r}. Give a file, or one of: {', '.join(shipped)}")
    document = Document(path)
    rig = document.validate(Rig)
    try:
        robot = Robot([_find_urdf(path, rig.arm.urdf, "arm", "urdf"), _find_urdf(path, rig.stage, "stage")])
        _check_against(rig, robot)
    except KeyedError as error:
        raise RefusedError(document.blame(error.key, str(error))) from error
    return Lab(path.resolve(), rig, robot)


def _find_urdf(rig_path: Path, name: str, *key: str) -> Path:
    for folder in (rig_path.parent, share_dir() / "urdf"):
        if (folder / name).is_file():
            return folder / name
    raise KeyedError(key, f"there is no {name!r} beside the rig file or in the package. Give its path")


def _check_against(rig: Rig, robot: Robot) -> None:
    if len(rig.arm.home_rad) != len(robot.arm_joints):
        raise KeyedError(("arm", "home_rad"), f"give {len(robot.arm_joints)} angles, one for each joint")
    for index, (joint, angle) in enumerate(zip(robot.arm_joints, rig.arm.home_rad, strict=True)):
        if not joint.lower <= angle <= joint.upper:
            raise KeyedError(
                ("arm", "home_rad", index),
                f"{angle:g} is outside {joint.name}'s range of {joint.lower:.3f} to {joint.upper:.3f}. "
                f"Angles are in radians: for {angle:g} degrees write {math.radians(angle):.3f}",
            )
    for index, camera in enumerate(rig.cameras):
        if camera.link not in robot.links:
            raise KeyedError(("cameras", index, "link"), f"no such link. The links are: {', '.join(robot.links)}")
