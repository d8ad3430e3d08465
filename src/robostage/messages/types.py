"""The standard messages that RoboStage uses, as `rosbags` dataclasses.

Nodes send and receive serialised bytes, so one set of conversions serves live topics and bags alike.
"""

import functools
from typing import Any

from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore
from rosbags.typesys.stores import ros2_jazzy as jazzy

CameraInfo = jazzy.sensor_msgs__msg__CameraInfo
Clock = jazzy.rosgraph_msgs__msg__Clock
ColorRGBA = jazzy.std_msgs__msg__ColorRGBA
CompressedImage = jazzy.sensor_msgs__msg__CompressedImage
DiagnosticArray = jazzy.diagnostic_msgs__msg__DiagnosticArray
DiagnosticStatus = jazzy.diagnostic_msgs__msg__DiagnosticStatus
Duration = jazzy.builtin_interfaces__msg__Duration
Header = jazzy.std_msgs__msg__Header
Illuminance = jazzy.sensor_msgs__msg__Illuminance
Image = jazzy.sensor_msgs__msg__Image
JointState = jazzy.sensor_msgs__msg__JointState
JointTrajectory = jazzy.trajectory_msgs__msg__JointTrajectory
JointTrajectoryPoint = jazzy.trajectory_msgs__msg__JointTrajectoryPoint
Joy = jazzy.sensor_msgs__msg__Joy
JoyFeedback = jazzy.sensor_msgs__msg__JoyFeedback
KeyValue = jazzy.diagnostic_msgs__msg__KeyValue
Marker = jazzy.visualization_msgs__msg__Marker
MarkerArray = jazzy.visualization_msgs__msg__MarkerArray
MeshFile = jazzy.visualization_msgs__msg__MeshFile
Point = jazzy.geometry_msgs__msg__Point
PointCloud2 = jazzy.sensor_msgs__msg__PointCloud2
PointField = jazzy.sensor_msgs__msg__PointField
PointStamped = jazzy.geometry_msgs__msg__PointStamped
Pose = jazzy.geometry_msgs__msg__Pose
PoseStamped = jazzy.geometry_msgs__msg__PoseStamped
Quaternion = jazzy.geometry_msgs__msg__Quaternion
RegionOfInterest = jazzy.sensor_msgs__msg__RegionOfInterest
String = jazzy.std_msgs__msg__String
TFMessage = jazzy.tf2_msgs__msg__TFMessage
Time = jazzy.builtin_interfaces__msg__Time
TimeReference = jazzy.sensor_msgs__msg__TimeReference
Transform = jazzy.geometry_msgs__msg__Transform
TransformStamped = jazzy.geometry_msgs__msg__TransformStamped
Vector3 = jazzy.geometry_msgs__msg__Vector3

NS_PER_S = 1_000_000_000


@functools.cache
def typestore() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)


def serialise(message: Any) -> bytes:
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))


def deserialise(data: bytes | memoryview, type_name: str) -> Any:
    return typestore().deserialize_cdr(data, type_name)


def time_from_ns(stamp_ns: int) -> Time:
    return Time(*divmod(stamp_ns, NS_PER_S))


def to_ns(time: Time | Duration) -> int:
    return time.sec * NS_PER_S + time.nanosec


def header(stamp_ns: int, frame_id: str = "") -> Header:
    return Header(time_from_ns(stamp_ns), frame_id)
