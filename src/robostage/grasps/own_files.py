"""What our datasets hold beside the published layout: every grasp's whole trajectory, and each object's physics."""

from pathlib import Path
from typing import Any

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.grasps.outcomes import H, Trajectories
from robostage.rig.solid import Solid, read_own, write_own

_PER_GRASP = "grasp_id", "split", "grasp_point", "approach", "closing"


def outcomes_path(root: Path, name: str) -> Path:
    return root / "outcomes" / f"{name}.npz"


def write_outcomes(
    path: Path, runs: Trajectories, grasps: dict[str, Any], solid: Solid, world_from_object: Floats
) -> None:
    arrays = {key: each.astype(np.float32) for key, each in runs._asdict().items()} | {
        key: grasps[key] for key in _PER_GRASP
    }
    write_own(path, arrays | solid._asdict() | {"outcome": runs.labels(), "world_from_object": world_from_object})


def read_outcomes(path: Path) -> tuple[Trajectories, dict[str, Any]]:
    arrays = read_own(path, *Trajectories._fields, *_PER_GRASP, "outcome")
    for key, width in zip(Trajectories._fields, (3, 4, 3, 4), strict=True):
        values = arrays[key]
        if (
            values.shape != (*arrays["outcome"].shape, 2 * H + 1, width)
            or values.dtype.kind != "f"
            or not np.isfinite(values).all()
        ):
            raise RefusedError(f"{path}: {key} should be finite, with {2 * H + 1} frames of {width} for each outcome")
    return Trajectories(*(arrays.pop(key).astype(float) for key in Trajectories._fields)), arrays
