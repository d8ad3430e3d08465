"""Scores a run's checkpoints by trials on the twin, since a lower loss is no promise of more successes."""

import sys
from collections.abc import Iterable
from pathlib import Path

from robostage.errors import RefusedError
from robostage.learning.syllabus import Syllabus
from robostage.policy.runtime import Policy
from robostage.twin import evaluation
from robostage.twin.tasks.task import Side
from robostage.twin.trials import Trial

_MANY_TAKES = 10
_FIRST_START = 2**31
"""Past those that `evaluate` can be given, so that no score is of the starts that chose its policy."""


def _side(syllabus: Syllabus) -> Side | None:
    """Of the arm, if that is where each of many takes first grasps."""
    is_left = [bool(each.lesson.goals[0, 0, 0, 1] > 0) for each in syllabus.training.lessons]
    return None if len(is_left) < _MANY_TAKES or len(set(is_left)) > 1 else "left" if is_left[0] else "right"


def success_rates(count: int, rig: str | None, syllabus: Syllabus, candidates: Iterable[Path]) -> dict[int, float]:
    """By step, on the same starts, until one has no failure. Nothing if the twin can't run the policy here."""
    rates: dict[int, float] = {}
    for path in candidates if count and syllabus.twin_task else ():
        card = Policy(path, "cpu").card
        try:
            first = Trial(str(path), evaluation.rig_for(card, path, rig), syllabus.twin_task, _FIRST_START)
            outcomes = evaluation.run_all(evaluation.series(first._replace(side=_side(syllabus)), count))
        except RefusedError as error:
            print(f"The last step is kept untried: {error}", file=sys.stderr)
            return {}
        successes = sum(each.stage == "place" for each in outcomes)
        rates[card.steps] = successes / count
        print(f"step {card.steps}: {successes} of {count} rollouts succeeded", file=sys.stderr)
        if successes == count:
            break
    return rates
