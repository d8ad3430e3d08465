"""The pulse trains that start and end a take, and how what a camera saw is matched to them."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robostage.rig.pulses import LEAST_PERIOD_S

Edges = Sequence[tuple[float, bool]]
"""Times, and whether each is a rise."""
START_PULSES, END_PULSES = 4, 3
_FRAME_S = 1 / 30
_PHASE_STEP_S = 0.382 * _FRAME_S  # the golden angle, which spreads any number of edges around a frame period
_MAX_LOPSIDED_S = 0.07  # a relay and a lamp's driver take longer one way than the other
_JITTER_S = 0.012
_MISPLACED_S = 0.12
_BURST_GAP_S = 0.8


def train_s(take_id: str, at_end: bool) -> list[float]:
    """The seconds on, off, on and so forth. Their whole frames come from the take's id."""
    draw, pattern_s = random.Random(f"{take_id}/{at_end}"), []
    for _ in range(END_PULSES if at_end else START_PULSES):
        on_s, off_s = (draw.choice(frames) * _FRAME_S + _PHASE_STEP_S for frames in ((4, 5, 6), (5, 6, 7)))
        pattern_s += [on_s, off_s + _FRAME_S * (on_s + off_s < LEAST_PERIOD_S)]
    return pattern_s[:-1]


def alternating(edges: Edges) -> list[tuple[float, bool]]:
    """From the first rise on. A restarted node says `off` again, and several cameras tell of one edge."""
    kept: list[tuple[float, bool]] = []
    for edge in sorted(edges):
        if edge[1] != (bool(kept) and kept[-1][1]):
            kept.append(edge)
    return kept


def bursts(edges: Edges) -> list[range]:
    """The edges of each pulse or train."""
    starts = [n for n, (time_s, on) in enumerate(edges) if n == 0 or (on and time_s - edges[n - 1][0] > _BURST_GAP_S)]
    return [range(start, end) for start, end in zip(starts, [*starts[1:], len(edges)], strict=False)]


class Match(NamedTuple):
    offset_s: float
    """Added to a seen time, it gives the expected one."""
    pairs: dict[int, int]
    """The expected edge for each seen one that has any."""


def match(seen: Edges, expected: Edges, period_s: float, strays: int = 1) -> Match | None:
    """The shift that pairs the most edges, if it pairs a whole burst and leaves at most `strays` unexplained."""
    if not seen or not expected:
        return None
    (seen_s, seen_on), (expected_s, expected_on) = np.array(seen).T, np.array(expected).T
    shifts_s = np.where(seen_on[:, None] == expected_on, expected_s - seen_s[:, None], np.inf)
    best: tuple[tuple[int, float], Match] | None = None
    for shift_s in shifts_s[(seen_on == 1)[:, None] & (expected_on == 1)][:400]:
        nearest = np.abs(shifts_s - shift_s).argmin(axis=1)
        misses_s = shifts_s[np.arange(len(seen)), nearest] - shift_s
        tolerance_s = period_s / 2 + _JITTER_S + 2e-4 * np.abs(seen_s + shift_s - expected_s[0])
        for on, reach_s in (1, 0.0), (0, _MAX_LOPSIDED_S):
            if (near := (seen_on == on) & (np.abs(misses_s) < 2 * tolerance_s + reach_s)).any():
                misses_s[seen_on == on] -= np.median(misses_s[near])
        paired = np.flatnonzero(np.abs(misses_s) < tolerance_s)
        score = len(paired), -float(np.sum(misses_s[paired] ** 2))
        if best is None or score > best[0]:
            best = score, Match(float(shift_s), dict(zip(paired.tolist(), nearest[paired].tolist(), strict=True)))
    if best is None:
        return None
    found = set(best[1].pairs.values())
    # A burst may lose an edge to someone's arm. One that loses more is another take's.
    whole = any(len(found & set(burst)) >= len(burst) - (len(burst) > 4) for burst in bursts(expected))
    spare = np.abs(shifts_s - best[1].offset_s)
    spare[list(best[1].pairs)] = spare[:, list(found)] = np.inf
    is_misplaced = spare.min() < _MISPLACED_S  # which is not the same as unseen
    return best[1] if whole and not is_misplaced and len(seen) - len(found) <= strays else None
