"""The published self-checks, and all else that a grasp dataset says twice."""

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
    return [what for what, is_wrong in wrong.items() if is_wrong]


def check(root: Path) -> Report:
    rows, count, worst, problems = published.read_manifest(root), 0, np.zeros(2), list[tuple[str, str]]()
    for row in rows:
        try:
            published.read_features(root / row["point_cloud"])
            grasps = published.read_grasps(root / row["grasps"])
            found = _disagreements(root, row, grasps)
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
    for name, width in published.STATISTICS.items():
        try:
            arrays = read_arrays(path, "mean", "std") if (path := root / "normalization" / name).exists() else {}
            problems += [
                (name, f"{key} has no {width} values") for key, each in arrays.items() if each.shape[-1:] != (width,)
            ]
        except RefusedError as error:
            problems.append((name, str(error)))
    return Report(len(rows), count, worst[0], worst[1], [{"object": name, "problem": each} for name, each in problems])
