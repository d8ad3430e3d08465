"""Reads the URDF files: a tree of links, joints and primitive shapes."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats

WORLD = "link_base"
GRIPPER = "gripper"
TOOL = "link_tcp"
TABLE = "table"
ATTACHED = "attached_"
"""Starts the name of each link that the rig file adds."""


@dataclass(frozen=True)
class Shape:
    kind: str
    """box, sphere, cylinder or capsule. The last two lie along z."""
    half_size_m: tuple[float, ...]
    """A box's three half sides, or the radius and then half the length."""
    link_from_shape: Floats
    material: str

    def distances_m(self, points_m: Floats) -> Floats:
        """Signed, of points in its own frame. Past an edge it is understated."""
        if self.kind == "box":
            return np.asarray((abs(points_m) - self.half_size_m).max(axis=1))
        radius_m, half_length_m = (*self.half_size_m, 0.0)[:2]
        across_m, past_m = np.hypot(points_m[:, 0], points_m[:, 1]), abs(points_m[:, 2]) - half_length_m
        if self.kind == "cylinder":
            return np.maximum(across_m - radius_m, past_m)
        return np.asarray(np.hypot(across_m, past_m.clip(0)) - radius_m)

    def reach_m(self, way: Floats) -> float:
        """How far it extends along a unit vector of its own frame."""
        if self.kind == "box":
            return float(abs(way) @ self.half_size_m)
        radius_m, half_length_m = (*self.half_size_m, 0.0)[:2]
        return float(radius_m * (np.hypot(*way[:2]) if self.kind == "cylinder" else 1) + half_length_m * abs(way[2]))


@dataclass(frozen=True)
class Inertial:
    mass_kg: float
    link_from_centre: Floats
    tensor_kg_m2: Floats


@dataclass(frozen=True)
class Link:
    name: str
    visuals: list[Shape]
    collisions: list[Shape]
    inertial: Inertial | None


@dataclass(frozen=True)
class Joint:
    name: str
    kind: str
    """revolute, prismatic or fixed."""
    parent: str
    child: str
    parent_from_joint: Floats
    axis: Floats
    lower: float
    upper: float
    max_speed: float
    max_effort: float
    driver: str
    """The joint that moves this one: itself, unless it mimics another."""
    multiplier: float


class Robot:
    """The arm and its stage as one tree, whose root is the world frame."""

    def __init__(self, tree: ET.Element, source: str) -> None:
        """`source` names the files, for messages."""
        self.source, self.xml = source, ET.tostring(tree, encoding="unicode")
        try:
            self.links = {element.attrib["name"]: _link(element) for element in tree.findall("link")}
            joints = [_joint(element) for element in tree.findall("joint")]
            materials = tree.iterfind(".//material[color]")
            self.colours = {each.attrib["name"]: _numbers(each.find("color"), "rgba") for each in materials}
        except KeyError as error:
            raise RefusedError(f"{source}: an element lacks {error}") from error
        except ValueError as error:
            raise RefusedError(f"{source}: {error}") from error
        self.joints = _parents_first(joints)
        self.joint_to = {joint.child: joint for joint in self.joints}
        if {WORLD, *self.joint_to} != set(self.links) or len(self.joint_to) != len(joints):
            raise RefusedError(f"{source}: the links and joints don't form one tree with the root `{WORLD}`")
        moved = [joint for joint in self.joints if joint.kind != "fixed" and joint.driver == joint.name]
        self.arm_joints = [joint for joint in moved if joint.name != GRIPPER]
        if TOOL not in self.links or len(moved) == len(self.arm_joints):
            raise RefusedError(f"{source}: an arm needs a link `{TOOL}`, and a joint `{GRIPPER}` for its opening")
        if self.arm_joints != [joint for joint in self.joints_above(TOOL) if joint.kind != "fixed"]:
            raise RefusedError(f"{source}: each joint but the gripper's must lie between `{WORLD}` and `{TOOL}`")
        self.gripper = next(joint for joint in moved if joint.name == GRIPPER)
        self.joint_names = [*(joint.name for joint in self.arm_joints), GRIPPER]
        """The order of every joint vector: the arm's joints from the base outward, then the opening."""

    def joints_above(self, link: str) -> list[Joint]:
        """From the root to the link."""
        joint = self.joint_to.get(link)
        return [*self.joints_above(joint.parent), joint] if joint else []

    def moves(self, link: str) -> int:
        """How many of the arm's joints move this link."""
        return sum(joint.name in self.joint_names[:-1] for joint in self.joints_above(link))


