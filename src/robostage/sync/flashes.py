"""Which of a video's steps in brightness are the flash."""

import itertools

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.media.luma import Grids
from robostage.sync.steps import Step

Flash = list[Step]
"""One pulse or a train of them. It starts with a rise, and may lack its last fall."""
_WEAK_SHARE = 0.45
_LEAST_RIVAL = 0.12
_TRAIN_STEP_S = 0.8
_LEAST_PERIOD_S = 0.3
_PULSE_TOLERANCE_S = 0.4
_COVERED = 0.08


def strong(steps: list[Step]) -> list[Step]:
    """Those that are not far weaker than the strongest rise."""
    strongest = max((step.size for step in steps), default=0.0)
    return [step for step in steps if abs(step.size) > _WEAK_SHARE * strongest > 0]


def find_flashes(steps: list[Step], times_s: Floats) -> list[Flash]:
    flashes: list[Flash] = []
    began_lit = False
    for on, alike in itertools.groupby(strong(steps), lambda step: step.on):
        step, last = max(alike, key=lambda step: abs(step.size)), flashes[-1] if flashes else []
        follows = len(last) > 1 and max(step.time_s - last[-1].time_s, _length_s(last[-2:])) < _TRAIN_STEP_S
        if last and (not on or follows):
            last.append(step)
        elif on:
            flashes.append([step])
        else:
            began_lit = True
    if began_lit and flashes and len(flashes[-1]) == 1:
        flashes.pop()  # the end of a shadow, and no new light
    if (
        flashes
        and (span := flashes[0][0].after - flashes[0][0].before) > 2
        and (began_lit or flashes[0][0].before < span)
    ):
        flashes.pop(0)  # nothing shows that this slow rise came from rest
    flashes = [flash for flash in flashes if all(flash[0].size > -_WEAK_SHARE * fall.size for fall in flash[1:2])]
    return [flash for flash in flashes if not _is_flicker(flash, steps, times_s)]


def _is_flicker(flash: Flash, steps: list[Step], times_s: Floats) -> bool:
    """Mains flicker beats against the frame rate: too fast for a floodlight, or with no rest between rise and fall."""
    if len(flash) > 2 and np.median(np.diff([step.time_s for step in flash[::2]])) < _LEAST_PERIOD_S:
        return True
    rise, rivals = flash[0], [step for step in steps if abs(step.size) > _WEAK_SHARE * flash[0].size]
    rested_s = (
        times_s[rise.before] - times_s[max((step.after for step in rivals if step.after <= rise.before), default=0)]
    )
    rests_s = (
        times_s[min((step.before for step in rivals if step.before >= rise.after), default=-1)] - times_s[rise.after]
    )
    return rise.after - rise.before > 3 and min(rested_s, rests_s) < 0.4 * (times_s[rise.after] - times_s[rise.before])


def _length_s(pulse: Flash) -> float:
    return pulse[1].time_s - pulse[0].time_s


def choose(flashes: list[Flash], steps: list[Step], pulse_s: float, end_s: float) -> list[Flash]:
    """The one flash, or the trains at a take's start and end."""

    def may_be_usual(flash: Flash) -> bool:
        if len(flash) == 1:
            return end_s - flash[0].time_s < pulse_s + _PULSE_TOLERANCE_S  # the video ends before it could tell
        return len(flash) == 2 and abs(_length_s(flash) - pulse_s) < _PULSE_TOLERANCE_S

    weak = [step for step in steps if step not in strong(steps) and abs(step.size) > _LEAST_RIVAL]
    pulses = [[rise, fall] for rise, fall in itertools.pairwise(weak) if rise.on and 0.6 < -fall.size / rise.size < 1.6]
    flashes = sorted([*flashes, *filter(may_be_usual, pulses)])
    trains, usual = [flash for flash in flashes if len(flash) > 2], list(filter(may_be_usual, flashes))
    if len(flashes) == 1:
        return flashes
    if 1 <= len(trains) <= 2 and not usual:
        return trains
    if len(usual) == 1 and len(usual[0]) == 2 and not trains:
        return usual
    times = ", ".join(f"{flash[0].time_s:.1f}" for flash in flashes[:6])
    raise RefusedError(f"it has {len(flashes)} separate flashes, at {times} s, and nothing to choose between them")


def no_flash(grids: Grids) -> RefusedError:
    if len(grids) and np.quantile(grids.max(axis=0), 0.95) < _COVERED:
        return RefusedError("it is black throughout, so its lens may be covered, and it shows no flash")
    return RefusedError("it shows no flash")
