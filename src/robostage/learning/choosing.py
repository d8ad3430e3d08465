"""Chooses among a run's checkpoints by trials on the twin, since a lower loss is no promise of more successes."""

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from robostage.errors import RefusedError
from robostage.learning.syllabus import Syllabus
from robostage.policy.runtime import Policy
from robostage.twin import evaluation
from robostage.twin.trials import Trial

_SHARES = 1.0, 0.85, 0.7, 0.55
_FIRST_START = 2**31
"""Past those that `evaluate` can be given, so that no score is of the starts that chose its policy."""


def candidate_steps(steps: int) -> list[int]:
    """The latest first."""
    return list(dict.fromkeys(math.ceil(share * steps) for share in _SHARES))


def successes(
    steps: Sequence[int], exported: Callable[[int], Path], rig: str | None, syllabus: Syllabus, count: int
) -> dict[int, int]:
    """Of each step, on the same starts, until one has no failure. Nothing if the twin can't run the policy here."""
    scores: dict[int, int] = {}
    for step in steps:
        path = exported(step)
        try:
            fitting = evaluation.rig_for(Policy(path, "cpu").card, path, rig)
            outcomes = evaluation.run_all(
                evaluation.series(
                    Trial(str(path), fitting, syllabus.twin_task, _FIRST_START, side=syllabus.side), count
                )
            )
        except RefusedError as error:
            print(f"The last step is kept untried: {error}", file=sys.stderr)
            return {}
        finally:
            path.unlink()
        scores[step] = sum(each.stage == "place" for each in outcomes)
        print(f"step {step}: {scores[step]} of {count} rollouts succeeded", file=sys.stderr)
        if scores[step] == count:
            break
    return scores
