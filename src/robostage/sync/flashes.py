"""Which of a video's steps in brightness are the flash."""

import itertools
import math

import numpy as np

from robostage.errors import RefusedError
from robostage.media.luma import Grids
from robostage.sync.steps import Step

Flash = list[Step]
"""One pulse or a train of them. It starts with a rise, and may lack its last fall."""
_WEAK_SHARE = 0.45
_TRAIN_GAP_S = 0.8
_LEAST_PERIOD_S = 0.25
_PULSE_TOLERANCE_S = 0.4
_COVERED = 0.08


def strong(steps: list[Step]) -> list[Step]:
    """Those that are not far weaker than the strongest rise."""
    strongest = max((step.size for step in steps), default=0.0)
    return [step for step in steps if abs(step.size) > _WEAK_SHARE * strongest > 0]


def find_flashes(steps: list[Step]) -> list[Flash]:
    flashes: list[Flash] = []
    began_lit = False
    for on, alike in itertools.groupby(strong(steps), lambda step: step.on):
        step = max(alike, key=lambda step: abs(step.size))
        if flashes and (not on or step.time_s - flashes[-1][-1].time_s < _TRAIN_GAP_S):
            flashes[-1].append(step)
        elif on:
            flashes.append([step])
        else:
            began_lit = True
    if began_lit and flashes and len(flashes[-1]) == 1:
        flashes.pop()  # the end of a shadow, and no new light
    return [flash for flash in flashes if np.diff([s.time_s for s in flash[::2]]).min(initial=1) > _LEAST_PERIOD_S]


def pulse_length_s(flash: Flash) -> float:
    return flash[1].time_s - flash[0].time_s if len(flash) > 1 else math.inf


def choose(flashes: list[Flash], pulse_s: float) -> list[Flash]:
    """The one flash, or the trains at a take's start and end."""
    trains = [flash for flash in flashes if len(flash) > 2]
    usual = [
        flash for flash in flashes if len(flash) == 2 and abs(pulse_length_s(flash) - pulse_s) < _PULSE_TOLERANCE_S
    ]
    if len(flashes) == 1:
        return flashes
    if 1 <= len(trains) <= 2 and not usual:
        return trains
    if len(usual) == 1 and not trains:
        return usual
    times = ", ".join(f"{flash[0].time_s:.1f}" for flash in flashes[:6])
    raise RefusedError(f"it has {len(flashes)} separate flashes, at {times} s, and nothing to choose between them")


def no_flash(grids: Grids) -> RefusedError:
    if len(grids) and np.quantile(grids.max(axis=0), 0.95) < _COVERED:
        return RefusedError("it is black throughout, so its lens may be covered, and it shows no flash")
    return RefusedError("it shows no flash")
