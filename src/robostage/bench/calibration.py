"""Calibration on the 86-camera twin: its accuracy, its speed beside COLMAP's, and the drift check."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import yaml
from scipy.spatial.transform import Rotation

from robostage.bench import calibration_real
from robostage.bench.row import Row
from robostage.calibration import colmap, take_footage
from robostage.calibration.drift import check_take
from robostage.calibration.watching import glance_at
from robostage.control.planner import Planner
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.rig.calibration import Calibration, read_calibration
from robostage.rig.cameras import Camera
from robostage.rig.loader import Lab, load_lab
from robostage.takes.take import Take
from robostage.twin.renderer import Renderer
from robostage.twin.scene import true_link_from_camera
from robostage.twin.staging import moved, stage_take

FINE_PX = 960, 540
_PREFIX = "view"  # a camera's name seeds its lens, its mount and its noise
_CALM_TAKES, _BUMPED_TAKES, _BUMPS_A_TAKE = 20, 5, 12
_BUMP_DEG, _PIVOT_M = 0.5, (0.0, 0.05, -0.06)


def lab_with(path: Path, cameras: Sequence[Camera], board: str | None = None, calibration: Path | None = None) -> Lab:
    rig = load_lab("sim86").rig.model_dump(mode="json") | {
        "dome": None,
        "calibration": calibration and str(calibration),
    }
    path.write_text(yaml.safe_dump(rig | {"cameras": [camera.model_dump(mode="json") for camera in cameras]}))
    return load_lab(path, board)


def dome_cameras(size_px: tuple[int, int] | None, prefix: str = _PREFIX) -> list[Camera]:
    rig = load_lab("sim86").rig
    assert rig.dome is not None
    dome = rig.dome.model_copy(update={"prefix": prefix, "size_px": size_px or rig.dome.size_px})
    return [*(camera.model_copy(update={"rate_hz": 5.0}) for camera in rig.cameras), *dome.cameras()]


def errors_of(mounts: Sequence[Floats | None], cameras: Sequence[Camera]) -> tuple[float, float]:
    """The medians, in millimetres and degrees. A camera that was not placed is infinitely wrong."""
    errors = [
        (np.inf, np.inf)
        if mount is None
        else (1000 * np.linalg.norm((mount - true)[:3, 3]), poses.angle_deg(mount, true))
        for mount, true in zip(mounts, map(true_link_from_camera, cameras), strict=True)
    ]
    position_mm, rotation_deg = np.median(np.array(errors), axis=0)
    return float(position_mm), float(rotation_deg)


def _mounts(calibration: Calibration, cameras: Sequence[Camera]) -> list[Floats | None]:
    return [calibration.cameras[c.name].mount if c.name in calibration.cameras else None for c in cameras]


def calibrated(folder: Path, cameras: list[Camera]) -> tuple[Lab, Take, Path, float]:
    folder.mkdir()
    lab, out = lab_with(folder / "rig.yaml", cameras, "table"), folder / "calibration.json"
    take = stage_take(lab, folder / "takes", [np.array(lab.rig.arm.home_rad)], rate_hz=30)
    start_s = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "robostage", "calibrate", take.path, "--out", out], capture_output=True, text=True
    )
    if not out.exists():
        raise RefusedError(done.stderr)
    return lab, take, out, time.perf_counter() - start_s


def _exhaustive(folder: Path, lab: Lab, take: Take) -> tuple[float, tuple[float, float]]:
    """It is handed the same denoised views, already decoded, and is then laid onto the truth as well as it can be."""
    (pictures := folder / "images").mkdir(parents=True)
    footage, database = take_footage.open_take(take), folder / "database.db"
    assert lab.rig.board is not None
    for camera in lab.rig.dslrs:
        cv2.imwrite(
            str(pictures / f"{camera.name}.png"), glance_at("", footage.sources[camera.name], lab.rig.board, False).view
        )
    pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)
    start_s = time.perf_counter()
    pycolmap.extract_features(database, pictures, camera_mode=pycolmap.CameraMode.PER_IMAGE)
    pycolmap.match_exhaustive(database)
    models = pycolmap.incremental_mapping(database, pictures, folder)
    elapsed_s = time.perf_counter() - start_s
    found = _mounts(
        colmap.read_model(folder / str(max(models, key=lambda n: models[n].num_reg_images()))), lab.rig.dslrs
    )
    pairs = [
        (m[:3, 3], true_link_from_camera(c)[:3, 3]) for m, c in zip(found, lab.rig.dslrs, strict=True) if m is not None
    ]
    fit = pycolmap.estimate_sim3d(*map(np.array, zip(*pairs, strict=True)))
    laid = [None if m is None else poses.pose(fit * m[:3, 3], fit.rotation.matrix() @ m[:3, :3]) for m in found]
    return elapsed_s, errors_of(laid, lab.rig.dslrs)


def _stops(lab: Lab, planner: Planner, random: np.random.Generator) -> list[Floats]:
    home = np.array(lab.rig.arm.home_rad)
    return [
        home,
        next(q for _ in range(1000) if not planner.obstacle_at(q := home + random.uniform(-0.7, 0.7, len(home)))),
    ]


def _drift(folder: Path, cameras: list[Camera], calibration: Path) -> Iterator[Row]:
    folder.mkdir()
    lab, random = lab_with(folder / "rig.yaml", cameras, calibration=calibration), np.random.default_rng(1)
    planner, renderer, alarms, unchecked, times_s = Planner(lab), Renderer(lab, cameras), 0, 0, []
    for seed in range(1, _CALM_TAKES + 1):
        take = stage_take(lab, folder / "takes", _stops(lab, planner, random), seed, 2, seed % 4 == 0, renderer)
        start_s = time.perf_counter()
        drift = check_take(take)
        times_s.append(time.perf_counter() - start_s)
        alarms += len(drift.changed)
        unchecked += sum(each.state == "unchecked" for each in drift.cameras.values())
    method = (
        f"cameras named in {_CALM_TAKES} takes of {len(cameras)}, with the props gone, the arm and objects moved, "
        "and in 5 the floodlight on"
    )
    yield Row("calibration.false_alarms", alarms, "cameras", method)
    yield Row("calibration.unchecked", unchecked, "cameras", "in those takes")
    yield Row("calibration.check_s", float(np.median(times_s)), "s", "median, for one of those takes")

    named, mounts, bumped = [], list[Floats | None](), list[Camera]()
    order = random.permutation(len(cameras))[: _BUMPED_TAKES * _BUMPS_A_TAKE].reshape(_BUMPED_TAKES, -1)
    for seed, indices in enumerate(order, 100):
        now = list(cameras)
        for index in indices:
            axis = Rotation.random(random_state=random).as_matrix()[0]
            turn = poses.pose(rotation=Rotation.from_rotvec(np.radians(_BUMP_DEG) * axis).as_matrix())
            now[index] = moved(now[index], poses.pose(_PIVOT_M) @ turn @ poses.inverse(poses.pose(_PIVOT_M)))
        lab = lab_with(folder / "rig.yaml", now, calibration=calibration)
        drift = check_take(take := stage_take(lab, folder / "takes", _stops(lab, planner, random), seed, 2))
        named += [drift.cameras[now[index].name].state == "bumped" for index in indices]
        bumped += [now[index] for index in indices]
        mounts += _mounts(take.calibration(), [now[index] for index in indices])
    method = f"{len(named)} cameras turned {_BUMP_DEG} degrees about a random axis through the tripod's head"
    yield Row("calibration.bumps_found", float(np.mean(named)), "share", method)
    position_mm, rotation_deg = errors_of(mounts, bumped)
    yield Row(
        "calibration.replaced_mm", position_mm, "mm", "median error of those cameras, as the check placed them again"
    )
    yield Row("calibration.replaced_deg", rotation_deg, "deg", "the same")


def measure(scratch: Path) -> Iterator[Row]:
    yield from calibration_real.measure(scratch)  # which also compiles the kernels
    lab, _, out, _ = calibrated(scratch / "small", dome_cameras(None))
    position_mm, rotation_deg = errors_of(_mounts(read_calibration(out), lab.rig.dslrs), lab.rig.dslrs)
    yield Row("calibration.position_small_mm", position_mm, "mm", "as position_mm, at sim86's own 480x270")
    yield Row("calibration.rotation_small_deg", rotation_deg, "deg", "the same")

    lab, take, out, own_s = calibrated(scratch / "dome", cameras := dome_cameras(FINE_PX))
    position_mm, rotation_deg = errors_of(_mounts(read_calibration(out), lab.rig.dslrs), lab.rig.dslrs)
    method = (
        "median of 86 DSLRs at 960x540, from a static scene and a board at a measured place, with no alignment "
        "to the truth"
    )
    yield Row("calibration.position_mm", position_mm, "mm", method)
    yield Row("calibration.rotation_deg", rotation_deg, "deg", "the same")
    yield Row("calibration.calibrate_s", own_s, "s", "`robostage calibrate` on that take, whole, with its report")
    colmap_s, (position_mm, rotation_deg) = _exhaustive(scratch / "colmap", lab, take)
    yield Row(
        "calibration.speedup", colmap_s / own_s, "x", "against pycolmap's default exhaustive pipeline on the same views"
    )
    yield Row(
        "calibration.colmap_position_mm", position_mm, "mm", "that pipeline's, after the best similarity to the truth"
    )
    yield Row("calibration.colmap_rotation_deg", rotation_deg, "deg", "the same")
    yield from _drift(scratch / "drift", cameras, out)
