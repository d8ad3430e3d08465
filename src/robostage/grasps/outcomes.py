"""Whole grasps, from closing to holding, and their labels, which follow from the trajectories alone."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from robostage.geometry import poses
from robostage.geometry.arrays import Floats

OUTCOMES = "held", "slipped", "dropped", "never_lifted"
H = 32
"""The steps in which the jaws close and the object settles. The lift starts at this frame."""
FRAME_S, LIFT_M, LIFT_S = 0.026, 0.05, 0.5
LIFTED_MM, DRIFT_DEG, DRIFT_MM, _MARGIN = 25.0, 6.0, 8.0, 2
_RISEN_MM = 5.0


def poses_of(positions_m: Floats, wxyz: Floats) -> Floats:
    matrices = np.zeros((*wxyz.shape[:-1], 4, 4))
    matrices[..., :3, :3] = (
        Rotation.from_quat(np.roll(wxyz, -1, -1).reshape(-1, 4)).as_matrix().reshape(*wxyz.shape[:-1], 3, 3)
    )
    matrices[..., :3, 3], matrices[..., 3, 3] = positions_m, 1
    return matrices


class Trajectories(NamedTuple):
    """By grasp and frame, in a world whose z is up from the table. `base` is the gripper's mount."""

    obj_pos: Floats
    obj_quat: Floats
    base_pos: Floats
    base_quat: Floats

    def measures(self) -> dict[str, Floats]:
        """Drift is the most that the object strays in the gripper, from two frames into the lift until the end."""
        in_gripper = poses.inverse(poses_of(self.base_pos, self.base_quat)) @ poses_of(self.obj_pos, self.obj_quat)
        anchor, after = in_gripper[:, H + _MARGIN, None], in_gripper[:, H + _MARGIN :]
        return {
            "establish_deg": poses.angle_deg(in_gripper[:, 0], anchor[:, 0]),
            "lift_rot_drift_deg": poses.angle_deg(after, anchor).max(axis=1),
            "lift_tr_drift_mm": 1000 * np.linalg.norm((after - anchor)[..., :3, 3], axis=-1).max(axis=1),
            "lifted_mm": 1000 * (self.obj_pos[:, -1, 2] - self.obj_pos[:, H, 2]),
        }

    def labels(self) -> np.ndarray:
        measures, peaks_mm = self.measures(), 1000 * (self.obj_pos[:, H:, 2].max(axis=1) - self.obj_pos[:, H, 2])
        is_rigid = (measures["lift_rot_drift_deg"] < DRIFT_DEG) & (measures["lift_tr_drift_mm"] < DRIFT_MM)
        is_down = measures["lifted_mm"] < np.minimum(peaks_mm / 2, LIFTED_MM)
        tests = [is_rigid & (measures["lifted_mm"] >= LIFTED_MM), peaks_mm < _RISEN_MM, is_down]
        return np.select(tests, ["held", "never_lifted", "dropped"], "slipped")
