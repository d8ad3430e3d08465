"""A COLMAP model and its images, as footage of one frame."""

from pathlib import Path

import av
import numpy as np
import xxhash

from robostage.calibration import colmap
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.media.reframing import Reframer, widest_pinhole
from robostage.splats.footage import LEAST_VIEWS, Footage, held_out_count
from robostage.splats.picture_files import read_picture
from robostage.splats.settings import Settings
from robostage.splats.view import NEAR_SIZES, View

MOST_IMAGES, _LEAST_POINTS, _MOST_POINTS = 5000, 10, 500_000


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
        if not LEAST_VIEWS <= len(placed) <= MOST_IMAGES or model.num_points3D() < _LEAST_POINTS:
            raise RefusedError(
                f"{model_folder} has {len(placed)} placed images and {model.num_points3D()} points. It needs "
                f"{LEAST_VIEWS} to {MOST_IMAGES:,} images, and {_LEAST_POINTS} points"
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
        self._points_m, stack = points_m[:: len(points_m) // _MOST_POINTS + 1], np.array(list(self._poses.values()))
        self.held_out = _held_out(model_folder, names, settings.held_out)
        self.trained = sorted(set(names) - set(self.held_out))
        self.times_s, self.centre_m, self.up = np.zeros(1), np.median(points_m, axis=0), -stack[:, :3, 1].mean(axis=0)
        self.size_m = float(np.median(np.linalg.norm(stack[:, :3, 3] - self.centre_m, axis=1)))
        self.calibration = xxhash.xxh3_128_hexdigest(stack.tobytes())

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
