"""Finds a rig by name or path, and checks it against its arm."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from robostage.errors import RefusedError
from robostage.files import share_dir
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens
from robostage.rig.board import SHAPE_NAME, find_board, load_board
from robostage.rig.calibration import Calibrated, Calibration, check_fit, read_calibration
from robostage.rig.cameras import Camera
from robostage.rig.fitting import fit
from robostage.rig.schema import Rig, SceneName, TaskName
from robostage.rig.solid import Placed
from robostage.rig.typed_yaml import Document, Key, KeyedError
from robostage.rig.urdf import Robot, read_robot


@dataclass(frozen=True)
class Lab:
    """A rig file together with the robot that it names."""

    path: Path
    rig: Rig
    robot: Robot
    measured: Calibration | None = None

    def file(self, name: str) -> Path:
        """A path that the rig file gives."""
        return self.path.parent / Path(name).expanduser()

    def mount(self, camera: Camera) -> Floats | None:
        """link_from_camera: as calibrated, if that was in the arm's frame, or else as declared."""
        found = self.measured.cameras.get(camera.name) if self.measured and self.measured.anchored else None
        return camera.link_from_camera if found is None or found.mount is None else found.mount

    def measured_lens(self, camera: Camera) -> Lens | None:
        """Of the images that the camera publishes, which for a DSLR are its live view."""
        found = self.measured.cameras.get(camera.name) if self.measured else None
        published = found if found is None or camera.live else found.live_view
        return published.lens if published else None

    def calibration(self) -> Calibration:
        """The rig's calibration file, with what the rig declares of each camera that it lacks."""
        cameras = {
            camera.name: Calibrated.of(Lens(camera.size_px, camera.matrix), link=camera.link).moved(
                camera.link_from_camera
            )
            for camera in self.rig.all_cameras
        }
        declared = Calibration(source="rig", cameras=cameras)
        return self.measured.filled_from(declared) if self.measured else declared


def load_lab(name_or_path: str | Path, board: str | Path | None = None, task: str | None = None) -> Lab:
    """`board` takes the place of the rig's own, in a run that calibrates it. So does `task`, on the twin."""
    shipped = {path.stem: path for path in sorted((share_dir() / "params" / "rigs").glob("*.yaml"))}
    path = shipped.get(str(name_or_path).lower(), Path(name_or_path).expanduser())
    if not path.exists():
        raise RefusedError(f"there is no rig {str(name_or_path)!r}. Give a file, or one of: {', '.join(shipped)}")
    document = Document(path)
    rig = document.validate(Rig)
    if board:
        rig = rig.model_copy(update={"board": load_board(board)})
    if task and rig.simulated and ".npz" in task:
        rig = rig.model_copy(update={"object": Placed.parse(task), "task": None})
    elif task and rig.simulated:
        if task.lower() not in (*get_args(TaskName), *get_args(SceneName)):
            raise RefusedError(f"the twin has no task {task!r}. It has: {', '.join(get_args(TaskName))}")
        rig = rig.model_copy(update={"task": task.lower()})
    try:
        robot = read_robot([find_beside(path, rig.arm.urdf, "arm", "urdf"), find_beside(path, rig.stage, "stage")])
        _check_joints(rig, robot)
        _check_links(rig, robot)
        lab = Lab(path.resolve(), rig, robot)
        lab = replace(lab, measured=_read_calibration(lab, lab.file(rig.calibration)) if rig.calibration else None)
        kinematics = find_beside(path, rig.arm.kinematics, "arm", "kinematics") if rig.arm.kinematics else None
        return replace(lab, robot=fit(robot, rig, kinematics, lab.mount))
    except KeyedError as error:
        if board and error.key[0] == "board":
            raise RefusedError(Document(find_board(board)).blame(error.key[1:], str(error))) from error
        raise RefusedError(document.blame(error.key, str(error))) from error


def _read_calibration(lab: Lab, path: Path) -> Calibration:
    try:
        calibration = read_calibration(path)
        # A run that calibrates the rig again needs only the old poses, for its keep-outs.
        check_fit(calibration, lab.rig.all_cameras, sizes=lab.rig.board is None)
    except RefusedError as error:
        raise KeyedError(("calibration",), str(error)) from error
    return calibration


def find_beside(rig_path: Path, name: str, *key: str) -> Path:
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
    if rig.board and rig.board.place:
        links["board", "place", "link"] = rig.board.place.link
    for key, link in links.items():
        if link not in robot.links:
            raise KeyedError(key, f"no such link. The links are: {', '.join(robot.links)}")
    names = [SHAPE_NAME, *(f"camera_{camera.name}" for camera in rig.all_cameras)]
    for index, volume in enumerate(rig.arm.attached):
        if volume.name in names:
            raise KeyedError(("arm", "attached", index, "name"), "another shape has this name. Change one")
        names.append(volume.name)
