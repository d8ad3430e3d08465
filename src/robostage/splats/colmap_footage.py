"""A COLMAP model and its images, as footage of one frame."""

from pathlib import Path

import av
import numpy as np
import xxhash

from robostage.calibration import colmap
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.media.reframing import Reframer, widest_pinhole
from robostage.splats.footage import LEAST_VIEWS, Footage, held_out_count
from robostage.splats.picture_files import read_picture
from robostage.splats.settings import Settings
from robostage.splats.view import NEAR_SIZES, View

MOST_IMAGES, _LEAST_POINTS, _MOST_POINTS, _GUESSED_POINTS = 5000, 10, 500_000, 5000


def model_in(folder: Path) -> Path | None:
    return next(filter(colmap.holds_model, (folder, folder / "sparse" / "0", folder / "sparse")), None)


class ColmapFootage(Footage):
    has_rig = False

    def __init__(self, model_folder: Path, images: Path | None, settings: Settings) -> None:
        model, near = (
            colmap.open_model(model_folder),
            [each / "images" for each in (model_folder, *model_folder.parents[:2])],
        )
        if (images := images or next(filter(Path.is_dir, near), None)) is None:
            raise RefusedError(f"no folder `images` lies by {model_folder}. Name it with --images")
        placed = {image.name: image for image in map(model.image, model.reg_image_ids())}
        if not LEAST_VIEWS <= len(placed) <= MOST_IMAGES:
            raise RefusedError(
                f"{model_folder} has {len(placed)} placed images, and needs {LEAST_VIEWS} to {MOST_IMAGES:,}"
            )
        names, self._images = sorted(placed), images
        if strange := [
            n for n in names if Path(n).is_absolute() or ".." in Path(n).parts or not (images / n).is_file()
        ]:
            raise RefusedError(f"{images} lacks {len(strange)} of the model's images, such as {strange[0]!r}")
        lenses = {number: colmap.lens_of(camera) for number, camera in model.cameras.items()}
        pinholes = {n: widest_pinhole(lens, settings.options().size_for(lens.size_px)) for n, lens in lenses.items()}
        self._lenses = {name: (lenses[image.camera_id], pinholes[image.camera_id]) for name, image in placed.items()}
        self._poses = {name: colmap.world_from_camera_of(placed[name]) for name in names}
        points_m = np.array([point.xyz for _, point in sorted(model.points3D.items())])
        stack = np.array(list(self._poses.values()))
        points_m = points_m if len(points_m) >= _LEAST_POINTS else _guessed_m(stack)
        self._points_m = points_m[:: len(points_m) // _MOST_POINTS + 1]
        self.held_out = _held_out(model_folder, names, settings.held_out)
        self.trained = sorted(set(names) - set(self.held_out))
        self.times_s, self.centre_m, self.up = np.zeros(1), np.median(points_m, axis=0), -stack[:, :3, 1].mean(axis=0)
        self.size_m = float(np.median(np.linalg.norm(stack[:, :3, 3] - self.centre_m, axis=1)))
        optics = [part for name in names for part in (self._lenses[name][0].matrix, self._lenses[name][0].distortion)]
        sizes = np.array([(images / name).stat().st_size for name in names])
        self.calibration = xxhash.xxh3_128_hexdigest(b"".join(e.tobytes() for e in (stack, points_m, sizes, *optics)))

    def view(self, name: str, row: int) -> View:
        return View(self._lenses[name][1], self._poses[name], near_m=NEAR_SIZES * self.size_m)

    def picture(self, name: str, row: int) -> Pixels:
        """It may have been shrunk since the model was made."""
        rgb, (source, pinhole) = read_picture(self._images / name), self._lenses[name]
        return Reframer(_fitted(source, rgb, name), pinhole=pinhole).rgb(
            av.VideoFrame.from_ndarray(rgb, format="rgb24")
        )

    def points_m(self, row: int) -> Floats:
        return self._points_m

    def close(self) -> None:
        """Each image is closed once it is read."""


def _guessed_m(world_from_cameras: Floats) -> Floats:
    """For a model that has only poses: anywhere around where they look."""
    centre_m = poses.looked_at(world_from_cameras)
    reach_m = np.median(np.linalg.norm(world_from_cameras[:, :3, 3] - centre_m, axis=1)) / 2
    return np.asarray(centre_m + np.random.default_rng(0).uniform(-reach_m, reach_m, (_GUESSED_POINTS, 3)))


def _fitted(lens: Lens, rgb: Pixels, name: str) -> Lens:
    (height, width, _), (own_width, own_height) = rgb.shape, lens.size_px
    if abs(width * own_height / own_width - height) > 1.5:
        raise RefusedError(f"{name} is {width}x{height}, and the model's camera {own_width}x{own_height}")
    return lens.resized((width, height))


def _held_out(model_folder: Path, names: list[str], asked: int | None) -> list[str]:
    """Those that its test.txt lists, as our exports' does, or else some that are evenly spread."""
    if asked is None and (listing := model_folder / "test.txt").is_file():
        listed = set(map(str.strip, listing.read_text("utf-8-sig", "replace").splitlines())) - {""}
        if unknown := listed - set(names):
            raise RefusedError(f"{listing} lists {min(unknown)!r}, which the model lacks")
        held_out_count(len(names), len(listed))
        return sorted(listed)
    count = held_out_count(len(names), asked)
    return [names[(2 * number + 1) * len(names) // (2 * count)] for number in range(count)]
