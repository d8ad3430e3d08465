"""Pictures of a waved board, drawn with OpenCV's own pattern and lens models and none of the product's."""

from fractions import Fraction
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from robostage.geometry import poses
from robostage.media.video import write_h264

BOARD = {"type": "charuco", "columns": 7, "rows": 5, "square_m": 0.05, "marker_m": 0.038, "dictionary": "DICT_5X5_100"}
_PX_PER_M, _MARGIN_PX = 1000, 25


def print_of(board, legacy=False):
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, board["dictionary"]))
    size, square, marker = (board["columns"], board["rows"]), board["square_m"], board["marker_m"]
    size_m = np.multiply(size, square)
    if board["type"] == "aruco":
        drawn, size_m = cv2.aruco.GridBoard(size, marker, square - marker, dictionary), size_m - square + marker
    else:
        drawn = cv2.aruco.CharucoBoard(size, square, marker, dictionary)
        drawn.setLegacyPattern(legacy)
    fine = drawn.generateImage(np.rint(7 * _PX_PER_M * size_m).astype(int).tolist())
    return np.pad(
        cv2.resize(fine, None, fx=1 / 7, fy=1 / 7, interpolation=cv2.INTER_AREA), _MARGIN_PX, constant_values=255
    )


class Cam(NamedTuple):
    size: tuple
    focal: float
    distortion: tuple
    position: tuple
    target: tuple = (0, 0, 0)

    @property
    def matrix(self):
        return np.array([[self.focal, 0, self.size[0] / 2 + 4], [0, self.focal, self.size[1] / 2 - 3], [0, 0, 1]])

    @property
    def pose(self):
        return poses.look_at(self.position, self.target, (0, 1, 0))

    def film(self, boards, ink, seed=0):
        """A pose of None is a frame with no board."""
        grid = np.stack(np.meshgrid(*map(np.arange, self.size)), -1).reshape(-1, 1, 2).astype(float)
        finely = cv2.TERM_CRITERIA_COUNT, 20, 0
        undistort = cv2.fisheye.undistortPoints if len(self.distortion) == 4 else cv2.undistortPoints
        flat = undistort(grid, self.matrix, np.array(self.distortion, float), criteria=finely).reshape(
            *self.size[::-1], 2
        )
        random, soft, flat = np.random.default_rng(seed), cv2.GaussianBlur(ink, (0, 0), 0.9), flat.astype(np.float32)
        room = cv2.resize(random.uniform(40, 200, (30, 40)), self.size, interpolation=cv2.INTER_CUBIC).clip(0, 255)
        to_board = np.array([[1, 0, (1 - ink.shape[1]) / 2], [0, -1, (ink.shape[0] - 1) / 2], [0, 0, _PX_PER_M]])
        frames, grain = [], random.normal(0, 1.5, (self.size[1] + 50, self.size[0])).astype(np.float32)
        for board in boards:
            frame = room.astype(np.float32)
            seen = None if board is None else np.linalg.inv(self.pose) @ board
            if seen is not None and seen[:3, 2] @ seen[:3, 3] < 0 < seen[2, 3]:
                where = cv2.perspectiveTransform(flat, np.linalg.inv(seen[:3, [0, 1, 3]] @ to_board))
                cv2.remap(soft * np.float32(0.8) + 25, where, None, cv2.INTER_LINEAR, frame, cv2.BORDER_TRANSPARENT)
            frame = cv2.GaussianBlur(frame, (0, 0), 0.6) + grain[random.integers(50) :][: self.size[1]]
            frames.append(frame.clip(0, 255).astype(np.uint8))
        return frames


def waved(times_s, tilt_deg=35.0, turn_deg=0.0):
    """world_from_board. It faces +z, give or take."""
    waves = np.sin(np.outer(times_s, [1.1, 0.83, 0.61, 1.3, 0.71, 0.47]) + np.arange(6))
    turns = Rotation.from_euler("xyz", waves[:, 3:] * (tilt_deg, tilt_deg + turn_deg, 40), degrees=True).as_matrix()
    return [poses.pose(wave[:3] * (0.2, 0.13, 0.15), turn) for wave, turn in zip(waves, turns, strict=True)]


def write_video(path, greys, rate=5):
    write_h264(path, (cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB) for grey in greys), greys[0].shape[::-1], Fraction(rate))
    return path


def write_photos(folder, greys, name="{:02}.png"):
    folder.mkdir(parents=True)
    for number, grey in enumerate(greys):
        cv2.imwrite(str(folder / name.format(number)), grey)
    return folder
