"""Finds where the light changes in a run of frames, to the frame.

A lamp changes most of the view in one direction at once. A passing arm or person changes a part, and then another part.
"""

from typing import NamedTuple

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.media.luma import Grids, Samples

COARSE = 16
LEAST_STEP = 0.05
"""In log brightness."""
_BLACK_OFFSET = 0.03  # keeps noise in dark cells from counting as a large ratio
_BANDS = 8
_AGREEING_SHARE = 0.55
_TAIL_SHARE = 0.12
_LONGEST_RAMP_S = 1.5
_RECOVERY_DELAY_S = 0.6
_SHADOW_S = 1.5


class Step(NamedTuple):
    before: int
    after: int
    """The last frame at the old level, and the first at the new."""
    size: float
    """In log brightness. It is positive for a rise."""
    time_s: float

    @property
    def on(self) -> bool:
        return self.size > 0


def log_cells(grids: Grids) -> Floats:
    """Row by row, without the cells that are always black or always white."""
    count, side = len(grids), grids.shape[1] // COARSE
    cells = grids.reshape(count, COARSE, side, COARSE, side).mean(axis=(2, 4)).reshape(count, -1)
    live = (cells.max(axis=0) > 0.02) & (cells.min(axis=0) < 0.97)
    return np.asarray(np.log(cells[:, live] + _BLACK_OFFSET), float)


def levels(logs: Floats) -> Floats:
    """Each band of rows votes alone, so that a step which a rolling shutter splits over two frames still adds up."""
    bands = np.array_split(np.diff(logs, axis=0), _BANDS, axis=1)
    return np.append(0.0, np.cumsum(np.mean([np.median(band, axis=1) for band in bands], axis=0)))


def find_steps(samples: Samples) -> list[Step]:
    if len(samples.times_s) < 3 or (logs := log_cells(samples.grids)).shape[1] < 2 * _BANDS:
        return []
    level, times_s = levels(logs), samples.times_s
    level[1:-1] = np.median([level[:-2], level[1:-1], level[2:]], axis=0)  # against mains flicker
    level[[0, -1]] = level[[1, -2]]
    steps, waves = [], []
    for before, after in _runs(np.diff(level)):
        change = logs[after] - logs[before]
        size = float(np.median(change))
        direction = np.sign(level[after] - level[before])
        if size * direction < LEAST_STEP or times_s[after] - times_s[before] > _LONGEST_RAMP_S:
            continue
        shares = (logs[before : after + 1] - logs[before]) / np.where(change * direction > 0.01, change, np.nan)
        shares = shares[:, change * direction > LEAST_STEP / 2]
        if shares.shape[1] < _AGREEING_SHARE * len(change):
            continue
        progress = np.maximum.accumulate(np.clip(shares, 0, 1).mean(axis=1))
        if np.sort(np.diff(progress))[-2:].sum() < 0.6 and _is_patchy(shares[np.argmin(np.abs(progress - 0.5))]):
            continue
        is_slow_rise = size > 0 and np.diff(progress).max() < 0.55 and after - before > 2
        if is_slow_rise and _is_wave(level, before, after):
            waves.append(size)
            continue
        if is_slow_rise and _makes_up_for_a_shadow(samples, before, after, size):
            continue
        steps.append(Step(before, after, size, float(np.interp(0.5, progress, times_s[before : after + 1]))))
    swell = 1.4 * float(np.median(waves)) if len(waves) > 1 else 0.0  # what the flicker does by itself
    return _without_recoveries([step for step in steps if abs(step.size) > swell], times_s)


def _is_wave(level: Floats, before: int, after: int) -> bool:
    """A lamp rises from rest, and stays on. Flicker that beats slowly against the frame rate does neither."""
    span, size = after - before, level[after] - level[before]
    earlier, later = level[max(before - 2 * span, 0) : before + 1], level[after : after + span + 1]
    return bool(earlier.max() - level[before] > 0.5 * size or level[after] - later.min() > 0.8 * size)


def _makes_up_for_a_shadow(samples: Samples, before: int, after: int, size: float) -> bool:
    """Automatic exposure brightens the rest of a view when part of it darkens, and the whole is no brighter for it."""
    first = int(np.searchsorted(samples.times_s, samples.times_s[before] - _SHADOW_S))
    was, now = (
        np.median(samples.grids[first : before + 1], axis=0) + _BLACK_OFFSET,
        samples.grids[after] + _BLACK_OFFSET,
    )
    return bool(np.mean(np.log(now / was) < -size) > 0.1 and np.log(now.mean() / was.mean()) < 0.25 * size)


def _is_patchy(shares: Floats) -> bool:
    """Half way through a slow ramp, the whole view is half lit."""
    return bool(np.median(np.abs(shares - 0.5)) > 0.3)


def _runs(changes: Floats) -> list[tuple[int, int]]:
    """The frames between which the level moves one way, each run grown from its steepest part."""
    free, runs = np.ones(len(changes), bool), []
    for peak in np.argsort(-np.abs(changes)).tolist():
        if abs(changes[peak]) < LEAST_STEP / 25:
            break
        if not free[peak]:
            continue
        ends = []
        for way in -1, 1:
            end = peak
            # One weak change doesn't end a run if the next carries on, as in a slow ramp under flicker.
            while reach := next((n for n in (1, 2) if _carries_on(changes, free, end, way * n, changes[peak])), 0):
                end += way * reach
            ends.append(end)
        free[ends[0] : ends[1] + 1] = False
        if abs(changes[ends[0] : ends[1] + 1].sum()) > LEAST_STEP / 2:
            runs.append((ends[0], ends[1] + 1))
    merged: list[tuple[int, int]] = []
    for before, after in sorted(runs):
        # Flicker makes a staircase of a slow ramp. In log brightness, a long one ends more gently than it starts.
        if merged and before - merged[-1][1] <= 2:
            first, last = merged[-1]
            size = changes[first:last].sum()
            steepest = np.abs(changes[first:after]).max() / abs(changes[first:after].sum() or 1e-9)
            is_stair = changes[before:after].sum() / size > 0.15 and changes[last:before].sum() / size > -0.1
            if (is_stair and steepest < 0.5) or (before == last > first + 4 and changes[before] / size > 0):
                before = merged.pop()[0]
        merged.append((before, after))
    return merged


def _carries_on(
    changes: Floats, free: "np.ndarray[tuple[int], np.dtype[np.bool_]]", end: int, by: int, peak: float
) -> bool:
    first, last = sorted([end + (1 if by > 0 else -1), end + by])
    if first < 0 or last >= len(changes) or not free[first : last + 1].all():
        return False
    return bool(changes[first : last + 1].mean() / peak > _TAIL_SHARE)


def _without_recoveries(steps: list[Step], times_s: Floats) -> list[Step]:
    """Automatic exposure answers each step with a slower one the other way, at times in several parts."""
    kept: list[Step] = []
    settled_s = -np.inf
    for step in steps:
        if kept and step.on != kept[-1].on and times_s[step.before] - settled_s < _RECOVERY_DELAY_S:
            last = kept[-1]
            if abs(step.size) / (step.after - step.before) < (0.3 + 0.3 * (last.after - last.before > 3)) * abs(
                last.size
            ) / (last.after - last.before):
                settled_s = times_s[step.after]
                continue
        kept.append(step)
        settled_s = times_s[step.after]
    return kept
