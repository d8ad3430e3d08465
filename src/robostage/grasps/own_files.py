"""What our datasets hold beside the published layout: every grasp's whole trajectory, and each object's physics."""

from pathlib import Path
from typing import Any

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.grasps.outcomes import H, Trajectories
from robostage.grasps.published import GRASP_SHAPES, check_shapes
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
    shapes = {key: (2 * H + 1, 4 if "quat" in key else 3) for key in Trajectories._fields}
    check_shapes(path, arrays, GRASP_SHAPES | shapes | {"outcome": ()})
    return Trajectories(*(arrays.pop(key).astype(float) for key in Trajectories._fields)), arrays
