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
            stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *film[0].shape, "gray"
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


def _corners_px(film: list[Pixels], board: cv2.aruco.CharucoBoard) -> Floats:
    """Of each frame, and NaN where one was not found."""
    found = np.full((len(film), len(board.getChessboardCorners()), 2), np.nan)
    for own, grey in zip(found, film, strict=True):
        pixels, ids, *_ = cv2.aruco.CharucoDetector(board).detectBoard(~grey)
        if ids is not None and len(ids) >= 6:
            own[np.ravel(ids).astype(int)] = pixels.reshape(-1, 2)
    return found


def _errors_px(cameras: list[_Camera], corners_m: Floats, pixels: Floats, velocities: Floats) -> Floats:
    """Of one instant, with the board placed as a rigid body where all the cameras together see it best.

    Each camera's frame may be early or late, which moves its corners along `velocities`, unless those are zero.
    """
    found = np.isfinite(pixels[..., 0] + velocities[..., 0])
    if len(seeing := np.flatnonzero(found.sum(axis=1) >= 6).tolist()) < 2:
        return np.zeros(0)
    rays = cameras[first := seeing[0]].lens.rays(pixels[first, found[first]])
    _, turn, shift_m = cv2.solvePnP(
        corners_m[found[first]], rays[:, :2] / rays[:, 2:], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
    )
    start = poses.inverse(cameras[first].camera_from_world) @ poses.pose(shift_m.ravel(), cv2.Rodrigues(turn)[0])

    def misses_px(values: Floats) -> Floats:
        points_m = poses.apply(start @ poses.pose(values[:3], cv2.Rodrigues(values[3:6])[0]), corners_m)
        misses = [(cameras[n].project(points_m) - pixels[n] - values[6 + n] * velocities[n])[found[n]] for n in seeing]
        return np.append(np.concatenate(misses), values[6:])  # a frame's lateness costs a pixel

    return np.asarray(np.hypot(*least_squares(misses_px, np.zeros(6 + _CAMERAS)).fun[:-_CAMERAS].reshape(-1, 2).T))


def measure(scratch: Path) -> Iterator[Row]:
    folder = Path(os.environ.get("ROBOSTAGE_CHARUCO_4CAM", share_dir().parent / "shared" / "data" / "charuco_4cam"))
    if not folder.is_dir():
        print(f"{folder} is absent, so real cameras are not measured. See docs/benchmarks.md", file=sys.stderr)
        return
    films = []
    for number in range(_CAMERAS):
        with av.open(str(folder / f"cam_{number}.mp4")) as video:
            films.append([np.array(frame.to_ndarray(format="gray"), np.uint8) for frame in video.decode(video=0)])
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000)
    board = cv2.aruco.CharucoBoard((_BOARD.columns, _BOARD.rows), _BOARD.square_m, _BOARD.marker_m, dictionary)
    pixels, corners_m = (
        np.stack([_corners_px(film, board) for film in films], 1),
        np.array(board.getChessboardCorners(), float),
    )
    velocities, folds = np.gradient(pixels, axis=0), np.arange(len(pixels)) // _RUN % _FOLDS
    ours = [_ours(scratch / f"fold{fold}", films, np.flatnonzero(folds != fold).tolist()) for fold in range(_FOLDS)]
    shipped = _shipped(folder)

    def ratio(leeway: Floats) -> float:
        both = [
            [_errors_px(each, corners_m, pixels[n], leeway[n]) for each in (ours[fold], shipped)]
            for n, fold in enumerate(folds)
        ]
        own_px, shipped_px = (np.sqrt(np.mean(np.concatenate(each) ** 2)) for each in zip(*both, strict=True))
        return float(own_px / shipped_px)

    method = "held-out error in 4 folds, with frames paired by number, against the shipped calibration's"
    yield Row("calibration.real_rms_ratio", ratio(np.zeros_like(velocities)), "ratio", method)
    method = "the same, with both allowed to fit each frame's time, since one camera's frames are late"
    yield Row("calibration.real_rms_ratio_timed", ratio(velocities), "ratio", method)
