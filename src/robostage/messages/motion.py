"""Joints, poses and the hand controller, to and from messages."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.messages import types as msg

NONE: Floats = np.empty(0)
_NOW = msg.Duration(0, 0)


def joint_state(
    stamp_ns: int, names: Sequence[str], positions: Floats, velocities: Floats = NONE, efforts: Floats = NONE
) -> msg.JointState:
    return msg.JointState(msg.header(stamp_ns), list(names), positions, velocities, efforts)


def joint_point(
    stamp_ns: int, names: Sequence[str], positions: Floats, velocities: Floats = NONE, accelerations: Floats = NONE
) -> msg.JointTrajectory:
    """A trajectory of one point, which means "now"."""
    point = msg.JointTrajectoryPoint(positions, velocities, accelerations, NONE, _NOW)
    return msg.JointTrajectory(msg.header(stamp_ns), list(names), [point])


def joint_path(stamp_ns: int, names: Sequence[str], times_s: Floats, positions: Floats) -> msg.JointTrajectory:
    durations = (msg.Duration(*divmod(round(time_s * 1e9), msg.NS_PER_S)) for time_s in times_s.tolist())
    points = [
        msg.JointTrajectoryPoint(np.array(each), NONE, NONE, NONE, d)
        for each, d in zip(positions, durations, strict=True)
    ]
    return msg.JointTrajectory(msg.header(stamp_ns), list(names), points)


def release(stamp_ns: int) -> msg.JointTrajectory:
    """A wish with no points, which lets go of the arm."""
    return msg.JointTrajectory(msg.header(stamp_ns), [], [])


def in_order(names: Sequence[str], values: Floats, order: Sequence[str]) -> Floats | None:
    """The values of the joints in `order`, or None unless each has a finite one."""
    by_name = dict(zip(names, values.tolist(), strict=False))
    ordered = np.array([by_name.get(name, np.nan) for name in order])
    return ordered if np.isfinite(ordered).all() else None


def target_of(command: msg.JointTrajectory, order: Sequence[str]) -> Floats | None:
    return in_order(command.joint_names, command.points[0].positions, order) if command.points else None


def _quaternion(a_from_b: Floats) -> msg.Quaternion:
    w, x, y, z = poses.wxyz_from_pose(a_from_b).tolist()
    return msg.Quaternion(x, y, z, w)


def pose_stamped(stamp_ns: int, frame: str, frame_from_body: Floats) -> msg.PoseStamped:
    position = msg.Point(*frame_from_body[:3, 3].tolist())
    return msg.PoseStamped(msg.header(stamp_ns, frame), msg.Pose(position, _quaternion(frame_from_body)))


def no_pose(stamp_ns: int, frame: str) -> msg.PoseStamped:
    """An all-zero quaternion says that tracking is lost, sooner than silence would."""
    return msg.PoseStamped(msg.header(stamp_ns, frame), msg.Pose(msg.Point(0, 0, 0), msg.Quaternion(0, 0, 0, 0)))


def pose_of(message: msg.PoseStamped) -> Floats:
    return matrix_of(message.pose.position, message.pose.orientation)


def matrix_of(p: msg.Point | msg.Vector3, q: msg.Quaternion) -> Floats:
    """Not a number unless these are a real pose."""
    if not abs(math.hypot(q.w, q.x, q.y, q.z) - 1) < 0.1:
        return np.full((4, 4), np.nan)
    return poses.pose((p.x, p.y, p.z), poses.rotation_from_wxyz((q.w, q.x, q.y, q.z)))


def transforms(stamp_ns: int, edges: Iterable[tuple[str, str, Floats]]) -> msg.TFMessage:
    """Each edge is (parent, child, parent_from_child)."""
    return msg.TFMessage(
        [
            msg.TransformStamped(
                msg.header(stamp_ns, parent),
                child,
                msg.Transform(msg.Vector3(*parent_from_child[:3, 3].tolist()), _quaternion(parent_from_child)),
            )
            for parent, child, parent_from_child in edges
        ]
    )


def edges_of(message: msg.TFMessage) -> list[tuple[str, str, Floats]]:
    return [
        (each.header.frame_id, each.child_frame_id, matrix_of(each.transform.translation, each.transform.rotation))
        for each in message.transforms
    ]


class Buttons(NamedTuple):
    """The trigger is a Joy message's first axis, and the rest are its buttons, in this order."""

    trigger: float = 0.0
    clutch: bool = False
    start: bool = False
    stop: bool = False
    discard: bool = False
    move: bool = False
    align: bool = False


def joy(stamp_ns: int, buttons: Buttons) -> msg.Joy:
    return msg.Joy(msg.header(stamp_ns), np.array(buttons[:1], np.float32), np.array(buttons[1:], np.int32))


def buttons_of(message: msg.Joy) -> Buttons:
    """A message with no sound trigger reads as nothing pressed."""
    if not (len(message.axes) and np.isfinite(message.axes[0])):
        return Buttons()
    pressed = map(bool, message.buttons[: len(Buttons._fields) - 1].tolist())
    return Buttons(min(max(float(message.axes[0]), 0.0), 1.0), *pressed)


class Jog(NamedTuple):
    """What someone at the console asks of the tool. Rates are from -1 to 1, along and about the world's axes."""

    shift: tuple[float, ...] = (0.0, 0.0, 0.0)
    turn: tuple[float, ...] = (0.0, 0.0, 0.0)
    grip: float = 0.0
    """Positive closes."""
    move: bool = False
    world_from_target: Floats | None = None
    """Takes the place of `shift` and `turn`."""

    @property
    def is_idle(self) -> bool:
        return not any((*self.shift, *self.turn, self.grip, self.move)) and self.world_from_target is None


def jog_joy(stamp_ns: int, driver: str, jog: Jog) -> msg.Joy:
    target = () if jog.world_from_target is None else poses.as_vectors(jog.world_from_target[None])[0]
    axes = np.array([*jog.shift, *jog.turn, jog.grip, *target], np.float32)
    return msg.Joy(msg.header(stamp_ns, driver), axes, np.array([jog.move], np.int32))


def jog_of(message: msg.Joy) -> Jog:
    """A message that is not sound asks for nothing."""
    axes = message.axes.tolist()
    target = matrix_of(msg.Point(*axes[7:10]), msg.Quaternion(*axes[10:])) if len(axes) == 14 else None
    if len(axes) not in (7, 14) or not np.isfinite(axes).all() or (target is not None and np.isnan(target).any()):
        return Jog()
    rates = np.clip(axes[:7], -1, 1).tolist()
    return Jog(tuple(rates[:3]), tuple(rates[3:6]), rates[6], bool(message.buttons[:1].any()), target)


def held(stamp_ns: int, is_held: bool) -> msg.Joy:
    return msg.Joy(msg.header(stamp_ns), np.empty(0, np.float32), np.array([is_held], np.int32))


def rumble(strength: float) -> msg.JoyFeedback:
    return msg.JoyFeedback(msg.JoyFeedback.TYPE_RUMBLE, 0, strength)
