"""Images and camera info, to and from messages."""

import dataclasses
from typing import Any, cast

import cv2
import numpy as np
from rosbags.image import message_to_cvimage
from rosbags.image.image import to_cvtype

from robostage.geometry.arrays import DepthMm, Pixels
from robostage.geometry.lens import Lens
from robostage.messages import types as msg

_JPEG_QUALITY = 92
_GREY_FLAGS = {1: cv2.IMREAD_GRAYSCALE} | {n: getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{n}") for n in (2, 4, 8)}


def colour_image(header: msg.Header, rgb: Pixels) -> msg.Image:
    height, width = rgb.shape[:2]
    return msg.Image(header, height, width, "rgb8", 0, width * 3, rgb.reshape(-1))


def jpeg_image(header: msg.Header, rgb: Pixels) -> msg.CompressedImage:
    _, data = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return wrapped_jpeg(header, data.data)


def wrapped_jpeg(header: msg.Header, jpeg: bytes | memoryview) -> msg.CompressedImage:
    return msg.CompressedImage(header, "rgb8; jpeg compressed bgr8", np.frombuffer(jpeg, np.uint8))


def jpeg_size_px(jpeg: bytes) -> tuple[int, int] | None:
    """None if it is corrupt."""
    grey = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) if jpeg else None
    return None if grey is None else (grey.shape[1], grey.shape[0])


def grey_image(header: msg.Header, grey: Pixels) -> msg.Image:
    height, width = grey.shape
    return msg.Image(header, height, width, "mono8", 0, width, grey.reshape(-1))


def depth_image(header: msg.Header, depth_mm: DepthMm) -> msg.Image:
    height, width = depth_mm.shape
    return msg.Image(header, height, width, "16UC1", 0, width * 2, depth_mm.astype("<u2").reshape(-1).view(np.uint8))


def camera_info(header: msg.Header, lens: Lens) -> msg.CameraInfo:
    return msg.CameraInfo(
        header=header,
        width=lens.size_px[0],
        height=lens.size_px[1],
        distortion_model="equidistant" if lens.fisheye else "plumb_bob",
        d=lens.distortion,
        k=lens.matrix.reshape(-1),
        r=np.eye(3).reshape(-1),
        p=np.column_stack([lens.matrix, np.zeros(3)]).reshape(-1),
        binning_x=0,
        binning_y=0,
        roi=msg.RegionOfInterest(0, 0, 0, 0, False),
    )


def lens_of(info: msg.CameraInfo) -> Lens:
    fisheye = info.distortion_model == "equidistant"
    return Lens((info.width, info.height), np.reshape(info.k, (3, 3)), np.array(info.d), fisheye)


def _packed(message: Any) -> Any:
    """rosbags takes no notice of padding at the end of each row."""
    if not hasattr(message, "step"):
        return message
    _, _, kind, channels = to_cvtype(message.encoding)
    rows = message.data[: message.height * message.step].reshape(message.height, message.step)
    return dataclasses.replace(
        message, data=np.ascontiguousarray(rows[:, : message.width * channels * np.dtype(kind).itemsize])
    )


def _from_two_planes(message: Any) -> Pixels:
    """Brightness, and then pairs of colour differences, at half the resolution or the whole."""
    height, width, step = message.height, message.width, message.step
    across = 1 if message.encoding == "nv24" else 2
    luma, rest = message.data[: height * step].reshape(height, step), message.data[height * step :]
    pairs = rest[: height * step * 2 // across**2].reshape(height // across, -1, 2)[:, : width // across]
    chroma = pairs.repeat(across, 0).repeat(across, 1)[..., :: -1 if message.encoding == "nv21" else 1]
    packed = np.dstack([luma[:, :width], chroma[..., 0], luma[:, :width], chroma[..., 1]])
    return cast(Pixels, cv2.cvtColor(packed.reshape(height, -1, 2), cv2.COLOR_YUV2RGB_YUY2)[:, ::2])


def rgb_of(message: msg.Image | msg.CompressedImage) -> Pixels:
    if getattr(message, "encoding", "") in ("nv12", "nv21", "nv24"):
        return _from_two_planes(message)
    return cast(Pixels, message_to_cvimage(_packed(message), "rgb8"))


def depth_of(message: msg.Image) -> DepthMm:
    return cast(DepthMm, message_to_cvimage(_packed(message)))


def grey_of(message: msg.CompressedImage, shrink: int) -> Pixels | None:
    """Smaller by 1, 2, 4 or 8, which JPEG gives without a full decode. None if the image is corrupt."""
    if not len(message.data):
        return None
    return cast(Pixels | None, cv2.imdecode(message.data, _GREY_FLAGS[shrink]))
