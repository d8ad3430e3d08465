"""Finds a video's flash with no hint of when it came."""

import math
from typing import NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.media.luma import LumaReader, Samples
from robostage.sync import flashes
from robostage.sync.edges import Run
from robostage.sync.steps import COARSE, LEAST_STEP, Step, find_steps, log_cells

_STRIDE_S = 1.4  # a 3 s pulse shows in at least two keyframes that are this far apart
_MARGIN_S = 0.15


class Found(NamedTuple):
    runs: list[Run]
    frames_s: Floats


def find_flash(reader: LumaReader, pulse_s: float) -> Found:
    frames_s, keyframes_s = reader.survey()
    if run := _by_keyframes(reader, keyframes_s, frames_s[-1]):
        return Found([run], frames_s)
    samples, steps = scan(reader)
    if not (found := flashes.find_flashes(steps, samples.times_s)):
        raise flashes.no_flash(samples.grids)
    chosen = [
        flash if len(flash) > 2 else flash[:1] for flash in flashes.choose(found, steps, pulse_s, samples.times_s[-1])
    ]
    return Found([look_closely(reader, samples, flash, flashes.strong(steps)) for flash in chosen], frames_s)


def scan(reader: LumaReader) -> Run:
    """Every frame, coarsely."""
    samples = Samples.of(reader.frames(0.0, math.inf, COARSE))
    return samples, find_steps(samples)


def spare(step: Step) -> int:
    """The frames beside a step that measuring it needs."""
    return 4 + (step.after - step.before) * (step.after - step.before > 2)


def look_closely(reader: LumaReader, coarse: Samples, steps: list[Step], others: list[Step]) -> Run:
    """The same steps in fine grids, with frames to spare on each side, short of any of the `others`."""
    room = max(map(spare, steps))
    first = max([steps[0].before - room, 0, *(step.after for step in others if step.after <= steps[0].before)])
    ends = [len(coarse.times_s) - 1, *(step.before for step in others if step.before >= steps[-1].after)]
    last = min(steps[-1].after + room, *ends)
    samples = Samples.of(reader.frames(coarse.times_s[first], coarse.times_s[last]))
    if len(samples.times_s) != last - first + 1:
        raise RefusedError("it is damaged: its frames change from one reading to the next")
    return samples, [step._replace(before=step.before - first, after=step.after - first) for step in steps]


def _by_keyframes(reader: LumaReader, keyframes_s: Floats, end_s: float) -> Run | None:
    """For the plain case of one long pulse and nothing else like it. Anything less plain needs every frame."""
    if not reader.seeks or len(keyframes_s) < 3 or np.diff([0, *keyframes_s, end_s]).max() > 2 * _STRIDE_S - 0.2:
        return None
    chosen_s = [keyframes_s[0]]
    for time_s, next_s in zip(keyframes_s[1:], [*keyframes_s[2:], math.inf], strict=True):
        if next_s - chosen_s[-1] > _STRIDE_S + 0.15:
            chosen_s.append(time_s)
    sparse = reader.keyframes(chosen_s, COARSE)
    if len(sparse.times_s) < len(chosen_s) or not (logs := log_cells(sparse.grids)).size:
        return None
    changes = np.median(np.diff(logs, axis=0), axis=1)
    rise = int(changes.argmax())
    if changes[rise] < LEAST_STEP:
        return None
    large = np.flatnonzero(np.abs(changes) > 0.15 * changes[rise]).tolist()
    falls = [index for index in large if index > rise + 1 and abs(changes[index] / changes[rise] + 1) < 0.2]
    if large != [rise, *falls[:1]] or not falls:
        return None
    if abs(sparse.times_s[falls[0]] - sparse.times_s[rise] - 3) > 2 * _STRIDE_S:
        return None  # among several pulses, only one of the usual length would be chosen
    from_s, to_s = sparse.times_s[rise : rise + 2]
    for time_s in keyframes_s[(keyframes_s > from_s) & (keyframes_s < to_s)]:
        ends = np.concatenate(
            [sparse.grids[rise : rise + 1], reader.keyframes([time_s], COARSE).grids, sparse.grids[rise + 1 : rise + 2]]
        )
        if np.median(np.diff(log_cells(ends)[:2], axis=0)) > 0.1 * changes[rise]:
            to_s = time_s
            break
        from_s = time_s
    return _first_rise(reader, from_s, to_s, changes[rise])


def _first_rise(reader: LumaReader, from_s: float, to_s: float, size: float) -> Run | None:
    """Frames up to a little past the rise. It starts a group of pictures earlier if the rise comes too soon."""
    for start_s in from_s, from_s - _MARGIN_S:
        frames = []
        for frame in reader.frames(start_s, to_s + 1.0):
            frames.append(frame)
            samples = Samples.of(frames)
            steps = [s for s in find_steps(samples) if abs(s.size) > 0.15 * size]
            if steps and steps[0].after + spare(steps[0]) <= len(frames):
                break
        if not frames or len(steps) != 1 or steps[0].size < 0.8 * size:
            return None
        if steps[0].before >= 2 + (steps[0].after - steps[0].before) // 3 or start_s <= 0:
            return samples, steps
    return None
