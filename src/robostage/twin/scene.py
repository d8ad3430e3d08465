"""Builds the MuJoCo model of a lab from its URDF and its rig file."""

import math
import zlib
from collections.abc import Sequence

import cv2
import mujoco
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.rig.cameras import Camera
from robostage.rig.frames import world_from_link
from robostage.rig.loader import Lab
from robostage.rig.urdf import GRIPPER, WORLD, Joint, Link, Robot, Shape
from robostage.twin import props, variety
from robostage.twin.tasks.catalogue import task_of
from robostage.twin.tasks.task import Task

TIMESTEP_S = 0.002
FLOODLIGHT = "floodlight"
GEOM_TYPES = {
    kind: getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}") for kind in ("box", "sphere", "cylinder", "capsule")
}
COLLISION_GROUP = 3
_ARM_BIT, _SCENE_BIT = 2, 1  # the arm touches the scene but not itself
_SERVO_STIFFNESS, _SERVO_DAMPING, _ROTOR_INERTIA = 8000.0, 120.0, 0.3
_GRIP_STIFFNESS, _GRIP_DAMPING, _GRIP_FORCE_N = 2000.0, 40.0, 15.0
_MOUNT_ERROR_M, _MOUNT_ERROR_RAD = 0.005, math.radians(0.5)
_OPENCV_FROM_MUJOCO = np.diag([1.0, -1.0, -1.0, 1.0])
_ROOM_HALF_M = 3.5


def own_random(camera: str, purpose: str) -> np.random.Generator:
    """What is fixed about one camera comes from its name, so that it holds from run to run."""
    return np.random.default_rng(zlib.crc32(f"{camera}/{purpose}".encode()))


def true_link_from_camera(camera: Camera) -> Floats:
    """A DSLR is mounted by hand, so it is never quite where the rig file says."""
    declared = camera.link_from_camera
    assert declared is not None
    if camera.live:
        return declared
    random = own_random(camera.name, "mount")
    roll, pitch, yaw = random.normal(0, _MOUNT_ERROR_RAD, 3)
    return declared @ poses.pose(random.normal(0, _MOUNT_ERROR_M, 3), poses.rotation_from_rpy(roll, pitch, yaw))


def build_model(lab: Lab, task: Task | None = None) -> mujoco.MjModel:
    spec = build_spec(lab)
    (task or task_of(lab.rig)).add_objects(spec)
    if lab.rig.is_varied:
        variety.add_distractors(spec)
    return spec.compile()


def empty_spec() -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.option.timestep = TIMESTEP_S
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    return spec


def add_links(
    spec: mujoco.MjSpec, robot: Robot, root: mujoco.MjsBody, joints: Sequence[Joint]
) -> dict[str, mujoco.MjsBody]:
    """The link that `root` is named for, and all that these joints hang on it, which includes the gripper."""
    bodies = {root.name: root}
    for joint in joints:
        bodies[joint.child] = bodies[joint.parent].add_body(name=joint.child, **placed_at(joint.parent_from_joint))
        if joint.kind != "fixed" and joint.name != GRIPPER:
            _add_joint(spec, bodies[joint.child], joint)
    for name, body in bodies.items():
        _add_shapes(spec, body, robot.links[name], robot)
    _add_gripper(spec, robot)
    return bodies


def build_spec(lab: Lab) -> mujoco.MjSpec:
    """The lab, with nothing on its table."""
    _add_look(spec := empty_spec(), lab.robot)
    bodies = add_links(spec, lab.robot, spec.worldbody.add_body(name=WORLD), lab.robot.joints)
    if lab.rig.board:
        props.add_props(spec, lab.rig.board)
    for camera in (camera for camera in lab.rig.all_cameras if camera.position_m):
        mount = mujoco_mount(true_link_from_camera(camera))
        bodies[camera.link].add_camera(name=camera.name, **placed_at(mount))
        if camera.link == WORLD:
            _add_camera_housing(bodies[WORLD], mount, camera.live)
    return spec


def mujoco_mount(link_from_camera: Floats) -> Floats:
    return np.asarray(link_from_camera @ _OPENCV_FROM_MUJOCO)


def placed_at(parent_from_child: Floats) -> dict[str, Floats]:
    return {"pos": parent_from_child[:3, 3], "quat": poses.wxyz_from_pose(parent_from_child)}


def _add_joint(spec: mujoco.MjSpec, body: mujoco.MjsBody, joint: Joint) -> None:
    kind = mujoco.mjtJoint.mjJNT_HINGE if joint.kind == "revolute" else mujoco.mjtJoint.mjJNT_SLIDE
    added = body.add_joint(
        name=joint.name, type=kind, axis=joint.axis, range=(joint.lower, joint.upper), armature=_ROTOR_INERTIA
    )
    if joint.driver == joint.name:
        # The motors carry the arm's weight, so it shows in their torque as it does on the real arm.
        added.actgravcomp = True
        added.actfrcrange = (-joint.max_effort, joint.max_effort)
        servo = spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=_SERVO_STIFFNESS, kv=_SERVO_DAMPING)


