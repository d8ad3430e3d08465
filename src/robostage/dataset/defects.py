"""Finds what went wrong in a take's streams, each as a finding with the time that it touches."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from robostage.dataset.index import SOURCES, Index
from robostage.dataset.timeline import Track
from robostage.geometry.arrays import Floats
from robostage.stored import Finding

Span = tuple[float, float]
_LEAST_GAP_S, _GAP_PERIODS = 0.1, 3.5
_LEAST_RATE = 0.9
_MOST_OF_A_KIND = 20
_BLACK_LEVEL, _CLIPPED_SHARE, _BLUR_PX = 24, 0.4, 2.2
_LEAST_BLUR_S, _LEAST_FROZEN_S = 0.8, 0.25
_STILL_LEVELS, _MOVED_LEVELS, _MOVED_RAD = 3.0, 12.0, 0.1
_LAG_RAD, _LAG_S, _LEAST_LAG_S = 0.05, 0.15, 0.1
_FOREIGN_LAG_S = 0.5
_LOST_S = 0.15
_SAFETY = {
    "stop": "the arm was stopped",
    "hold": "the safety filter held the arm",
    "boundary": "a boundary held the arm back",
    "override": "control changed hands",
    "rejected": "a wish was rejected",
}


def runs(times_s: Floats, is_bad: NDArray[np.bool_], end_s: float, least_s: float = 0.0) -> list[Span]:
    """From each first bad sample to the next good one."""
    changes = np.flatnonzero(np.diff(is_bad, prepend=False, append=False)).reshape(-1, 2)
    return [(a, b) for a, b in np.append(times_s, end_s)[changes].tolist() if b - a >= least_s]


def found(
    kind: str,
    what: str,
    spans: Iterable[Span],
    within: Span,
    camera: str | None = None,
    severity: Literal["note", "flawed"] = "flawed",
) -> Iterator[Finding]:
    """Many are joined across their shortest breaks, so every bad row stays marked."""
    kept = np.reshape(
        sorted((max(a, within[0]), min(b, within[1])) for a, b in spans if b > within[0] and a < within[1]), (-1, 2)
    )
    breaks_s = kept[1:, 0] - np.maximum.accumulate(kept[:-1, 1])
    cuts = np.sort([index for index in np.argsort(-breaks_s)[: _MOST_OF_A_KIND - 1] if breaks_s[index] > 0]).astype(int)
    for part in np.split(kept, cuts + 1) if len(kept) else ():
        start_s, end_s = float(part.min()), float(part.max())
        message = f"{what} for {end_s - start_s:.2f} s, at {start_s:.1f} s"
        yield Finding(
            kind=kind,
            message=message,
            at_s=round(start_s, 3),
            until_s=round(end_s, 3),
            camera=camera,
            severity=severity,
        )


def _gaps(times_s: Floats, span: Span, least_s: float) -> list[Span]:
    edges_s = np.concatenate([[min([span[0], *times_s[:1]])], times_s, [max([span[1], *times_s[-1:]])]])
    return [(edges_s[index], edges_s[index + 1]) for index in np.flatnonzero(np.diff(edges_s) > least_s)]


def _usual_gap_s(times_s: Floats) -> float:
    return max(_LEAST_GAP_S, _GAP_PERIODS * float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0.0)


def of_arm(index: Index, names: list[str], span: Span, is_foreign: bool) -> Iterator[Finding]:
    """A foreign arm may be slower to follow, and be sent goals now and then, or nothing while it rests."""
    joints, commands = index["joints"], index["command"]
    joints = joints[np.isfinite(joints[:, 1 : 1 + len(names)]).all(axis=1)]
    yield from found("gap", "no joint states came", _gaps(joints[:, 0], span, _usual_gap_s(joints[:, 0])), span)
    if len(commands) < 2 or not len(joints) or (is_foreign and np.median(np.diff(commands[:, 0])) > _LEAST_GAP_S):
        return
    # A gripper stops short of its command whenever it holds something.
    arm = [1 + n for n, name in enumerate(names) if "gripper" not in name.lower() and "finger" not in name.lower()]

    def moves(from_s: float, to_s: float) -> bool:
        during = joints[(joints[:, 0] > from_s + _FOREIGN_LAG_S) & (joints[:, 0] < to_s)][:, arm]
        return bool(during.size and np.ptp(during, axis=0).max() > _LAG_RAD)

    gaps = [gap for gap in _gaps(commands[:, 0], span, _usual_gap_s(commands[:, 0])) if not is_foreign or moves(*gap)]
    yield from found("gap", "no commands came", gaps, span)
    behind_rad = np.full((len(joints), len(arm)), np.inf)
    for delay_s in np.arange(0, 0.001 + (_FOREIGN_LAG_S if is_foreign else _LAG_S), 0.025):
        sent = commands[(np.searchsorted(commands[:, 0], joints[:, 0] - delay_s) - 1).clip(0)]
        behind_rad = np.minimum(behind_rad, abs(sent[:, arm] - joints[:, arm]))
    is_behind = (behind_rad.max(axis=1, initial=0) > _LAG_RAD) & (joints[:, 0] > commands[0, 0] + _LAG_S)
    yield from found("lag", "the arm lagged its commands", runs(joints[:, 0], is_behind, span[1], _LEAST_LAG_S), span)


def of_depth(name: str, times_s: Floats, colour: Track, span: Span) -> Iterator[Finding]:
    """Where its colour went on. It marks no rows, since most who use them want no depth."""
    gaps = _gaps(times_s, span, _usual_gap_s(times_s)) if len(times_s) else []
    alone = [(a, b) for a, b in gaps if ((colour.times_s > a) & (colour.times_s < b)).sum() > _GAP_PERIODS]
    return (
        each.model_copy(update={"until_s": None}) for each in found("gap", f"{name} sent no depth", alone, span, name)
    )


def of_operator(index: Index, span: Span) -> Iterator[Finding]:
    hand, clutch = index["hand"], index["clutch"]
    held = runs(clutch[:, 0], clutch[:, 1] > 0, span[1])
    # Out of sight with the clutch released, a controller costs nothing.
    lost = [
        (a, b)
        for a, b in _gaps(hand[hand[:, 1] > 0, 0], span, _LOST_S)
        if any(c < b and a - _LOST_S < d for c, d in held)
    ]
    yield from found("tracking_lost", "the controller was not tracked", lost, span)

    sources = index["source"]
    has_policy = np.maximum.accumulate(sources[:, 1] == SOURCES.index("policy"))
    takeovers = runs(sources[:, 0], has_policy & (sources[:, 1] == SOURCES.index("teleop")), span[1])
    yield from found("takeover", "the operator took over from the policy", takeovers, span, severity="note")

    states, events = index["safety"], index["events"]
    for number, text in enumerate(index.texts):
        kind, _, reason = text.partition(": ")
        spans = runs(states[:, 0], states[:, 1] == number, span[1])
        if not (kind == "stop" and spans) and not (
            kind == "stop" and any(t.startswith("stop: because") for t in index.texts)
        ):
            spans += [(time_s, time_s + 0.1) for time_s in events[events[:, 1] == number, 0].tolist()]
        if kind in _SAFETY and not (takeovers and reason == "teleop overrode policy"):
            what = f"{_SAFETY[kind]} ({reason.removeprefix('because ')})"
            yield from found(f"safety_{kind}", what, spans, span, severity="note" if kind == "boundary" else "flawed")


def of_camera(name: str, track: Track, joints: Floats, span: Span) -> Iterator[Finding]:
    """`joints` has times, and then the positions of the joints that move the whole arm."""
    gaps = _gaps(track.times_s, span, max(_LEAST_GAP_S, _GAP_PERIODS / track.rate_hz))
    gaps = [(start_s + 1 / track.rate_hz, end_s) if start_s > span[0] else (start_s, end_s) for start_s, end_s in gaps]
    yield from found("gap", f"{name} sent no frames", gaps, span, name)
    periods_s = np.diff(track.times_s[(track.times_s >= span[0]) & (track.times_s <= span[1])])
    periods_s = periods_s[periods_s <= max(_LEAST_GAP_S, _GAP_PERIODS / track.rate_hz)]
    if periods_s.sum() > 0.5 and (rate_hz := len(periods_s) / periods_s.sum()) < _LEAST_RATE * track.rate_hz:
        yield Finding(
            kind="low_rate",
            message=f"{name} gave {rate_hz:.1f} of its {track.rate_hz:.3g} frames a second",
            camera=name,
        )

    times_s, brightest, clipped, blur_px, change = track.looks.T
    # A movie is looked at seldom, so a fault may have begun just after the look before.
    from_s = times_s - np.diff(times_s, prepend=times_s[:1]) if track.movies else times_s
    is_black, is_white = brightest < _BLACK_LEVEL, clipped > _CLIPPED_SHARE
    is_inside = (times_s >= span[0]) & (times_s <= span[1]) if track.movies else np.ones(len(times_s), bool)
    for kind, what, is_bad, least_s in [
        ("corrupt", "sent frames that can't be decoded", np.isnan(brightest), 0.0),
        ("black", "was black", is_black, 0.0),
        ("overexposed", "was overexposed", is_white, 0.0),
        ("blurred", "was blurred", (blur_px > _BLUR_PX) & ~is_black & ~is_white, _LEAST_BLUR_S),
    ]:
        spans = [
            (float(np.interp(a, times_s, from_s)), b) for a, b in runs(times_s, is_bad & is_inside, span[1], least_s)
        ]
        yield from found(kind, f"{name} {what}", spans, span, name)

    is_blank = np.interp(track.times_s, times_s, is_black | is_white) > 0 if len(times_s) else False
    frozen = []
    if track.digests is not None:
        frozen = runs(
            track.times_s, (np.diff(track.digests, prepend=-1) == 0) & ~np.array(is_blank), span[1], _LEAST_FROZEN_S
        )
    if len(times_s) > 1 and len(joints):
        # Compression makes a frozen picture differ a little, as a still scene does. But this camera sees the arm move.
        there = joints[(np.searchsorted(joints[:, 0], times_s) - 1).clip(0), 1:]
        arm_moved, is_still = np.abs(np.diff(there, axis=0)).max(axis=1) > _MOVED_RAD, change[1:] < _STILL_LEVELS
        is_plain = is_inside[1:] & is_inside[:-1] & ~(is_black | is_white)[1:]
        changes = change[1:][arm_moved & is_plain & ~is_still]
        if len(changes) and np.percentile(changes, 20) > _MOVED_LEVELS:
            frozen += runs(times_s[:-1], is_still & arm_moved & is_plain, times_s[-1], 0.9)
    yield from found("frozen", f"{name} was frozen", frozen, span, name)
