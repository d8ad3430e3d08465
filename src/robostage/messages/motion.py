"""Joints, poses and the hand controller, to and from messages."""

from collections.abc import Iterable, Sequence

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


def pose_of(message: msg.PoseStamped) -> Floats:
    p, q = message.pose.position, message.pose.orientation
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


def buttons(stamp_ns: int, clutch: bool, trigger: float) -> msg.Joy:
    return msg.Joy(msg.header(stamp_ns), np.array([trigger], np.float32), np.array([clutch], np.int32))


def clutch_and_trigger_of(message: msg.Joy) -> tuple[bool, float]:
    """A message that lacks either reads as a released clutch."""
    if not (len(message.buttons) and len(message.axes) and np.isfinite(message.axes[0])):
        return False, 0.0
    return bool(message.buttons[0]), min(max(float(message.axes[0]), 0.0), 1.0)
