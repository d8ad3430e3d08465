"""The layout and the conventions of the CD-WM grasp dataset, which holds only grasps that held."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from robostage import files
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps.outcomes import H, Trajectories, poses_of
from robostage.grasps.things import CLOUD_WIDTHS, Thing
from robostage.rig.solid import read_arrays, write_arrays

BANDS, _BAND_EDGES_DEG = np.array(["0-2", "2-5", "5-15", "15-30", "30+"]), (2, 5, 15, 30)
SPLITS = "train", "valgrasp", "heldout_object"
MOST_OBJECTS = 100_000
COLUMNS = (
    *("object_id", "shape_class", "n_rigid_grasps", "split"),
    *("chamfer_mm", "coverage_2p5mm", "coverage_med_mm", "accuracy_med_mm", "n_recon_gaussians"),
    *("mesh", "point_cloud", "grasps", "reconstruction"),
)
GRASP_SHAPES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(["grasp_id", "net_tilt_deg", "tilt_band", "split"], ()),
    **dict.fromkeys(["establish_deg", "lift_rot_drift_deg", "lift_tr_drift_mm", "lifted_mm"], ()),
    **dict.fromkeys(["base_pos", "grasp_point", "approach", "closing"], (3,)),
    "base_quat": (4,),
    "obj_pos": (H + 1, 3),
    "obj_quat": (H + 1, 4),
    "target": (H, 9),
    "base_rel": (9,),
}
"""After the first axis, which is the grasps."""
_KINDS = {"US": "text", "iu": "integers", "f": "floats"}
STATISTICS = {"cloud_feat_stats.npz": 12, "target_stats.npz": 9}


def nine_of(a_from_b: Floats) -> Floats:
    """A position, and then the rotation's first two columns."""
    return np.concatenate([a_from_b[..., :3, 3], a_from_b[..., :3, 0], a_from_b[..., :3, 1]], axis=-1)


def pose_of_nine(nine: Floats) -> Floats:
    first = nine[..., 3:6] / np.linalg.norm(nine[..., 3:6], axis=-1, keepdims=True)
    second = nine[..., 6:] - first * (first * nine[..., 6:]).sum(axis=-1, keepdims=True)
    second = second / np.linalg.norm(second, axis=-1, keepdims=True)
    top = np.stack([first, second, np.cross(first, second), nine[..., :3]], axis=-1)
    return np.concatenate([top, np.broadcast_to((0, 0, 0, 1.0), (*top.shape[:-2], 1, 4))], axis=-2)


def targets_of(objects: Floats, bases: Floats) -> Floats:
    """The object's shift and turn since the first frame, along the gripper's axes."""
    axes, moves = bases[:, None, :3, :3], objects[:, :H].copy()
    moves[..., :3, :3] = axes.swapaxes(-1, -2) @ objects[:, :H, :3, :3] @ objects[:, :1, :3, :3].swapaxes(-1, -2) @ axes
    moves[..., :3, 3] = np.einsum("kji,ktj->kti", axes[:, 0], objects[:, :H, :3, 3] - objects[:, :1, :3, 3])
    return nine_of(moves)


def objects_of(targets: Floats, firsts: Floats, bases: Floats) -> Floats:
    """The other way round."""
    axes, objects = bases[:, None, :3, :3], pose_of_nine(targets)
    objects[..., :3, :3] = axes @ objects[..., :3, :3] @ axes.swapaxes(-1, -2) @ firsts[:, None, :3, :3]
    objects[..., :3, 3] = firsts[:, None, :3, 3] + np.einsum("kij,ktj->kti", axes[:, 0], targets[..., :3])
    return objects


def bands_of(tilts_deg: Floats) -> np.ndarray:
    return np.asarray(BANDS[np.searchsorted(_BAND_EDGES_DEG, tilts_deg, side="right")])


def grasp_arrays(runs: Trajectories, world_from_tools: Floats, centres_m: Floats, splits: np.ndarray) -> dict[str, Any]:
    """Of all these grasps, whether or not they held."""
    objects, bases = poses_of(runs.obj_pos, runs.obj_quat)[:, : H + 1], poses_of(runs.base_pos, runs.base_quat)[:, 0]
    values = runs.measures() | {
        "base_pos": runs.base_pos[:, 0],
        "base_quat": runs.base_quat[:, 0],
        "grasp_point": centres_m,
        "approach": world_from_tools[:, :3, 2],
        "closing": world_from_tools[:, :3, 1],
        "obj_pos": runs.obj_pos[:, : H + 1],
        "obj_quat": runs.obj_quat[:, : H + 1],
        "target": targets_of(objects, bases),
        "base_rel": nine_of(poses.inverse(objects[:, 0]) @ bases),
        "net_tilt_deg": poses.angle_deg(objects[:, 0], objects[:, H]),
    }
    arrays: dict[str, Any] = {key: each.astype(np.float32) for key, each in values.items()}
    return arrays | {"grasp_id": np.arange(len(splits)), "tilt_band": bands_of(arrays["net_tilt_deg"]), "split": splits}