def _add_gripper(spec: mujoco.MjSpec, robot: Robot) -> None:
    """One motor drives a tendon whose length is the opening, and the fingers are geared to each other."""
    first, *others = fingers = [joint for joint in robot.joints if joint.driver == GRIPPER != joint.name]
    tendon = spec.add_tendon(name=GRIPPER)
    for finger in fingers:
        tendon.wrap_joint(finger.name, 1 / (finger.multiplier * len(fingers)))
    for finger in others:
        gear = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=finger.name, name2=first.name, solref=(0.005, 1))
        gear.data[:5] = 0, finger.multiplier / first.multiplier, 0, 0, 0
    motor = spec.add_actuator(name=GRIPPER, target=GRIPPER, trntype=mujoco.mjtTrn.mjTRN_TENDON)
    motor.set_to_position(kp=_GRIP_STIFFNESS, kv=_GRIP_DAMPING)
    motor.forcerange = (-_GRIP_FORCE_N, _GRIP_FORCE_N)


def _add_shapes(spec: mujoco.MjSpec, body: mujoco.MjsBody, link: Link, robot: Robot) -> None:
    def add(shape: Shape) -> mujoco.MjsGeom:
        size = (*shape.half_size_m, 0, 0)[:3]
        return body.add_geom(type=GEOM_TYPES[shape.kind], size=size, density=0, **placed_at(shape.link_from_shape))

    above = robot.joints_above(link.name)
    moves = any(joint.kind != "fixed" for joint in above)
    for shape in link.visuals:
        geom = add(shape)
        geom.contype = geom.conaffinity = 0
        geom.material = shape.material if any(each.name == shape.material for each in spec.materials) else ""
    for shape in link.collisions:
        geom = add(shape)
        geom.group = COLLISION_GROUP
        if moves:
            geom.contype, geom.conaffinity = _ARM_BIT, _SCENE_BIT
        if above and above[-1].driver == GRIPPER:
            geom.condim, geom.priority, geom.friction = 4, 2, (1.5, 0.02, 0.0001)
            geom.solref, geom.solimp = (0.006, 1), (0.95, 0.99, 0.001, 0.5, 2)
    if link.inertial and moves:
        tensor, rotation = link.inertial.tensor_kg_m2, link.inertial.link_from_centre[:3, :3]
        tensor = rotation @ tensor @ rotation.T
        body.explicitinertial, body.gravcomp = True, 1
        body.mass, body.ipos = link.inertial.mass_kg, link.inertial.link_from_centre[:3, 3]
        body.fullinertia = (*np.diag(tensor), tensor[0, 1], tensor[0, 2], tensor[1, 2])


def _add_camera_housing(body: mujoco.MjsBody, mount: Floats, live: bool) -> None:
    """Just behind the lens, where the other cameras see it and this one doesn't."""
    size = (0.045, 0.012, 0.012) if live else (0.06, 0.045, 0.04)
    placed = placed_at(mount @ poses.pose((0, 0, size[2] + 0.001)))
    body.add_geom(type=GEOM_TYPES["box"], size=size, rgba=(0.1, 0.1, 0.1, 1), contype=0, conaffinity=0, **placed)


def _add_look(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Materials, lights and a room. Few triangles and no shadows, since a software renderer pays for each."""
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1.0, 0.02, 15.0
    quality = spec.visual.quality  # with one stack, a cylinder has no ends
    quality.shadowsize, quality.offsamples, quality.numslices, quality.numstacks, quality.numquads = 0, 0, 14, 2, 1
    spec.visual.headlight.active = False
    for name, rgba in robot.colours.items():
        material = spec.add_material(name=name, rgba=rgba, specular=0)
        if name == "table":
            wood = _wood(rgba[:3])
            texture = spec.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, nchannel=3)
            texture.height, texture.width, texture.data = *wood.shape[:2], wood.tobytes()
            material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB], material.rgba = name, (1, 1, 1, 1)
    flood_direction = world_from_link(robot, FLOODLIGHT, {})[:3, 2] if FLOODLIGHT in robot.links else (0, 0, -1)
    for name, direction, diffuse, ambient in [
        ("key", (-0.5, 0.4, -1), 0.4, 0.36),
        ("fill", (0.6, -0.5, -0.6), 0.2, 0.0),
        (FLOODLIGHT, flood_direction, 0.3, 0.25),
    ]:
        light = spec.worldbody.add_light(name=name, type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=direction)
        light.diffuse, light.ambient, light.specular, light.castshadow = [diffuse] * 3, [ambient] * 3, [0] * 3, False
    for axis, sign in [(0, -1), (0, 1), (1, -1), (1, 1), (2, 1)]:
        normal = np.eye(3)[axis]
        wall = spec.worldbody.add_geom(type=GEOM_TYPES["box"], contype=0, conaffinity=0, rgba=(0.7, 0.72, 0.74, 1))
        wall.pos, wall.size = sign * _ROOM_HALF_M * normal, _ROOM_HALF_M - (_ROOM_HALF_M - 0.01) * normal


def _wood(rgb: Floats) -> Pixels:
    """Grain and stains that never repeat, so that feature matching and stereo have something to hold on to."""
    random = np.random.default_rng(0)
    shade = np.ones((512, 256))
    for rows, columns, strength in [(6, 6, 0.06), (6, 90, 0.06), (48, 24, 0.04), (128, 96, 0.04)]:
        shade += strength * cv2.resize(random.normal(size=(rows, columns)), (256, 512), interpolation=cv2.INTER_CUBIC)
    return np.asarray(np.clip(shade[..., None] * rgb * 300, 0, 255), np.uint8)
