"""How far through a step in brightness each row and each column of each frame is, from 0 to 1, in linear light."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from robostage.geometry.arrays import Floats
from robostage.media.luma import Grids, Samples
from robostage.sync.steps import Step

USUAL_GAMMA = 2.2
_CEILINGS = (0.85, 0.3), (0.95, 0.08)  # a cell's brightest, and the share of cells that must stay under it
_LEAST_CELLS = 5
LEAST_NOISE = 0.004
_CODING_LEVELS = 0.5  # what compression leaves wrong in whole blocks, of 255
_SURE_LEVELS = 10
_RECOVERY_PACES = 0.4, 8.0  # of the step, each second
Mask = npt.NDArray[np.bool_]


class Crossing(NamedTuple):
    on: bool
    times_s: Floats
    shares: dict[float, Floats]
    """By gamma: for each frame, the shares along its rows and along its columns. NaN where nothing can be told."""
    unexplained: Floats
    """For each frame, how far its cells are from their rows' shares, and from their columns'."""
    overall: dict[float, Floats]
    """By gamma: each frame's one share."""
    noise: float
    saturated: bool
    is_slow: bool


def _median(values: Floats, axis: int) -> Floats:
    """Of those that are not NaN. NumPy's own is ten times slower."""
    ordered, count = np.sort(values, axis), np.isfinite(values).sum(axis, keepdims=True)
    middle = np.take_along_axis(ordered, np.maximum(count - 1, 0) // 2, axis) + np.take_along_axis(
        ordered, count // 2, axis
    )
    return np.asarray(np.where(count >= _LEAST_CELLS, middle / 2, np.nan).squeeze(axis))


def _typical(wobble: Floats) -> float:
    """Its size along the worse axis, whatever a passer-by does to a few rows."""
    return max(float(np.quantile(np.abs(along[np.isfinite(along)]), 0.75)) for along in wobble.swapaxes(0, 1))


def _without_recovery(samples: Samples, step: Step, latest: int) -> tuple[Samples, Step]:
    """Automatic exposure starts to answer a slow ramp before it is over. Its pace afterwards says by how much."""
    span = step.after - step.before
    start, end = step.after + span // 2 + 1, min(step.after + span + 4, latest)
    if span < 3 or end - start < 2:
        return samples, step
    times_s, logs = (
        samples.times_s[step.before : end + 1],
        np.log(samples.grids[step.before : end + 1, ::4, ::4] + 0.01),
    )
    level = np.median(logs - logs[0], axis=(1, 2))
    settled = slice(start - step.before, None)
    pace = -np.polyfit(times_s[settled], level[settled], 1)[0] / level[settled].mean()
    if not _RECOVERY_PACES[0] < pace < _RECOVERY_PACES[1]:
        return samples, step
    lost = pace * np.append(0, np.cumsum((level[1:] + level[:-1]) / 2 * np.diff(times_s)))
    grids = samples.grids[: end + 1].copy()
    grids[step.before :] *= np.exp(lost)[:, None, None]
    return Samples(samples.times_s[: end + 1], grids), step._replace(after=start - 1)


def _usable_cells(grids: Grids, old: int, new: int, size: float) -> tuple[Mask, bool]:
    """Those that only the lamp changed, and whether they are clipped even so."""
    logs = np.log(grids + 0.03)
    change = logs[new] - logs[old]
    usable = (change / size > 0.4) & (change / size < 3)
    drift = np.diff(logs, axis=0)
    drift[old:new] = np.minimum(drift[old:new] * np.sign(size), 0)  # in the step itself, only going back is motion
    # Flicker changes whole rows or columns, and what moves changes part of one.
    drift = np.minimum(*(np.abs(drift - np.median(drift, axis=axis, keepdims=True)) for axis in (1, 2))).max(axis=0)
    overshoot = np.abs((logs - logs[old]) / np.where(usable, change, 1) - 0.5).max(axis=0) > 1.3
    still = usable & (drift < 0.25 * np.abs(change)) & ~overshoot
    usable = still if still.sum() > 0.25 * usable.sum() else usable
    lit = grids[new if size > 0 else old]
    for ceiling, share in _CEILINGS:
        if (unclipped := usable & (lit < ceiling)).sum() > share * usable.sum():
            # An encoder leaves a block as it was if it has changed by only a few levels.
            contrast = np.abs(grids[new] - grids[old])
            return unclipped & (contrast >= min(np.quantile(contrast[unclipped], 0.7), _SURE_LEVELS / 255)), False
    return usable, True


