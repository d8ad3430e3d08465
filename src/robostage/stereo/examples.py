"""A rectified pair with its labels, and its files."""

import json
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.stereo.boxes import Box

type Map = NDArray[np.float32]
"""Rows x columns."""
BACKGROUND, ON_SURFACE, FIRST_OBJECT = 0, 1, 2
MOST_PIXELS = 40_000_000
_STEPS_A_PX = 256  # as in KITTI
_LEAST_SEEN_PX, _LEAST_SEEN_SHARE = 30, 0.15
_JPEG = cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444


class Geometry(NamedTuple):
    """Of a rectified pair."""

    lens: Lens
    """The left camera's."""
    baseline_m: float

    def depth_m(self, disparity_px: Map) -> Map:
        with np.errstate(divide="ignore"):
            return np.asarray(self.lens.focal_px * self.baseline_m / disparity_px, np.float32)

    def points_m(self, depth_m: Map) -> Floats:
        """Rows x columns x 3, in the left camera's frame."""
        rows, columns = np.indices(depth_m.shape)
        rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(self.lens.matrix).T
        return np.asarray(rays * depth_m[..., None])


class Example(NamedTuple):
    """A label that is not known is None."""

    left: Pixels
    right: Pixels
    geometry: Geometry | None
    disparity_px: Map | None
    """NaN where it is not known."""
    owners: Pixels | None
    """For each pixel: BACKGROUND, ON_SURFACE, or FIRST_OBJECT and the number of its box."""
    boxes: list[Box] | None

    def labels(self) -> tuple[Geometry, Map, Pixels, list[Box]]:
        """Of one that has them all."""
        if self.geometry is None or self.disparity_px is None or self.owners is None or self.boxes is None:
            raise RefusedError("this needs pairs with true disparity, masks and boxes, as generated ones have")
        return self.geometry, self.disparity_px, self.owners, self.boxes


def seen_box(lens: Lens, is_own: NDArray[np.bool_], label: str, pose: Floats, size_m: Floats, finish: str) -> Box:
    """An object's label, from the pixels that show it."""
    left, top, width, height = cv2.boundingRect(is_own.view(np.uint8))
    box = Box(label, np.array([left, top, left + width, top + height]) - 0.5, pose, size_m, finish=finish)
    corners_px = lens.project(box.corners_m)
    if not (np.isfinite(corners_px).all() and lens.shows(lens.project(poses.apply(pose, [[0, 0, 0]])))[0]):
        return box._replace(is_faint=True)
    whole_px = cv2.contourArea(cv2.convexHull(corners_px.astype(np.float32)))
    return box._replace(is_faint=bool(np.count_nonzero(is_own) < max(_LEAST_SEEN_PX, _LEAST_SEEN_SHARE * whole_px)))


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR_RGB) -> Pixels:
    data = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(data, flags)
    except cv2.error:
        image = None
    if image is None or image.shape[0] * image.shape[1] > MOST_PIXELS:
        raise RefusedError(f"{path} is not a picture of up to {MOST_PIXELS // 10**6} megapixels")
    return np.asarray(image)


def read_pair(left: Path, right: Path) -> tuple[Pixels, Pixels]:
    """Pictures of more than 8 bits are scaled together, since cameras seldom fill 16."""
    pair = [read_image(each, cv2.IMREAD_COLOR_BGR | cv2.IMREAD_ANYDEPTH)[..., ::-1] for each in (left, right)]
    deep = [np.nan_to_num(each, posinf=0) for each in pair if each.itemsize > 1]
    scale = 255 / max([1e-9, *(float(each.max()) for each in deep)])
    own, other = (each.copy() if each.itemsize == 1 else cv2.convertScaleAbs(each, alpha=scale) for each in pair)
    return np.asarray(own, np.uint8), np.asarray(other, np.uint8)


def read_disparity(path: Path) -> Map:
    if (steps := read_image(path, cv2.IMREAD_UNCHANGED)).itemsize != 2 or steps.ndim != 2:
        raise RefusedError(f"{path} is not a 16-bit picture of disparity")
    return np.where(steps > 0, steps / np.float32(_STEPS_A_PX), np.float32("nan"))


def write_image(path: Path, image: NDArray[np.generic]) -> None:
    ordered = image[..., ::-1] if image.ndim == 3 else image
    cv2.imencode(path.suffix, np.ascontiguousarray(ordered), _JPEG if path.suffix == ".jpg" else ())[1].tofile(path)


def plain(box: Box) -> dict[str, object]:
    """As JSON can hold it."""
    return {
        key: each.round(6).tolist() if isinstance(each, np.ndarray) else each for key, each in box._asdict().items()
    }


def write(stem: Path, example: Example) -> None:
    (left, right), (geometry, disparity_px, owners, boxes) = example[:2], example.labels()
    steps = np.nan_to_num(disparity_px * _STEPS_A_PX + 0.5).astype(np.int64)
    known = np.where(steps < 2**16, steps, 0).astype(np.uint16)
    for suffix, image in (".left.jpg", left), (".right.jpg", right), (".disparity.png", known), (".mask.png", owners):
        write_image(stem.with_suffix(suffix), image)
    labels = {"K": geometry.lens.matrix.tolist(), "baseline_m": geometry.baseline_m, "boxes": list(map(plain, boxes))}
    stem.with_suffix(".json").write_text(json.dumps(labels))


def read(stem: Path) -> Example:
    left, right = (read_image(stem.with_suffix(f".{side}.jpg")) for side in ("left", "right"))
    try:
        labels = json.loads(stem.with_suffix(".json").read_bytes())
        geometry = Geometry(Lens(left.shape[1::-1], np.array(labels["K"], float)), float(labels["baseline_m"]))
        arrays = "bounds_px", "camera_from_box", "size_m"
        boxes = [Box(**each | {key: np.array(each[key], float) for key in arrays}) for each in labels["boxes"]]
    except (ValueError, KeyError, TypeError) as error:
        raise RefusedError(f"{stem.with_suffix('.json')} is damaged: {error}") from error
    owners = read_image(stem.with_suffix(".mask.png"), cv2.IMREAD_GRAYSCALE)
    return Example(left, right, geometry, read_disparity(stem.with_suffix(".disparity.png")), owners, boxes)
