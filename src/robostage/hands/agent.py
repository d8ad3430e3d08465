"""A voxel agent's ONNX file, ready to run, and one run of it from key pose to key pose."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydantic

from robostage.control.reach import Leg, Reach
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.hands import voxels
from robostage.hands.masks import scan_of
from robostage.hands.recording import Shot
from robostage.hands.voxels import Cloud, Grid, Mark
from robostage.policy.runtime import Device, open_model
from robostage.stored import Stored, parse_stored

CARD_KEY, WEIGHTS_KEY = "robostage_agent", "robostage_weights"
INPUTS, OUTPUTS = ["voxels", "state", "text"], ["columns", "choices"]
_ARM_SLACK_M = 0.02  # for errors of depth and calibration, or the arm would be in its own way
SETTLE_S = 0.3
"""For which the arm rests before the agent looks."""


class AgentCard(Stored):
    grid: Grid
    tasks: list[str]
    most_keys: int = pydantic.Field(ge=1)
    """That any demonstration had."""
    takes: int = 0
    steps: int = 0
    train_s: float = 0.0


class Agent:
    def __init__(self, path: Path, device: Device = "auto") -> None:
        if not path.is_file():
            raise RefusedError(f"there is no agent {path}")
        self._session, self.device, self.digest = open_model(path, device)
        self.metadata = self._session.get_modelmeta().custom_metadata_map
        if CARD_KEY not in self.metadata:
            raise RefusedError(f"{path} was not made by `robostage hands train`")
        self.card = parse_stored(self.metadata[CARD_KEY], AgentCard, path)

    def text_for(self, text: str) -> str:
        """It knows no language but its tasks. One that learned a single task needs no telling."""
        tasks, words = self.card.tasks, voxels.words_in(text)
        if (
            task := next((each for each in tasks if voxels.words_in(each) == words or not (words or tasks[1:])), None)
        ) is None:
            raise RefusedError(f"the agent can't tell what {text!r} means. It has learned: {'; '.join(tasks)}")
        return task

    def logits(self, *inputs: object) -> list[Floats]:
        return [each[0] for each in self._session.run(OUTPUTS, dict(zip(INPUTS, inputs, strict=True)))]

    def next_key(self, cloud: Cloud, marks: Sequence[Mark], text: str) -> tuple[Mark, bool]:
        """And whether it is the last."""
        grid = self.card.grid
        inputs = voxels.voxels_of(cloud, grid), voxels.state_of(marks, grid), voxels.text_of(text)
        columns, choices = self.logits(*(each[None] for each in inputs))
        return voxels.read_answer(columns, choices, grid)


class Errand:
    def __init__(self, agent: Agent, reach: Reach, text: str) -> None:
        self._agent, self._reach, self._text = agent, reach, agent.text_for(text)
        self._marks: list[Mark] = []
        self.is_done = False
        """Once the last leg has been given."""

    def next_leg(self, shots: Sequence[Shot], commanded: Floats, measured: Floats) -> Leg:
        """A key pose that is out of reach, or that has no clear way to it, is refused."""
        reach, card, open_m = self._reach, self._agent.card, self._reach.home[-1]
        self._marks.append(now := Mark(reach.tool_at(commanded), commanded[-1] / open_m))
        cloud = voxels.cloud_of(shots, reach, measured, card.grid)
        self._key, is_last = self._agent.next_key(cloud, [now, self._marks[-2:][0], self._marks[0]], self._text)
        self.is_done = is_last or len(self._marks) >= 2 * card.most_keys
        return self.same_leg(shots, commanded, measured)

    def same_leg(self, shots: Sequence[Shot], commanded: Floats, measured: Floats) -> Leg:
        """Planned among all that the cameras now see inside the fence, which is more than the agent's grid holds."""
        reach, fence = self._reach, self._reach.lab.rig.fence
        scan_m = np.concatenate([scan_of(shot, None, np.array(fence.min), np.array(fence.max)) for shot in shots])
        scan_m = scan_m[~reach.within(measured, scan_m, _ARM_SLACK_M)]
        try:
            return reach.leg_to(commanded, self._key.world_from_tool, self._key.openness * reach.home[-1], scan_m)
        except RefusedError as error:
            raise RefusedError(f"key pose {len(self._marks)}: {error}") from error