def write_object(root: Path, thing: Thing, grasps: Mapping[str, Any]) -> dict[str, str]:
    """Returns the manifest's paths."""
    folder, parts = (
        f"objects/{thing.name}",
        np.split(thing.features.astype(np.float32), np.cumsum([*CLOUD_WIDTHS.values()])[:-1], 1),
    )
    paths = {"mesh": f"{folder}/mesh.obj", "point_cloud": f"{folder}/point_cloud.npz", "grasps": f"{folder}/grasps.npz"}
    cloud = dict(zip(CLOUD_WIDTHS, parts, strict=True)) | {"is_completed": parts[-1][:, 0]}
    write_arrays(root / paths["point_cloud"], cloud)
    write_arrays(root / paths["grasps"], grasps)
    files.write_whole(root / paths["mesh"], str(thing.mesh.export(file_type="obj", include_color=False, header=None)))
    (root / folder / "material_0.png").write_bytes(cv2.imencode(".png", np.full((2, 2, 3), 128, np.uint8))[1].tobytes())
    if thing.colours is None:
        return paths | {"reconstruction": ""}
    colours, axes = thing.colours.astype(np.float32), Rotation.from_quat(np.roll(cloud["rot_quat"], -1, 1)).as_matrix()
    normals = axes[np.arange(len(axes)), :, cloud["scale"].argmin(axis=1)].astype(np.float32)
    cloud |= {"sh_dc": colours[:, :3], "sh_rest": colours[:, 3:], "obj_dc": np.zeros((len(axes), 16), np.float32)}
    write_arrays(
        root / (path := f"reconstructions/{thing.name}.npz"),
        cloud | {"normals": normals, "meta": json.dumps(thing.notes)},
    )
    return paths | {"reconstruction": path}


def write_manifest(root: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    files.write_whole(root / "manifest.csv", text.getvalue())
    files.write_whole(
        root / "manifest.json", json.dumps([{key: row[key] for key in COLUMNS} for row in rows], indent=1)
    )


def read_manifest(root: Path) -> list[dict[str, str]]:
    """As a spreadsheet may have saved it again."""
    if not (path := root / "manifest.csv").is_file():
        raise RefusedError(f"{root} is no grasp dataset: it has no manifest.csv")
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    lines = lines[next((n for n, line in enumerate(lines) if "object_id" in line.lower()), 0) :] or [""]
    try:
        names, *cells = (
            [cell.strip() for cell in row] for row in csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
        )
    except csv.Error as error:
        raise RefusedError(f"{path}: {error}") from error
    names = [name.lower() for name in names]
    if lacking := [name for name in COLUMNS if name not in names]:
        raise RefusedError(f"{path} has no column {lacking[0]}")
    rows = [dict.fromkeys(names, "") | dict(zip(names, row, strict=False)) for row in cells if any(row)]
    if not 1 <= len(rows) <= MOST_OBJECTS:
        raise RefusedError(f"{path} lists {len(rows)} objects, and not 1 to {MOST_OBJECTS:,}")
    return rows


def check_shapes(path: Path, arrays: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> None:
    counts = [len(each) for each in arrays.values() if each.ndim]
    count = max(counts, key=counts.count, default=0)
    for key, values in arrays.items():
        kinds = "US" if key in ("tilt_band", "split", "outcome") else "iu" if key == "grasp_id" else "f"
        if values.shape != (count, *shapes[key]) or values.dtype.kind not in kinds:
            wanted = f"{(count, *shapes[key])} of {_KINDS[kinds]}"
            raise RefusedError(f"{path}: {key} is {values.shape} of {values.dtype}, and should be {wanted}")
        if kinds == "f" and not np.isfinite(values).all():
            raise RefusedError(f"{path}: {key} is not finite")
        if key.endswith("quat") and abs(np.linalg.norm(values, axis=-1) - 1).max(initial=0) > 1e-3:
            raise RefusedError(f"{path}: {key} is not of unit length")


def read_features(path: Path) -> Floats:
    arrays = read_arrays(path, *CLOUD_WIDTHS)
    check_shapes(path, arrays, {key: (width,) for key, width in CLOUD_WIDTHS.items()} | {"is_completed": ()})
    if not len(arrays["mu"]):
        raise RefusedError(f"{path}: mu is empty")
    return np.column_stack(list(arrays.values())).astype(float)


def read_grasps(path: Path) -> dict[str, Any]:
    check_shapes(path, arrays := read_arrays(path, *GRASP_SHAPES), GRASP_SHAPES)
    return {key: each.astype({"f": float, "S": str}.get(each.dtype.kind, each.dtype)) for key, each in arrays.items()}
