"""The published self-checks, and all else that a grasp dataset says twice."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.grasps import outcomes, published
from robostage.grasps.outcomes import H, poses_of
from robostage.grasps.own_files import outcomes_path, read_outcomes
from robostage.rig.solid import read_arrays

MOST_ERROR = 1e-5
_TILT_DEG = 0.05


class Report(NamedTuple):
    objects: int
    grasps: int
    target_error: float
    """Check A: of the targets, against those that the trajectories give."""
    pose_error: float
    """Check B: of the trajectories, against the poses that the targets give."""
    problems: list[dict[str, str]]


def errors_of(grasps: dict[str, Any]) -> dict[str, Any]:
    """For each grasp, the largest difference of any element."""
    objects, bases = poses_of(grasps["obj_pos"], grasps["obj_quat"]), poses_of(grasps["base_pos"], grasps["base_quat"])
    with np.errstate(invalid="ignore", divide="ignore"):
        differences = {
            "target (check A)": published.targets_of(objects, bases) - grasps["target"],
            "target (check B)": published.objects_of(grasps["target"], objects[:, 0], bases) - objects[:, :H],
            "base_rel": published.nine_of(poses.inverse(objects[:, 0]) @ bases) - grasps["base_rel"],
        }
    return {
        key: np.nan_to_num(abs(each), nan=1).reshape(len(each), -1).max(axis=1) for key, each in differences.items()
    }


def _wrong_keys(grasps: dict[str, Any], errors: dict[str, Any]) -> list[str]:
    objects = poses_of(grasps["obj_pos"], grasps["obj_quat"])
    # The window may be taken to end at either of its last two frames.
    tilts_deg = poses.angle_deg(objects[:, :1], objects[:, H - 1 :])
    wrong = {f"{key} is off by up to {each.max():.2g}": each > MOST_ERROR for key, each in errors.items()} | {
        "net_tilt_deg is not that of obj_quat": abs(tilts_deg - grasps["net_tilt_deg"][:, None]).min(axis=1)
        > _TILT_DEG,
        "tilt_band is not that of net_tilt_deg": np.all(
            [published.bands_of(grasps["net_tilt_deg"] + slack) != grasps["tilt_band"] for slack in (-1e-4, 1e-4)],
            axis=0,
        ),
        f"split is none of {', '.join(published.SPLITS)}": ~np.isin(grasps["split"], published.SPLITS),
        "split is heldout_object for only some": (is_out := grasps["split"] == "heldout_object") != is_out.any(),
        **{
            f"{key} is not of unit length": abs(np.linalg.norm(grasps[key], axis=1) - 1) > 1e-3
            for key in ("approach", "closing")
        },
        "lifted_mm is too little": grasps["lifted_mm"] < outcomes.LIFTED_MM,
        "lift_rot_drift_deg is too much": grasps["lift_rot_drift_deg"] > outcomes.DRIFT_DEG,
        "lift_tr_drift_mm is too much": grasps["lift_tr_drift_mm"] > outcomes.DRIFT_MM,
    }
    return [
        f"{what}, in {rows.sum()} grasp(s), the first in row {rows.argmax()}"
        for what, rows in wrong.items()
        if rows.any()
    ]


def _disagreements(root: Path, row: dict[str, str], grasps: dict[str, Any]) -> list[str]:
    count, split = len(grasps["split"]), "held-out" if (grasps["split"] == "heldout_object").any() else "train"
    wrong = {
        f"n_rigid_grasps is {row['n_rigid_grasps']} in the manifest, and it has {count}": row["n_rigid_grasps"]
        != str(count),
        f"split is {row['split']} in the manifest, and {split} by its grasps": count and row["split"].lower() != split,
        f"mesh: there is no {row['mesh']}": not (root / row["mesh"]).is_file(),
    }
    if (path := outcomes_path(root, row["object_id"])).exists():
        runs, stored = read_outcomes(path)
        labels = runs.labels()
        wrong["outcome is not what its trajectories give"] = (labels != stored["outcome"]).any()
        wrong["grasp_id is not that of the grasps that held"] = not np.array_equal(
            np.flatnonzero(labels == "held"), grasps["grasp_id"]
        )
        wrong["split in its outcomes is not the manifest's"] = (
            (stored["split"] == "heldout_object") != (row["split"].lower() == "held-out")
        ).any()
        if count == (is_held := labels == "held").sum():
            twice = runs.measures() | {"obj_pos": runs.obj_pos[:, : H + 1], "grasp_point": stored["grasp_point"]}
            wrong |= {
                f"{key} is not its outcomes'": not np.allclose(each[is_held], grasps[key], atol=1e-4)
                for key, each in twice.items()
            }
    return [what for what, is_wrong in wrong.items() if is_wrong]


def _of_cloud(features: Any) -> list[str]:
    wrong = {
        "mu is not in metres about the object's middle": abs(np.median(features[:, :3], axis=0)).max() > 1
        or features[:, :3].std() > 1,
        "scale is negative": (features[:, 7:10] < 0).any(),
        "is_completed is not 0 or 1": not np.isin(features[:, 11], (0, 1)).all(),
    }
    return [what for what, is_wrong in wrong.items() if is_wrong]


def _json_lacks(root: Path, names: set[str]) -> list[str]:
    """Its layout is not published, so it must only be JSON that names each object."""
    try:
        text = json.dumps(json.loads((root / "manifest.json").read_bytes()), ensure_ascii=False)
    except (OSError, ValueError, RecursionError) as error:
        return [str(error)]
    return [f"it lacks {name}" for name in sorted(names - set(text.split('"')))[:1]]


def check(root: Path) -> Report:
    rows, count, worst, problems = published.read_manifest(root), 0, np.zeros(2), list[tuple[str, str]]()
    for row in rows:
        try:
            found = _of_cloud(published.read_features(root / row["point_cloud"]))
            grasps = published.read_grasps(root / row["grasps"])
            found += _disagreements(root, row, grasps)
            if len(grasps["split"]):
                found += _wrong_keys(grasps, errors := errors_of(grasps))
                count, worst = (
                    count + len(grasps["split"]),
                    np.maximum(worst, [each.max() for each in errors.values()][:2]),
                )
        except RefusedError as error:
            found = [str(error).replace(f"{root}/", "")]
        problems += [(row["object_id"], each) for each in found]
    listed = {row["object_id"] for row in rows}
    problems += [
        (each.name, "it is not in the manifest") for each in sorted(root.glob("objects/*/")) if each.name not in listed
    ]
    problems += [("manifest.json", each) for each in _json_lacks(root, listed)]
    for name, width in published.STATISTICS.items():
        try:
            arrays = read_arrays(path, "mean", "std") if (path := root / "normalization" / name).exists() else {}
            problems += [
                (name, f"{key} is not {width} finite values")
                for key, each in arrays.items()
                if each.shape[-1:] != (width,) or each.dtype.kind != "f" or not np.isfinite(each).all()
            ]
        except RefusedError as error:
            problems.append((name, str(error)))
    return Report(len(rows), count, worst[0], worst[1], [{"object": name, "problem": each} for name, each in problems])
