"""The order and scores of trials on a real rig. In a round, all policies meet one start scene, in a random order."""

import random
import secrets
from collections.abc import Sequence
from pathlib import Path

import pydantic

from robostage import files
from robostage.errors import RefusedError
from robostage.policy.runtime import digest_of
from robostage.policy.tally import STAGES, tally, write_table
from robostage.stored import Stored, read_stored


class Scored(pydantic.BaseModel):
    policy: int
    stage: str
    take: str


class Log(Stored):
    digests: list[str]
    seed: int
    """It is secret from the operator, who would otherwise learn the order from an earlier run."""
    scored: list[Scored] = pydantic.Field(default_factory=list)


class BlindTrials:
    def __init__(self, folder: Path, policies: Sequence[Path], rounds: int) -> None:
        self._folder, self._policies, self.total = folder, policies, rounds * len(policies)
        digests = [digest_of(path.read_bytes()) for path in policies]
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "trials.json"
        self._log = (
            read_stored(self._path, Log) if self._path.exists() else Log(digests=digests, seed=secrets.randbits(32))
        )
        if self._log.digests != digests:
            raise RefusedError(
                f"{folder} holds trials of other policies, or of these in another order. Name another folder"
            )

    @property
    def done(self) -> int:
        return len(self._log.scored)

    @property
    def scene_path(self) -> Path:
        """Of the picture of this round's start."""
        return self._folder / f"start-{self.done // len(self._policies) + 1:03}.png"

    def _next(self) -> int:
        number, turn = divmod(self.done, count := len(self._policies))
        return random.Random(f"{self._log.seed}/{number}").sample(range(count), count)[turn]

    @property
    def policy(self) -> Path:
        return self._policies[self._next()]

    @property
    def digest(self) -> str:
        return self._log.digests[self._next()]

    def score(self, stage: str, take: str) -> None:
        self._log.scored.append(Scored(policy=self._next(), stage=stage, take=take))
        files.write_whole(self._path, self._log.model_dump_json(indent=1))

    def write_results(self) -> list[list[str]]:
        stems = [path.stem for path in self._policies]
        rows = [["policy", "trials", *STAGES, "success rate", "95% from", "to"]]
        for number, path in enumerate(self._policies):
            own = tally(each.stage for each in self._log.scored if each.policy == number)
            rates = (f"{rate:.2f}" for rate in (own["success_rate"], *own["interval"]))
            name = path.stem if stems.count(path.stem) == 1 else f"{path.parent.name}/{path.stem}"
            rows.append([name, *map(str, (own["trials"], *own["stages"].values())), *rates])
        write_table(self._folder / "results", rows, text_columns=1)
        return rows