def read_robot(paths: Sequence[Path]) -> Robot:
    """Each file has the root link, and the first one's stands."""
    tree = ET.Element("robot", name="robostage")
    for path in paths:
        try:
            root = ET.parse(path).getroot()
        except (OSError, ET.ParseError) as error:
            raise RefusedError(f"{path}: {error}") from error
        tree.extend(e for e in root if path == paths[0] or (e.tag, e.get("name")) != ("link", WORLD))
    return Robot(tree, " and ".join(map(str, paths)))


def _parents_first(joints: list[Joint]) -> list[Joint]:
    ordered, reached = [], [WORLD]
    for link in reached:
        for joint in joints:
            if joint.parent == link and joint.child not in reached:
                ordered.append(joint)
                reached.append(joint.child)
    return ordered


def _numbers(element: ET.Element | None, key: str, default: str = "0 0 0") -> Floats:
    return np.array((default if element is None else element.get(key, default)).split(), dtype=np.float64)


def _attributes(element: ET.Element, tag: str) -> dict[str, str]:
    child = element.find(tag)
    return {} if child is None else child.attrib


def _origin(element: ET.Element) -> Floats:
    origin = element.find("origin")
    roll, pitch, yaw = _numbers(origin, "rpy")
    return poses.pose(_numbers(origin, "xyz"), poses.rotation_from_rpy(roll, pitch, yaw))


def _shape(element: ET.Element) -> Shape:
    (geometry,) = element.iterfind("geometry/*")
    if geometry.tag == "box":
        half_size_m = tuple((_numbers(geometry, "size") / 2).tolist())
    elif geometry.tag == "sphere":
        half_size_m = (float(geometry.attrib["radius"]),)
    elif geometry.tag == "cylinder":
        half_size_m = (float(geometry.attrib["radius"]), float(geometry.attrib["length"]) / 2)
    else:
        raise ValueError(f"<{geometry.tag}> is not supported. Use boxes, cylinders and spheres")
    return Shape(geometry.tag, half_size_m, _origin(element), _attributes(element, "material").get("name", ""))


def _with_capsules(shapes: list[Shape]) -> list[Shape]:
    """URDF has no capsule, so one is written as a cylinder with a sphere of its radius on each end."""
    merged = []
    caps: set[int] = set()
    for shape in shapes:
        kind = shape.kind
        if kind == "cylinder":
            radius_m, half_length_m = shape.half_size_m
            ends = [shape.link_from_shape @ (0, 0, sign * half_length_m, 1) for sign in (-1, 1)]
            spheres = [i for i, s in enumerate(shapes) if s.kind == "sphere" and s.half_size_m == (radius_m,)]
            found = [[i for i in spheres if np.allclose(shapes[i].link_from_shape[:, 3], e, atol=1e-4)] for e in ends]
            if all(found):
                kind = "capsule"
                caps.update(*found)
        merged.append(Shape(kind, shape.half_size_m, shape.link_from_shape, shape.material))
    return [shape for index, shape in enumerate(merged) if index not in caps]


def _link(element: ET.Element) -> Link:
    inertial = None
    if (found := element.find("inertial")) is not None:
        moments = _attributes(found, "inertia")
        tensor = np.array([[float(moments["i" + "".join(sorted(a + b))]) for a in "xyz"] for b in "xyz"])
        inertial = Inertial(float(_attributes(found, "mass")["value"]), _origin(found), tensor)
    visuals = [_shape(visual) for visual in element.findall("visual")]
    collisions = _with_capsules([_shape(collision) for collision in element.findall("collision")])
    return Link(element.attrib["name"], visuals, collisions, inertial)


def _joint(element: ET.Element) -> Joint:
    name, kind = element.attrib["name"], element.attrib["type"]
    if kind not in ("revolute", "prismatic", "fixed"):
        raise ValueError(f"the joint {name} is {kind}. Use revolute, prismatic or fixed")
    limit, mimic = _attributes(element, "limit"), _attributes(element, "mimic")
    lower, upper, speed, effort = (
        0.0 if kind == "fixed" else float(limit[key]) for key in ("lower", "upper", "velocity", "effort")
    )
    axis = _numbers(element.find("axis"), "xyz", "1 0 0")
    return Joint(
        name=name,
        kind=kind,
        parent=_attributes(element, "parent")["link"],
        child=_attributes(element, "child")["link"],
        parent_from_joint=_origin(element),
        axis=axis / (np.linalg.norm(axis) or 1.0),
        lower=lower,
        upper=upper,
        max_speed=speed,
        max_effort=effort,
        driver=mimic.get("joint", name),
        multiplier=float(mimic.get("multiplier", 1)),
    )
