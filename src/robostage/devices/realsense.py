"""A RealSense D400, or a recording of one, through pyrealsense2."""

import contextlib
import functools
import time
from pathlib import Path
from typing import Any

import numpy as np

from robostage.devices import usb
from robostage.devices.live_camera import Frame, Imager, check_mode
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.rig.cameras import Camera

try:
    import pyrealsense2 as rs
except ImportError as error:
    raise RefusedError(f"pyrealsense2 can't load ({error}). Run: sudo apt-get install libusb-1.0-0") from error

_QUEUED_FRAMES = 15
_MOST_APART_FRAMES = 0.75  # colour and depth may run free of each other, and then the nearest are up to a half apart
_EXPOSURE_UNIT_S = {True: 1e-6, False: 1e-4}  # by whether the sensor is the depth module, which is a D405's only one


@functools.cache
def _context() -> Any:
    return rs.context('{"dds": {"enabled": false}}')  # or it looks for cameras on the network


def _info(device: Any, kind: Any) -> str:
    return str(device.get_info(kind)) if device.supports(kind) else ""


def find() -> list[usb.Found]:
    found = []
    devices = _context().query_devices()
    for index in range(len(devices)):
        with contextlib.suppress(RuntimeError):  # one that is resetting can't be asked
            device, info = devices[index], rs.camera_info
            serial, port = _info(device, info.serial_number), usb.port_in(_info(device, info.physical_port))
            usb_3 = not _info(device, info.usb_type_descriptor).startswith("2")
            found.append(usb.Found(_info(device, info.name), serial, port, serial, usb_3))
    return found


