"""Writes frames as a RealSense recording, which the real SDK then plays in place of a camera."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyrealsense2 as rs

from robostage.devices.live_camera import Frame
from robostage.rig.cameras import Camera

COLOUR_FROM_DEPTH_M = 0.015
BASELINE_M = 0.05
DEPTH_FOCAL_SHARE = 0.63
"""Of the colour lens's. A D435 sees wider in depth."""


def write_recording(path: Path, camera: Camera, frames: Iterable[Frame], depth_unit_m: float = 0.001) -> None:
    """To a .db3 file. The SDK notes when each frame reaches it, so this takes as long as the recording lasts."""
    device = rs.software_device()
    device.register_info(rs.camera_info.serial_number, "000000000000")
    stereo, colour = device.add_sensor("Stereo Module"), device.add_sensor("RGB Camera")
    stereo.add_read_only_option(rs.option.depth_units, depth_unit_m)
    kinds = [(colour, rs.stream.color, 0, rs.format.rgb8, 3), (stereo, rs.stream.depth, 0, rs.format.z16, 2)]
    kinds += [(stereo, rs.stream.infrared, index, rs.format.y8, 1) for index in (1, 2) if camera.infrared]
    profiles = [_add_stream(camera, uid, *kind) for uid, kind in enumerate(kinds)]
    for profile, x_m in zip(profiles[1:], np.add(COLOUR_FROM_DEPTH_M, [0, 0, BASELINE_M]), strict=False):
        mount = rs.extrinsics()
        mount.rotation, mount.translation = np.eye(3).reshape(-1).tolist(), [x_m, 0, 0]
        profile.register_extrinsics_to(profiles[0], mount)
    recorder, sink = rs.recorder(str(path), device), rs.frame_queue(1)
    for sensor, own in (colour, profiles[:1]), (stereo, profiles[1:]):
        sensor.open(own)
        sensor.start(sink)
    start_s = time.monotonic()
    for frame in frames:
        time.sleep(max(start_s + frame.arrived_s - time.monotonic(), 0))
        for (sensor, *_, depth), profile, pixels in zip(
            kinds, profiles, [frame.rgb, frame.depth_mm, *frame.infrared], strict=True
        ):
            image = rs.software_video_frame()
            image.pixels, image.bpp, image.stride = pixels, depth, depth * camera.size_px[0]
            image.timestamp, image.domain = 1000 * frame.device_s, rs.timestamp_domain.hardware_clock
            image.frame_number, image.depth_units = frame.number, depth_unit_m
            image.profile = profile.as_video_stream_profile()
            sensor.on_video_frame(image)
    time.sleep(0.2)  # the recorder writes from a thread
    for sensor in colour, stereo:
        sensor.stop()
        sensor.close()
    del recorder


def _add_stream(camera: Camera, uid: int, sensor: Any, kind: Any, index: int, layout: Any, depth: int) -> Any:
    lens, stream = rs.intrinsics(), rs.video_stream()
    lens.width, lens.height = stream.width, stream.height = camera.size_px
    lens.fx = lens.fy = camera.matrix[0, 0] * (1 if kind == rs.stream.color else DEPTH_FOCAL_SHARE)
    lens.ppx, lens.ppy = camera.matrix[:2, 2]
    lens.model, lens.coeffs = rs.distortion.brown_conrady, [0.0] * 5
    stream.type, stream.index, stream.uid, stream.fmt, stream.bpp = kind, index, uid, layout, depth
    stream.fps, stream.intrinsics = round(camera.rate_hz), lens
    return sensor.add_video_stream(stream, True)
