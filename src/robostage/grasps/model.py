"""A world model's ONNX file, ready to run."""

from pathlib import Path

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.policy.runtime import Device, open_model
from robostage.stored import Stored, parse_stored

CARD_KEY = "robostage_grasps"
INPUTS, OUTPUTS = ["cloud", "base_rel"], ["target", "outcomes"]
STEPS = 3000
_AT_ONCE = 32  # more would not stay in the processor's cache


class ModelCard(Stored):
    has_outcomes: bool
    """A dataset from elsewhere has only grasps that held, and teaches nothing of failing."""
    density_kg_m3: float | None
    mount_from_tool: list[list[float]]
    objects: int
    grasps: int
    steps: int
    train_s: float


class WorldModel:
    def __init__(self, path: Path, device: Device = "auto") -> None:
        if not path.is_file():
            raise RefusedError(f"there is no model {path}")
        self._session, self.device, _ = open_model(path, device)
        if (text := self._session.get_modelmeta().custom_metadata_map.get(CARD_KEY)) is None:
            raise RefusedError(f"{path} was not made by `robostage grasps train`")
        self.card = parse_stored(text, ModelCard, path)

    def predict(self, cloud: Floats, base_rel: Floats) -> tuple[Floats, Floats]:
        """Each grasp's `target`, and the chance of each outcome, from 4,096 Gaussians' raw features."""
        points, parts = (
            cloud.astype(np.float32),
            np.split(base_rel.astype(np.float32), range(_AT_ONCE, len(base_rel), _AT_ONCE)),
        )
        made = [self._session.run(OUTPUTS, dict(zip(INPUTS, (points, each), strict=True))) for each in parts]
        targets, chances = (np.concatenate(each, dtype=float) for each in zip(*made, strict=True))
        return targets, chances
