"""Finds a rig by name or path, and checks it against its arm."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.rig.fitting import fit
from robostage.rig.schema import Rig
from robostage.rig.typed_yaml import Document, Key, KeyedError
from robostage.rig.urdf import WORLD, Robot, read_robot

CALIBRATION_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Lab:
    """A rig file together with the robot that it names."""

    path: Path
    rig: Rig
    robot: Robot

    def file(self, name: str) -> Path:
        """A path that the rig file gives."""
        return self.path.parent / Path(name).expanduser()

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
        robot = read_robot([_find(path, rig.arm.urdf, "arm", "urdf"), _find(path, rig.stage, "stage")])
        _check_joints(rig, robot)
        _check_links(rig, robot)
        robot = fit(robot, rig, _find(path, rig.arm.kinematics, "arm", "kinematics") if rig.arm.kinematics else None)
    except KeyedError as error:
        raise RefusedError(document.blame(error.key, str(error))) from error
    return Lab(path.resolve(), rig, robot)


def _find(rig_path: Path, name: str, *key: str) -> Path:
    for folder in (rig_path.parent, share_dir() / "urdf"):
        if (folder / name).is_file():
            return folder / name
    raise KeyedError(key, f"there is no {name!r} beside the rig file or in the package. Give its path")


def joint_limits(rig: Rig, robot: Robot) -> list[tuple[float, float]]:
    """The URDF's, or the rig's where it has tighter ones."""
    return [rig.arm.joint_limits_rad.get(joint.name, (joint.lower, joint.upper)) for joint in robot.arm_joints]


def _check_joints(rig: Rig, robot: Robot) -> None:
    joints = {joint.name: joint for joint in robot.arm_joints}
    for name, (lower, upper) in rig.arm.joint_limits_rad.items():
        key = ("arm", "joint_limits_rad", name)
        if name not in joints:
            raise KeyedError(key, f"no such joint. The joints are: {', '.join(joints)}")
        if not joints[name].lower <= lower < upper <= joints[name].upper:
            raise KeyedError(
                key, f"write [lower, upper] in radians, within {joints[name].lower} to {joints[name].upper}"
            )
    if len(rig.arm.home_rad) != len(joints):
        raise KeyedError(("arm", "home_rad"), f"give {len(joints)} angles, one for each joint")
    for index, (name, (lower, upper)) in enumerate(zip(joints, joint_limits(rig, robot), strict=True)):
        if not lower <= (angle := rig.arm.home_rad[index]) <= upper:
            raise KeyedError(
                ("arm", "home_rad", index),
                f"{angle:g} is outside {name}'s range of {lower:.3f} to {upper:.3f}. "
                f"Angles are in radians: for {angle:g} degrees write {math.radians(angle):.3f}",
            )


def _check_links(rig: Rig, robot: Robot) -> None:
    links: dict[Key, str] = {("cameras", index, "link"): camera.link for index, camera in enumerate(rig.cameras)}
    links |= {("arm", "attached", index, "link"): volume.link for index, volume in enumerate(rig.arm.attached)}
    for key, link in links.items():
        if link not in robot.links:
            raise KeyedError(key, f"no such link. The links are: {', '.join(robot.links)}")
    names = [f"camera_{camera.name}" for camera in rig.all_cameras]
    for index, volume in enumerate(rig.arm.attached):
        if volume.name in names:
            raise KeyedError(("arm", "attached", index, "name"), "another shape has this name. Change one")
        names.append(volume.name)
