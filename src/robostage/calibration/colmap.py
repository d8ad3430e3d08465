"""COLMAP models, to and from calibrations. COLMAP puts the centre of the first pixel at (0.5, 0.5)."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pycolmap

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens, grid_px, nearest_lens
from robostage.rig.calibration import Calibrated, Calibration
from robostage.rig.cameras import MAX_CAMERAS

_MOST_POINTS = 20_000


def camera_of(lens: Lens, number: int) -> Any:
    model, rest = "OPENCV_FISHEYE", lens.distortion.tolist()
    if not (lens.fisheye or any(rest)):
        model, rest = "PINHOLE", []
    elif not lens.fisheye:
        model, rest = ("FULL_OPENCV", [*rest, 0, 0, 0]) if rest[4] else ("OPENCV", rest[:4])
    params = [*np.diag(lens.matrix)[:2], *(lens.matrix[:2, 2] + 0.5), *rest]
    width, height = lens.size_px
    return pycolmap.Camera(
        camera_id=number, model=model, width=width, height=height, params=params, has_prior_focal_length=True
    )


def lens_of(camera: Any) -> Lens:
    """Of any of COLMAP's models."""
    matrix = camera.calibration_matrix() - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    plain = Lens((camera.width, camera.height), matrix)
    extra, name = np.array(camera.params)[camera.extra_params_idxs()], camera.model_name
    if (
        name in ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
        and not extra[5:].any()
    ):
        return Lens(plain.size_px, matrix, np.append(extra, np.zeros(5))[:5])
    if name in ("SIMPLE_FISHEYE", "FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE"):
        return Lens(plain.size_px, matrix, np.append(extra, np.zeros(4))[:4], fisheye=True)
    pixels = grid_px(plain.size_px, 25)
    return nearest_lens(plain, np.column_stack([camera.cam_from_img(pixels + 0.5), np.ones(len(pixels))]), pixels)


def world_from_camera_of(image: Any) -> Floats:
    return poses.inverse(np.vstack([image.cam_from_world().matrix(), (0, 0, 0, 1)]))


def reconstruction_of(cameras: Mapping[str, tuple[Lens, Floats]], points_m: Floats, colours: Pixels) -> Any:
    """Each camera has a lens and world_from_camera, and becomes an image NAME.jpg. The points have no tracks."""
    model = pycolmap.Reconstruction()
    for number, (name, (lens, world_from_camera)) in enumerate(cameras.items(), 1):
        if any(letter.isspace() for letter in name):
            raise RefusedError(f"a COLMAP model can't hold the space in the name {name!r}. Rename that camera")
        model.add_camera_with_trivial_rig(camera_of(lens, number))
        image = pycolmap.Image(name=f"{name}.jpg", camera_id=number, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(poses.inverse(world_from_camera)[:3]))
    for point_m, colour in zip(points_m, colours, strict=True):
        model.add_point3D(point_m, pycolmap.Track(), colour)
    return model


def write_model(calibration: Calibration, folder: Path) -> None:
    """As text, of the cameras that stand still."""
    placed = {n: (c.lens, np.array(c.world_from_camera)) for n, c in calibration.cameras.items() if c.world_from_camera}
    points_m = np.reshape(calibration.points_m, (-1, 3))
    model = reconstruction_of(placed, points_m, np.full(points_m.shape, 128, np.uint8))
    folder.mkdir(parents=True, exist_ok=True)
    model.write_text(folder)


def holds_model(folder: Path) -> bool:
    return any((folder / f"cameras{suffix}").is_file() for suffix in (".txt", ".bin"))


def open_model(folder: Path) -> Any:
    pycolmap.logging.minloglevel = int(pycolmap.logging.Level.FATAL)
    try:
        return pycolmap.Reconstruction(folder)
    except (ValueError, IndexError, RuntimeError, MemoryError) as error:
        raise RefusedError(f"{folder} can't be read as a COLMAP model: {error}") from error


def read_model(folder: Path) -> Calibration:
    """Unanchored. A camera is named by its image's stem, or by the image's folder where stems repeat."""
    model = open_model(folder)
    images = sorted((model.image(number) for number in model.reg_image_ids()), key=lambda image: image.name)
    if not 0 < len(images) <= MAX_CAMERAS:
        raise RefusedError(
            f"{folder} has {len(images)} placed images, and a calibration has 1 to {MAX_CAMERAS} cameras"
        )
    paths = [PurePosixPath(image.name) for image in images]
    namings = [path.stem for path in paths], [path.parent.name for path in paths]
    if (names := next((names for names in namings if len(set(names) - {""}) == len(paths)), None)) is None:
        raise RefusedError(f"{folder} has several images of one name, so they can't be told apart as cameras")
    cameras = {}
    for name, image in zip(names, images, strict=True):
        try:
            lens = lens_of(image.camera)
        except RefusedError as error:
            raise RefusedError(f"{folder}: {name}: {error}") from error
        cameras[name] = Calibrated.of(lens, measured=True).moved(world_from_camera_of(image))
    points_m = [tuple(point.xyz) for point in model.points3D.values()]
    return Calibration(
        source="imported", anchored=False, cameras=cameras, points_m=points_m[:: len(points_m) // _MOST_POINTS + 1]
    )