class RealSense:
    def __init__(self, camera: Camera, file: Path | None) -> None:
        self._camera, self._is_file = camera, file is not None
        self._queue, self._align = rs.frame_queue(_QUEUED_FRAMES, keep_frames=True), rs.align(rs.stream.color)
        self._numbers: tuple[int | None, int | None] = None, None
        try:
            with contextlib.ExitStack() as undo:
                self._pipeline = rs.pipeline(_context())
                profile = self._pipeline.start(self._config(file), self._queue)
                undo.callback(self._pipeline.stop)
                self._device = profile.get_device()
                colour = profile.get_stream(rs.stream.color).as_video_stream_profile()
                check_mode(camera, (colour.width(), colour.height()), colour.fps())
                infrared = [profile.get_stream(rs.stream.infrared, index) for index in (1, 2) if camera.infrared]
                self.lenses = [_lens(stream, colour) for stream in (colour, *infrared)]
                self._mm_per_unit = 1000 * self._device.first_depth_sensor().get_depth_scale()
                if not file:
                    set_options(self._device, camera)
                undo.pop_all()
        except RuntimeError as error:
            mode = (
                f"{camera.size_px[0]}x{camera.size_px[1]} at {camera.rate_hz:g} Hz{' with infrared' * camera.infrared}"
            )
            raise RefusedError(f"{camera.name} can't stream {mode}: {error}") from error

    def _config(self, file: Path | None) -> Any:
        config, camera = rs.config(), self._camera
        if file:
            config.enable_device_from_file(str(file), repeat_playback=True)
            size_px, rate_hz = (0, 0), 0  # whatever it holds
        else:
            # Asked for a camera that isn't there, the pipeline would block for 15 s.
            found = find()
            device = usb.choose(camera, found)
            if [other.serial for other in found].count(device.serial) > 1:
                raise RefusedError(f"the SDK picks a RealSense by serial, and two have {device.serial!r}. Unplug one")
            if not device.usb_3:
                raise RefusedError(f"{camera.name} is on USB 2, which is too slow. Use a USB 3 port and cable")
            config.enable_device(device.serial)
            size_px, rate_hz = camera.size_px, round(camera.rate_hz)
        config.enable_stream(rs.stream.color, *size_px, rs.format.rgb8, rate_hz)
        config.enable_stream(rs.stream.depth, *size_px, rs.format.z16, rate_hz)
        for index in (1, 2) if camera.infrared else ():
            config.enable_stream(rs.stream.infrared, index, *size_px, rs.format.y8, rate_hz)
        return config

    def read(self, timeout_s: float) -> Frame | None:
        deadline_s = time.monotonic() + timeout_s
        try:
            while (left_s := deadline_s - time.monotonic()) > 0:
                arrived, frames = self._queue.try_wait_for_frame(max(round(1000 * left_s), 1))
                if arrived and frames.is_frameset() and (frame := self._unpack(frames.as_frameset())):
                    return frame
        except RuntimeError as error:
            raise RefusedError(f"{self._camera.name} has failed: {error}") from error
        return None

    def _unpack(self, frames: Any) -> Frame | None:
        arrived_s, colour, raw = time.monotonic(), frames.get_color_frame(), frames.get_depth_frame()
        pair = [frames.get_infrared_frame(index) for index in (1, 2) if self._camera.infrared]
        numbers = colour.frame_number, raw.frame_number
        # The pipeline fills a set with the last frame of any stream that has no new one.
        repeated = any(number == last for number, last in zip(numbers, self._numbers, strict=True))
        # So one that lags can be a whole frame behind. The first set is let by, as a recording may have no other.
        is_timed = colour.frame_timestamp_domain == raw.frame_timestamp_domain and None not in self._numbers
        apart = is_timed * abs(colour.timestamp - raw.timestamp) / 1000 * self._camera.rate_hz
        if repeated or apart > _MOST_APART_FRAMES or any(grey.frame_number != numbers[1] for grey in pair):
            return None
        self._numbers = numbers
        depth = np.array(self._align.process(frames).get_depth_frame().get_data())
        if abs(self._mm_per_unit - 1) > 1e-4:
            depth_mm = np.rint(depth * self._mm_per_unit)
            depth = np.where(depth_mm < 2**16, depth_mm, 0).astype(np.uint16)
        infrared = tuple(np.array(grey.get_data()) for grey in pair)
        return Frame(colour.timestamp / 1000, arrived_s, numbers[0], np.array(colour.get_data()), depth, infrared)

    def close(self, stalled: bool) -> None:
        with contextlib.suppress(RuntimeError):
            self._pipeline.stop()
        if stalled and not self._is_file:
            with contextlib.suppress(RuntimeError):  # it may have been unplugged
                self._device.hardware_reset()


def set_options(device: Any, camera: Camera) -> None:
    for sensor in device.query_sensors():
        # The SDK's own mapping to system time can jump, so frames keep the camera's clock.
        options: dict[Any, float] = {rs.option.global_time_enabled: 0, rs.option.emitter_enabled: camera.emitter}
        if any(profile.stream_type() == rs.stream.color for profile in sensor.get_stream_profiles()):
            options[rs.option.auto_exposure_priority] = 0  # or the rate falls in dim light
            options[rs.option.enable_auto_exposure] = camera.exposure_s is None
            if camera.exposure_s is not None:
                options[rs.option.exposure] = round(camera.exposure_s / _EXPOSURE_UNIT_S[sensor.is_depth_sensor()])
            if camera.gain is not None:
                options[rs.option.gain] = camera.gain
        for option, value in options.items():
            if sensor.supports(option):
                sensor.set_option(option, value)


def _lens(stream: Any, colour: Any) -> Imager:
    inner, outer = stream.as_video_stream_profile().get_intrinsics(), stream.get_extrinsics_to(colour)
    matrix = np.array([[inner.fx, 0, inner.ppx], [0, inner.fy, inner.ppy], [0, 0, 1]])
    colour_from_lens = poses.pose(outer.translation, np.reshape(outer.rotation, (3, 3), order="F"))
    return Imager((inner.width, inner.height), matrix, np.array(inner.coeffs), colour_from_lens=colour_from_lens)