def crossing_of(samples: Samples, step: Step, earliest: int, latest: int) -> Crossing | None:
    """From the frames between `earliest` and `latest`. None if too little of the view shows the step."""
    samples, step = _without_recovery(samples, step, latest)
    latest, margin = min(latest, len(samples.times_s) - 1), 1 + (step.after - step.before) // 3
    first, last = max(step.before - margin, earliest), min(step.after + margin, latest)
    lit = samples.grids[step.after if step.on else step.before]
    # Where much of the view clips, only its darkest cells follow a ramp to the end.
    telling = lit <= np.quantile(lit, 0.04 if np.mean(lit > 0.95) > 0.3 else 1.0)
    if not telling.all():
        first, last = max(first - margin, earliest), min(last + margin, latest)
    progress = np.sign(step.size) * np.median(
        samples.grids[first : last + 1, telling] - samples.grids[first, telling], axis=1
    )
    # Automatic exposure pulls the level back, and then the frame at its peak is the one to compare with.
    last = step.after + int(np.argmax(progress[step.after - first :]))
    first += int(np.argmin(progress[: step.before - first + 1]))
    start, end = max(first - 2, earliest), min(last + 2, latest)
    grids, old, new = samples.grids[start : end + 1], first - start, last - start
    usable, saturated = _usable_cells(grids, old, new, step.size)
    telling = telling & usable if (telling & usable).sum() > 2 * _LEAST_CELLS else usable
    shares, overall = {}, {}
    for gamma in 1.0, USUAL_GAMMA:
        light = grids**gamma
        cells = (light - light[old]) / np.where(usable, light[new] - light[old], np.nan)
        shares[gamma] = np.stack([_median(cells, 2), _median(cells, 1)], axis=1)
        overall[gamma] = np.median(cells[old : new + 1, telling], axis=1) if telling.any() else np.zeros(0)
    usual = shares[USUAL_GAMMA]
    if np.isfinite(usual[0]).sum(axis=1).min() < _LEAST_CELLS:
        return None
    wobble = np.concatenate([usual[:old] - usual[old], usual[new + 1 :] - usual[new]])
    rounding = _CODING_LEVELS / 255 / float(np.median(np.abs(grids[new] - grids[old])[usable]))
    noise = float(np.hypot(_typical(wobble) if len(wobble) else 0.02, max(rounding, LEAST_NOISE)))
    inside = usual[step.before - start : step.after - start + 1]
    between = inside[np.abs(np.nanmean(inside, axis=(1, 2)) - 0.5) < 0.5 - max(0.08, min(2 * noise, 0.25))]
    is_slow = len(between) > 2 or (len(between) == 2 and np.nanstd(between, axis=2).max() < 0.2)
    is_slow |= np.sum(np.abs(overall[USUAL_GAMMA] - 0.5) < 0.5 - max(0.1, min(2 * noise, 0.25))) > 2
    kept = {gamma: values[old : new + 1] for gamma, values in shares.items()}
    off = np.abs([cells - usual[:, 0, :, None], cells - usual[:, 1, None, :]])[:, old : new + 1]
    unexplained = np.nansum(np.minimum(off, 1), axis=(2, 3)).T
    return Crossing(
        step.on, samples.times_s[first : last + 1], kept, unexplained, overall, noise, saturated, bool(is_slow)
    )
