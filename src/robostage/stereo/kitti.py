"""Reads the folders of KITTI's object and stereo benchmarks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens
from robostage.stereo.boxes import Box
from robostage.stereo.examples import Example, Geometry, read_disparity, read_image
from robostage.stereo.pairs import check_sizes
from robostage.stereo.scoring import ANY_LABEL

_SIDES, _DISPARITIES = (("image_2", "image_3"), ("colored_0", "colored_1")), ("disp_occ_0", "disp_occ")
_LIKE = {"van": "car", "person_sitting": "pedestrian", "dontcare": ANY_LABEL}
"""Finding one of these is neither right nor wrong."""
_LEAST_HEIGHT_PX, _MOST_OCCLUSION, _MOST_TRUNCATION = 25, 1, 0.3  # its moderate level, which holds the easy one


def _projections(path: Path) -> tuple[Floats, Floats]:
    rows = dict(line.strip().partition(":")[::2] for line in path.read_text("utf-8-sig", "replace").splitlines())
    try:
        left, right = (np.array(rows[f"P{n}"].split(), float).reshape(3, 4) for n in (2, 3))
    except (KeyError, ValueError) as error:
        raise RefusedError(f"{path} lacks the 12 numbers of P2 and of P3") from error
    if not (left[0, 3] > right[0, 3] and left[0, 0] > 0 < left[1, 1] and np.isfinite([left, right]).all()):
        raise RefusedError(f"{path}: P3 is not to the right of P2")
    return left, right


def _boxes(path: Path, left_from_reference_m: Floats) -> list[Box]:
    boxes = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").lower().splitlines(), 1):
        if not (words := line.split()):
            continue
        try:
            truncation, occlusion, _, *bounds, high, wide, long, x, y, z, yaw_rad = map(float, words[1:15])
            if len(bounds) != 4 or not np.isfinite(np.array(words[1:15], float)).all():
                raise ValueError
        except ValueError as error:
            raise RefusedError(f"{path}, line {number}: a label is a class and 14 numbers") from error
        is_hard = (
            bounds[3] - bounds[1] < _LEAST_HEIGHT_PX or occlusion > _MOST_OCCLUSION or truncation > _MOST_TRUNCATION
        )
        # Its place is the middle of its underside, and y is down.
        pose = poses.pose(
            left_from_reference_m + np.array([x, y - high / 2, z]), poses.rotation_from_rpy(0, yaw_rad, 0)
        )
        box = Box(_LIKE.get(words[0], words[0]), np.array(bounds), pose, np.abs([long, high, wide]))
        boxes.append(box._replace(is_faint=is_hard or words[0] in _LIKE))
    return boxes


def _example(root: Path, left_path: Path, right_path: Path) -> Example:
    left, right, frame = read_image(left_path), read_image(right_path), left_path.stem.partition("_")[0]
    try:
        check_sizes(left, right)
    except RefusedError as error:
        raise RefusedError(f"{left_path}: {error}") from error
    example = Example(left, right, None, None, None, None)
    for path in filter(Path.exists, (root / name / left_path.name for name in _DISPARITIES)):
        if (true_px := read_disparity(path)).shape != left.shape[:2]:
            raise RefusedError(f"{path} is not the size of its picture")
        example = example._replace(disparity_px=true_px)
    if (labels := root / "label_2" / f"{frame}.txt").exists():
        own, other = _projections(root / "calib" / f"{frame}.txt")
        geometry = Geometry(Lens(left.shape[1::-1], own[:, :3]), (own[0, 3] - other[0, 3]) / own[0, 0])
        boxes = _boxes(labels, np.asarray(np.linalg.solve(own[:, :3], own[:, 3]), float))
        example = example._replace(geometry=geometry, boxes=boxes)
    return example


def examples(root: Path) -> Iterator[Example]:
    """Those frames that have labels or disparity. `root` is the folder `training`, or the one that holds it."""
    root = root / "training" if (root / "training").is_dir() else root
    if not (sides := next((each for each in _SIDES if all((root / side).is_dir() for side in each)), None)):
        raise RefusedError(f"{root} is no generated dataset, and lacks KITTI's image_2 and image_3")
    known = {path.stem for name in ("label_2", *_DISPARITIES) for path in (root / name).glob("*")}
    if not (paths := [path for path in sorted((root / sides[0]).glob("*.png")) if path.stem in known]):
        raise RefusedError(f"no picture in {root / sides[0]} has a file in label_2 or {_DISPARITIES[0]}")
    return (_example(root, path, root / sides[1] / path.name) for path in paths)
