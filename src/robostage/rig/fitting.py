"""Writes what a rig file says of its arm into the URDF, so that every user of the model sees the same arm."""

import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterable
from pathlib import Path

from pydantic import Field

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.board import SHAPE_NAME
from robostage.rig.cameras import Camera
from robostage.rig.fields import Metres, Section
from robostage.rig.schema import Rig
from robostage.rig.typed_yaml import Document
from robostage.rig.urdf import ATTACHED, TOOL, Robot, Shape

_MAX_CORRECTION = 0.02  # metres or radians. One arm differs from the next by far less


class _Origin(Section):
    x: Metres
    y: Metres
    z: Metres
    roll: float
    pitch: float
    yaw: float


class _Kinematics(Section):
    kinematics: dict[str, _Origin] = Field(max_length=32)


def fit(nominal: Robot, rig: Rig, kinematics: Path | None, mount: Callable[[Camera], Floats | None]) -> Robot:
    """`mount` gives a camera's pose on its link."""
    tree = ET.fromstring(nominal.xml)
    joints = {joint.attrib["name"]: joint for joint in tree.findall("joint")}
    if kinematics:
        _calibrate(joints, nominal, kinematics)
    if rig.arm.tool_offset_m:
        _origin_of(joints[nominal.joint_to[TOOL].name]).set("xyz", _text(rig.arm.tool_offset_m))
    for volume in rig.arm.attached:
        _attach(tree, volume.name, volume.link, volume.shape, visible=True)
    for camera in rig.all_cameras:
        if (housing := camera.housing_at(mount(camera))) and nominal.moves(camera.link):
            _attach(tree, f"camera_{camera.name}", camera.link, housing.shape, visible=False)
    if rig.board and rig.board.place and nominal.moves(rig.board.place.link):
        _attach(tree, SHAPE_NAME, rig.board.place.link, rig.board.shape, visible=False)
    return Robot(tree, nominal.source)


def _calibrate(joints: dict[str, ET.Element], nominal: Robot, path: Path) -> None:
    origins = Document(path).validate(_Kinematics).kinematics
    if sorted(origins) != sorted(names := [joint.name for joint in nominal.arm_joints]):
        raise RefusedError(f"{path}: kinematics: it must list exactly {', '.join(names)}. Is it another model's?")
    for joint in nominal.arm_joints:
        origin = origins[joint.name]
        xyz, rpy = (origin.x, origin.y, origin.z), (origin.roll, origin.pitch, origin.yaw)
        _origin_of(joints[joint.name]).attrib = {"xyz": _text(xyz), "rpy": _text(rpy)}
        if abs(poses.pose(xyz, poses.rotation_from_rpy(*rpy)) - joint.parent_from_joint).max() > _MAX_CORRECTION:
            raise RefusedError(f"{path}: kinematics.{joint.name}: this is far from the URDF's. Is it another model's?")


def _origin_of(joint: ET.Element) -> ET.Element:
    origin = joint.find("origin")
    return ET.SubElement(joint, "origin") if origin is None else origin


def _attach(tree: ET.Element, name: str, parent: str, shape: Shape, visible: bool) -> None:
    joint = ET.SubElement(tree, "joint", name=f"{ATTACHED}{name}_mount", type="fixed")
    ET.SubElement(joint, "parent", link=parent)
    ET.SubElement(joint, "child", link=ATTACHED + name)
    ET.SubElement(
        joint, "origin", xyz=_text(shape.link_from_shape[:3, 3]), rpy=_text(poses.rpy_of(shape.link_from_shape))
    )
    link = ET.SubElement(tree, "link", name=ATTACHED + name)
    size = {"size": _text(2 * half for half in shape.half_size_m)}
    for role in ("visual", "collision") if visible else ("collision",):
        geometry = ET.SubElement(ET.SubElement(link, role), "geometry")
        ET.SubElement(geometry, shape.kind, size if shape.kind == "box" else {"radius": _text(shape.half_size_m)})


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.9g}" for number in numbers)
