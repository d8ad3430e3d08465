"""The graph's topics, each with its type and delivery."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from robostage.messages import types as msg


class Delivery(NamedTuple):
    """The parts of a QoS profile that decide whether two ends connect, and how much waits between them."""

    reliable: bool = True
    latched: bool = False
    depth: int = 100


LATCHED = Delivery(latched=True, depth=1)
FRAMES = Delivery(depth=15)
NEWEST = Delivery(reliable=False, depth=10)
"""For readers that act on the present. It connects to any publisher, and never waits for a resend."""


@dataclass(frozen=True)
class Topic[MessageT]:
    name: str
    message_type: type[MessageT]
    delivery: Delivery = Delivery()  # noqa: RUF009 (immutable)

    @property
    def type_name(self) -> str:
        message_type: Any = self.message_type
        return str(message_type.__msgtype__)


CONTROLLER_POSE = Topic("/teleop/pose", msg.PoseStamped)
CONTROLLER_BUTTONS = Topic("/teleop/buttons", msg.Joy)
JOG = Topic("/teleop/jog", msg.Joy)
HANDS_POINT = Topic("/hands/point", msg.PointStamped)
"""In shares of the width and height of the picture that `frame_id` names."""
FEEDBACK = Topic("/teleop/feedback", msg.JoyFeedback)
MOVE_BUTTON = Topic("/safety/move_button", msg.Joy)
WISHES = {source: Topic(f"/command/{source}", msg.JointTrajectory) for source in ("teleop", "program", "policy")}
"""In falling priority."""
ARM_COMMAND = Topic("/arm/command", msg.JointTrajectory)
JOINT_STATES = Topic("/joint_states", msg.JointState)
JOINT_ACCELERATIONS = Topic("/arm/acceleration", msg.JointTrajectory)
TOOL_POSE = Topic("/arm/tool_pose", msg.PoseStamped)
TF = Topic("/tf", msg.TFMessage)
TF_STATIC = Topic("/tf_static", msg.TFMessage, LATCHED)
ROBOT_DESCRIPTION = Topic("/robot_description", msg.String, LATCHED)
SYNC_EVENTS = Topic("/sync/events", msg.TimeReference)
LIGHT_SENSOR = Topic("/sync/light_sensor", msg.Illuminance)
LIGHT_COMMANDS = Topic("/floodlight/events", msg.TimeReference)
CLOCK = Topic("/clock", msg.Clock)

DIAGNOSTICS = Topic("/diagnostics", msg.DiagnosticArray)
SAFETY_EVENTS = Topic("/safety/events", msg.DiagnosticArray)
GRASP_MARKERS = Topic("/grasp/markers", msg.MarkerArray)
STEREO_POINTS = Topic("/stereo/points", msg.PointCloud2, Delivery(depth=2))
STEREO_SURFACE = Topic("/stereo/surface", msg.Image, FRAMES)
STEREO_BOXES = Topic("/stereo/boxes", msg.MarkerArray)
SAFETY_MARKERS = Topic("/safety/markers", msg.MarkerArray)
TAKE_STATUS = Topic("/take/status", msg.DiagnosticArray, LATCHED)
VERDICT = Topic("/take/verdict", msg.DiagnosticArray, LATCHED)
SAFETY_STATUS = Topic("/safety/status", msg.DiagnosticArray, LATCHED)
ARM_STATUS = Topic("/arm/status", msg.DiagnosticArray, LATCHED)
PLANNER_STATUS = Topic("/planner/status", msg.DiagnosticArray, LATCHED)
POLICY_STATUS = Topic("/policy/status", msg.DiagnosticArray, LATCHED)
AGENT_STATUS = Topic("/agent/status", msg.DiagnosticArray, LATCHED)
GRASP_STATUS = Topic("/grasp/status", msg.DiagnosticArray, LATCHED)
STEREO_STATUS = Topic("/stereo/status", msg.DiagnosticArray, LATCHED)
WIPE_STATUS = Topic("/wipe/status", msg.DiagnosticArray, LATCHED)
HANDS_STATUS = Topic("/hands/status", msg.DiagnosticArray, LATCHED)
TELEOP_STATUS = Topic("/teleop/status", msg.DiagnosticArray, LATCHED)
FLASH_DETECTOR_STATUS = Topic("/flash_detector/status", msg.DiagnosticArray, LATCHED)
FLOODLIGHT_STATUS = Topic("/floodlight/status", msg.DiagnosticArray, LATCHED)
RECORDER_STATUS = Topic("/recorder/status", msg.DiagnosticArray, LATCHED)
DSLR_STATUS = Topic("/dslr_array/status", msg.DiagnosticArray, LATCHED)
CONTROLLER_STATUS = Topic("/controller/status", msg.DiagnosticArray, LATCHED)


class CameraTopics:
    """One camera's topics, named as image_transport names them."""

    def __init__(self, camera: str, namespace: str = "/cameras") -> None:
        root = f"{namespace}/{camera}"
        self.colour = Topic(f"{root}/color/image_raw", msg.Image, FRAMES)
        self.jpeg = Topic(f"{root}/color/image_raw/compressed", msg.CompressedImage, FRAMES)
        self.colour_info = Topic(f"{root}/color/camera_info", msg.CameraInfo, FRAMES)
        self.depth = Topic(f"{root}/depth/image_raw", msg.Image, FRAMES)
        self.depth_info = Topic(f"{root}/depth/camera_info", msg.CameraInfo, FRAMES)
        self.infrared = [
            (Topic(f"{side}/image_raw", msg.Image, FRAMES), Topic(f"{side}/camera_info", msg.CameraInfo, FRAMES))
            for side in (f"{root}/infra1", f"{root}/infra2")
        ]


DSLR_STILLS = CameraTopics("stills", "/dslr_array")
"""Each DSLR's live view in turn, told apart by `frame_id`."""
