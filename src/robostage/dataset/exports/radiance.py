"""The formats that radiance-field and splatting code reads."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robostage.dataset.exports import videos
from robostage.dataset.exports.options import Options, Tell
from robostage.dataset.exports.scene import Scene
from robostage.geometry import poses
from robostage.jobs import threads
from robostage.media.ply import write_coloured_points

_OPENGL_AXES = np.diag([1.0, -1.0, -1.0, 1.0])
_BLENDER_DISTANCE = 4.0  # D-NeRF samples each ray from 2 to 6


def _write_json(path: Path, values: dict[str, Any], **lists: Iterable[Any]) -> None:
    """The lists are never in memory whole."""
    with path.open("w") as file:
        file.write(json.dumps(values)[:-1])
        for name, items in lists.items():
            file.write(f', "{name}": [')
            file.writelines(f"{',' * bool(number)}\n{json.dumps(item)}" for number, item in enumerate(items))
            file.write("]")
        file.write("}\n")


def _views(scene: Scene, held_out: bool | None = None) -> Iterator[tuple[str, int]]:
    names = [name for name in scene.poses if held_out in (None, name in scene.held_out)]
    return ((name, row) for row in range(len(scene.episode)) for name in names)


def _time(scene: Scene, row: int) -> float:
    return row / max(len(scene.episode) - 1, 1)


def nerfstudio(path: str, folder: Path, options: Options, tell: Tell) -> Scene:
    scene = Scene(path, options, tell, one_lens=False)

    def file(name: str, row: int) -> str:
        return f"images/{name}/{row:06}.jpg"

    def frame(name: str, row: int) -> dict[str, Any]:
        (width, height), focal_px = scene.lenses[name].size_px, scene.lenses[name].focal_px
        lens = {"fl_x": focal_px, "fl_y": focal_px, "cx": width / 2, "cy": height / 2, "w": width, "h": height}
        pose = (scene.poses[name][row] @ _OPENGL_AXES).tolist()
        return {"file_path": file(name, row), "transform_matrix": pose, **lens, "time": _time(scene, row)}

    scene.write_images(lambda name, row: folder / file(name, row))
    write_coloured_points(folder / "points.ply", *scene.points())
    splits = {}
    for split in ("train", "val", "test") if scene.held_out else ():
        splits[f"{split}_filenames"] = (file(*view) for view in _views(scene, split != "train"))
    values = {"camera_model": "OPENCV", "k1": 0.0, "k2": 0.0, "p1": 0.0, "p2": 0.0, "ply_file_path": "points.ply"}
    _write_json(folder / "transforms.json", values, frames=(frame(*view) for view in _views(scene)), **splits)
    scene.write_about(folder)
    return scene


def colmap(path: str, folder: Path, options: Options, tell: Tell) -> Scene:
    """A model for each row, since those who read it know no time."""
    from robostage.calibration.colmap import reconstruction_of

    scene = Scene(path, options, tell, one_lens=False)
    rows = len(scene.episode)

    def root(row: int) -> Path:
        return folder / f"{row:06}" if rows > 1 else folder

    scene.write_images(lambda name, row: root(row) / "images" / f"{name}.jpg")
    points, model = scene.points(), None
    for row in range(rows):
        if model is None or any(map(scene.episode.rides, scene.poses)):
            model = reconstruction_of(
                {name: (scene.lenses[name], own[row]) for name, own in scene.poses.items()}, *points
            )
        (sparse := root(row) / "sparse" / "0").mkdir(parents=True)
        model.write_binary(sparse)
        (sparse / "test.txt").write_text("".join(f"{name}.jpg\n" for name in scene.held_out))
    scene.write_about(folder)
    return scene


def dnerf(path: str, folder: Path, options: Options, tell: Tell) -> Scene:
    """Its readers take the scene to lie around the origin, about 4 from each camera.

    Several mix up width and height, so pictures are square, and K-Planes reads a number from each name.
    """
    scene = Scene(path, options, tell, one_lens=True, square=True)
    numbers = {name: number for number, name in enumerate(scene.poses)}
    scale, lens = (
        _BLENDER_DISTANCE / float(np.median(list(scene.distances_m.values()))),
        next(iter(scene.lenses.values())),
    )

    def file(name: str, row: int) -> str:
        return f"./{'test' if name in scene.held_out else 'train'}/r_{row * len(numbers) + numbers[name]:07}"

    def frame(name: str, row: int) -> dict[str, Any]:
        pose = scene.poses[name][row]
        moved = poses.pose(scale * (pose[:3, 3] - scene.centre_m), pose[:3, :3]) @ _OPENGL_AXES
        return {
            "file_path": file(name, row),
            "camera": name,
            "rotation": 0.0,
            "time": _time(scene, row),
            "transform_matrix": moved.tolist(),
        }

    scene.write_images(lambda name, row: folder / f"{file(name, row)}.png", alpha=True)
    values: dict[str, Any] = {}
    for axis, side, pixels in zip("xy", "wh", lens.size_px, strict=True):
        values |= {
            f"camera_angle_{axis}": 2 * math.atan(pixels / 2 / lens.focal_px),
            side: pixels,
            f"c{axis}": pixels / 2,
        }
    for split in "train", "val", "test":
        _write_json(
            folder / f"transforms_{split}.json",
            values,
            frames=(frame(*view) for view in _views(scene, split != "train")),
        )
    points_m, colours = scene.points()
    write_coloured_points(folder / "points3d.ply", scale * (points_m - scene.centre_m), colours)
    scene.write_about(folder, centre_m=scene.centre_m.tolist(), scale=scale)
    return scene


def n3dv(path: str, folder: Path, options: Options, tell: Tell) -> Scene:
    """The held-out views come first, since its readers test on cam00."""
    scene = Scene(path, options, tell, one_lens=True, one_pose=True)
    order: Sequence[str] = sorted(scene.poses, key=lambda name: name not in scene.held_out)
    files = {name: f"cam{number:0{max(len(str(len(order) - 1)), 2)}}.mp4" for number, name in enumerate(order)}

    def film(name: str) -> None:
        frames = map(scene.reframer(name).video, scene.episode.pictures(name))
        videos.encode(folder / files[name], frames, scene.lenses[name].size_px, options.fps, "fine", len(scene.episode))

    threads.each(film, order)
    rows = []
    for name in order:
        (right, down, ahead, place_m), lens, distance_m = (
            scene.poses[name][0, :3].T,
            scene.lenses[name],
            scene.distances_m[name],
        )
        matrix = np.column_stack([down, right, -ahead, place_m, (*lens.size_px[::-1], lens.focal_px)])
        rows.append([*matrix.ravel(), distance_m / 5, 5 * distance_m])
    np.save(folder / "poses_bounds.npy", np.array(rows))
    scene.write_about(folder, files=files)
    return scene
