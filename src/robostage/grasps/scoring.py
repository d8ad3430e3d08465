"""How well a world model does on one split of a dataset."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import rankdata

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.grasps import published
from robostage.grasps.examples import examples_of
from robostage.grasps.model import WorldModel
from robostage.grasps.things import some_points

_TILTS_DEG = 5.0


def auroc(scores: Floats, is_positive: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative."""
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    wins = rankdata(scores)[is_positive].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * negatives)) if positives and negatives else None


def _ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def score(model: WorldModel, root: Path, split: str) -> dict[str, Any]:
    """Motion is scored on grasps that held, as the published set is. A figure that has no cases is None."""
    rows, failures, random = [], np.zeros(2, int), np.random.default_rng(0)
    for each in (each for each in examples_of(root) if (each.splits == split).any()):
        own, cloud = each.splits == split, some_points(published.read_features(each.cloud_path), random)
        targets, chances = model.predict(cloud, each.base_rel[own])
        made, true, is_held = (
            published.pose_of_nine(targets[:, -1]),
            published.pose_of_nine(each.targets[own, -1]),
            each.outcomes[own] == 0,
        )
        rows.append((poses.angle_deg(made, true), poses.angle_deg(true, np.eye(4)), chances[:, 0], is_held))
        failures += ~is_held[[chances[:, 0].argmax(), np.linalg.norm(each.centres_m[own], axis=1).argmin()]]
    if not rows:
        raise RefusedError(
            f"{root} has no grasps in the split {split}. For new grasps of its own objects, give --split valgrasp"
        )
    errors_deg, tilts_deg, holds, is_held = map(np.concatenate, zip(*rows, strict=True))
    tilts = is_held & (tilts_deg > _TILTS_DEG)
    return {
        "objects": len(rows),
        "grasps": len(is_held),
        "held": int(is_held.sum()),
        "tilting": int(tilts.sum()),
        "tilting_error_deg": _ratio(errors_deg[tilts].sum(), tilts.sum()),
        "tilt_error_ratio": _ratio(errors_deg[tilts].sum(), tilts_deg[tilts].sum()),
        "held_error_ratio": _ratio(errors_deg[is_held].sum(), tilts_deg[is_held].sum()),
        "outcome_auroc": auroc(holds, is_held),
        "top_ranked_failures": None if is_held.all() else int(failures[0]),
        "centroid_failures": None if is_held.all() else int(failures[1]),
        "random_failures": None if is_held.all() else sum(float(1 - row[3].mean()) for row in rows),
    }
