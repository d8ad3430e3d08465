"""Whether a camera saw the same light as the others, judged before it can bend their solution."""

from collections.abc import Sequence

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.sync import trains
from robostage.sync.clocks import View, rough_time_s
from robostage.sync.edges import Edge, Sighting

_JITTER_S, _AGREEMENT_S = 0.007, 0.002
_MOST_DRIFT = 250e-6
_QUORUM = 3


def _leeway_s(edge: Edge, sighting: Sighting) -> float:
    """How far from its rough time an edge can be, whatever the shutter."""
    if edge.slow:
        return 2 * edge.slow[1]
    if edge.readings:
        return sighting.period_s * (0.35 * abs(edge.readings[0].place) + 0.25 / max(sighting.slope or 0, 1))
    return (edge.after.frame_s - edge.before.frame_s) / 2 if edge.before and edge.after else sighting.period_s


def dissenters(views: Sequence[View], light: trains.Edges) -> list[int]:
    """Where there are too few other views to ask, the light's own times stand in, with a relay's jitter allowed."""
    times_s, rises = np.array(light).reshape(-1, 2).T
    late_s, leeways_s = np.full((2, len(views), len(light)), np.nan)
    for row, view in enumerate(views):
        if sighting := view.sighting:
            late_s[row, view.edges] = [rough_time_s(edge, sighting) for edge in sighting.edges] - times_s[view.edges]
            leeways_s[row, view.edges] = [_leeway_s(edge, sighting) for edge in sighting.edges]
    groups = [np.array([n for n in burst if rises[n] == on], int) for burst in trains.bursts(light) for on in (1, 0)]
    shapes_s = np.full(late_s.shape, np.nan)
    for group in filter(len, groups):
        shapes_s[:, group] = late_s[:, group] - late_s[:, group[:1]]
    found = []
    for row in range(len(views)):
        others_s = [column[np.isfinite(column)] for column in np.delete(shapes_s, row, axis=0).T]
        usual_s = np.array([np.median(column) if len(column) >= _QUORUM else 0.0 for column in others_s])
        slack_s = np.array(
            [_AGREEMENT_S + np.std(c).clip(0, _JITTER_S) if len(c) >= _QUORUM else _JITTER_S for c in others_s]
        )
        within = [_overlap((late_s[row] - usual_s)[group], (leeways_s[row] + slack_s)[group]) for group in groups]
        firsts = [burst[0] for burst in trains.bursts(light)]
        apart_s = leeways_s[row] + _JITTER_S + _MOST_DRIFT * (times_s - times_s[:1])
        if not all(within) or not _overlap(late_s[row, firsts], apart_s[firsts]):
            found.append(row)
    return found


def _overlap(middles_s: Floats, reaches_s: Floats) -> bool:
    seen = np.isfinite(middles_s)
    return bool(
        np.max((middles_s - reaches_s)[seen], initial=-np.inf) <= np.min((middles_s + reaches_s)[seen], initial=np.inf)
    )
