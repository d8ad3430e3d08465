"""Four real webcams from the caliscope project, against the calibration that it ships with them.

The score uses only OpenCV and SciPy: their corners, their projection and their fit.
"""

import os
import sys
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from scipy.optimize import least_squares

from robostage.bench.row import Row
from robostage.calibration import loose, solve
from robostage.files import share_dir
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.rig.board import Board

_BOARD = Board(type="charuco", columns=4, rows=5, square_m=0.054, marker_m=0.0405, dictionary="DICT_4X4_1000")
_CAMERAS, _FOLDS, _RUN = 4, 4, 4


class _Camera(NamedTuple):
    lens: Lens
    camera_from_world: Floats

    def project(self, points_m: Floats) -> Floats:
        project = cv2.fisheye.projectPoints if self.lens.fisheye else cv2.projectPoints
        own_m, zero = poses.apply(self.camera_from_world, points_m)[:, None], np.zeros(3)
        return np.asarray(project(own_m, zero, zero, self.lens.matrix, self.lens.distortion)[0].reshape(-1, 2))


def _shipped(folder: Path) -> list[_Camera]:
    cameras = tomllib.loads((folder / "camera_array.toml").read_text())["cameras"]
    return [
        _Camera(
            Lens(tuple(c["size"]), np.array(c["matrix"]), np.array(c["distortions"])),
            poses.pose(c["translation"], c["rotation"]),
        )
        for c in (cameras[str(number)] for number in range(_CAMERAS))
    ]


def _ours(folder: Path, films: list[list[Pixels]], kept: list[int]) -> list[_Camera]:
    """From lossless videos that have gaps where the held-out frames were."""
    folder.mkdir()
    for number, film in enumerate(films):
        with av.open(str(folder / f"cam_{number}.mkv"), "w") as video:
            stream = video.add_stream("ffv1", rate=6)
            stream.height, stream.width, stream.pix_fmt = *film[0].shape, "gray"
            for index in kept:
                frame = av.VideoFrame.from_ndarray(film[index], format="gray")
                frame.pts = index
                video.mux(stream.encode(frame))
            video.mux(stream.encode())
    footage = loose.open_loose([folder])
    found = solve.calibrate(footage, _BOARD, partial(loose.set_clocks_by_flash, footage)).calibration.cameras
    return [
        _Camera(c.lens, poses.inverse(np.array(c.world_from_camera)))
        for c in (found[f"cam_{n}"] for n in range(_CAMERAS))
    ]


def _errors_px(cameras: list[_Camera], greys: list[Pixels]) -> Floats:
    """Of one instant, with the board placed as a rigid body where all the cameras together see it best."""
    sizes = _BOARD.square_m, _BOARD.marker_m
    board = cv2.aruco.CharucoBoard((4, 5), *sizes, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000))
    corners_m, views = np.array(board.getChessboardCorners(), float), []
    for camera, grey in zip(cameras, greys, strict=True):
        pixels, ids, *_ = cv2.aruco.CharucoDetector(board).detectBoard(~grey)
        if ids is not None and len(ids) >= 6:
            views.append((camera, corners_m[ids.ravel().tolist()], pixels.reshape(-1, 2)))
    if len(views) < 2:
        return np.zeros(0)
    camera, points_m, pixels = max(views, key=lambda view: len(view[1]))
    rays = camera.lens.rays(pixels)
    _, turn, shift_m = cv2.solvePnP(points_m, rays[:, :2] / rays[:, 2:], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
    start = poses.inverse(camera.camera_from_world) @ poses.pose(shift_m.ravel(), cv2.Rodrigues(turn)[0])

    def misses_px(values: Floats) -> Floats:
        placed = start @ poses.pose(values[:3], cv2.Rodrigues(values[3:])[0])
        return np.concatenate(
            [(camera.project(poses.apply(placed, own_m)) - seen).ravel() for camera, own_m, seen in views]
        )

    return np.asarray(np.hypot(*least_squares(misses_px, np.zeros(6)).fun.reshape(-1, 2).T))


def measure(scratch: Path) -> Iterator[Row]:
    folder = Path(os.environ.get("ROBOSTAGE_CHARUCO_4CAM", share_dir().parent / "shared" / "data" / "charuco_4cam"))
    if not folder.is_dir():
        print(f"{folder} is absent, so real cameras are not measured. See docs/benchmarks.md", file=sys.stderr)
        return
    films = []
    for number in range(_CAMERAS):
        with av.open(str(folder / f"cam_{number}.mp4")) as video:
            films.append([np.array(frame.to_ndarray(format="gray"), np.uint8) for frame in video.decode(video=0)])
    folds, own, shipped = np.arange(len(films[0])) // _RUN % _FOLDS, [], []
    for fold in range(_FOLDS):
        cameras = _ours(scratch / f"fold{fold}", films, np.flatnonzero(folds != fold).tolist())
        for index in np.flatnonzero(folds == fold):
            own.append(_errors_px(cameras, greys := [film[index] for film in films]))
            shipped.append(_errors_px(_shipped(folder), greys))
    own_px, shipped_px = (float(np.sqrt(np.mean(np.concatenate(each) ** 2))) for each in (own, shipped))
    method = "held-out error in 4 folds, against that of the shipped calibration, which was fitted to all the frames"
    yield Row("calibration.real_rms_ratio", own_px / shipped_px, "ratio", method)
    yield Row(
        "calibration.real_rms_px",
        own_px,
        "px",
        "that error, with frames paired by number and no allowance for their timing",
    )
