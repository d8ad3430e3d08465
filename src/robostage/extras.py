"""Optional dependencies, and what to say when one is missing."""

import importlib.util
import shlex
import sys

from robostage.errors import RefusedError

MODULES_BY_EXTRA = {
    "ros": ["rclpy", "sensor_msgs"],
    "xarm": ["xarm"],
    "vive": ["openvr"],
    "realsense": ["pyrealsense2"],
    "canon": ["gphoto2"],
    "relay": ["gpiozero", "serial"],
    "bench": ["mink", "playwright", "psutil", "skimage", "xarm"],
    "cluster": ["distributed"],
    "train": ["onnx", "torch"],
    "backbones": ["transformers"],
    "splats": ["skimage", "torch"],
    "hands": ["ai_edge_litert", "lzfse"],
    "grasps": ["coacd", "manifold3d", "skimage"],
    "gsplat": ["gsplat"],
    "gpu": ["onnxruntime"],
}


def require(extra: str) -> None:
    """Refuse with the install command unless the extra is installed."""
    for module in MODULES_BY_EXTRA[extra]:
        if importlib.util.find_spec(module) is None:
            command = f"{shlex.quote(sys.executable)} -m pip install 'robostage[{extra}]'"
            alternative = "Source a ROS 2 Jazzy installation, or run" if extra == "ros" else "Run"
            raise RefusedError(f"{module} is not installed. {alternative}: {command}")
