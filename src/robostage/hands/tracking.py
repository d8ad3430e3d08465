"""One hand through a recording: where it was, and the frames in which that is not known."""

import itertools
from collections.abc import Callable, Container, Sequence
from typing import Literal, NamedTuple

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.hands import lifting
from robostage.hands.recording import Shot
from robostage.hands.skeleton import Grip, Seen, grip_of, spread

Side = Literal["any", "left", "right"]
Finder = Callable[[Shot, Floats | None], list[Seen]]
"""The hands in a shot, given where the last one's landmarks now fall in it."""
BRIDGED_S = 0.4
CUT = "If the task is not in these, leave them out with --frames"
JUMPED = "the hand's track jumps"
_FASTEST_M_S, _JUMP_M, _SMOOTHING_S = 2.5, 0.03, 0.05
_MOST_TOLD, _EDGE_SPREADS = 12, 1.5


class Trouble(NamedTuple):
    first: int
    last: int
    from_s: float
    to_s: float
    cause: str

    def __str__(self) -> str:
        return f"frames {self.first} to {self.last} ({self.from_s:.2f} to {self.to_s:.2f} s): {self.cause}"


class TroubledError(RefusedError):
    def __init__(self, troubles: Sequence[Trouble]) -> None:
        more = [f"and {len(troubles) - _MOST_TOLD} more"] * (len(troubles) > _MOST_TOLD)
        super().__init__("; ".join([*map(str, troubles[:_MOST_TOLD]), *more]))


def troubles_of(times_s: Floats, causes: Sequence[str]) -> list[Trouble]:
    """Each run of frames that have a cause, under its commonest."""
    troubles = []
    for is_bad, run in itertools.groupby(range(len(causes)), lambda frame: bool(causes[frame])):
        if is_bad:
            own = causes[(frames := list(run))[0] : frames[-1] + 1]
            cause = max(dict.fromkeys(own), key=own.count)
            troubles.append(Trouble(frames[0], frames[-1], times_s[frames[0]], times_s[frames[-1]], cause))
    return troubles


class Tracker:
    def __init__(self, finder: Finder, side: Side = "any") -> None:
        self._finder, self._side = finder, side
        self._last: tuple[float, Floats] | None = None

    def __call__(self, time_s: float, shots: Sequence[Shot]) -> Floats | str:
        """The landmarks in the world, or why there are none."""
        last = self._last if self._last and time_s - self._last[0] <= BRIDGED_S else None
        sightings = []
        for shot in shots:
            hands = self._finder(shot, shot.pixels_of(last[1])[0] if last else None)
            sightings.append(
                (shot, [each for each in hands if self._side in ("any", ("left", "right")[each.is_right])])
            )
        if isinstance(found := lifting.lift(sightings), str):
            return found if self._side == "any" or found != lifting.NO_HAND else f"no {self._side} hand is seen"
        if last and np.linalg.norm((found - last[1]).mean(axis=0)) > _JUMP_M + _FASTEST_M_S * (time_s - last[0]):
            return JUMPED
        self._last = time_s, found
        return found


class HandPath(NamedTuple):
    """For each frame from `first` on."""

    first: int
    times_s: Floats
    landmarks_m: Floats
    bridged: list[Trouble]

    def grips(self, open_m: float) -> tuple[Floats, Floats]:
        """The tool's poses and openings."""
        tools, widths_m = zip(*map(grip_of, self.landmarks_m), strict=True)
        return np.array(tools), np.array(list(map(Grip(open_m).opening_m, self.times_s, widths_m)))

    def roughness(self) -> float:
        """By what share the thumb's and the finger's lengths seem to vary, which true ones don't."""
        bones_m = np.linalg.norm(np.diff(self.landmarks_m[:, [[2, 3, 4], [6, 7, 8]]], axis=2), axis=3).sum(axis=2)
        low_m, middle_m, high_m = np.percentile(bones_m, [5, 50, 95], axis=0)
        return float(((high_m - low_m) / middle_m).max())

    def cut(self, start: int, stop: int) -> "HandPath":
        return HandPath(self.first + start, self.times_s[start:stop], self.landmarks_m[start:stop], self.bridged)


def is_at_edge(shots: Sequence[Shot], landmarks_m: Floats) -> bool:
    """Whether it is within its own size of being out of every picture."""
    seen = ((shot, shot.pixels_of(landmarks_m)[0]) for shot in shots)
    return not any(shot.lens.shows(pixels, _EDGE_SPREADS * spread(pixels)).all() for shot, pixels in seen)


def path_of(times_s: Floats, found: Sequence[Floats | str], may_vanish: Container[int] = ()) -> HandPath:
    """From when the hand comes until it goes. Short losses are bridged, and a longer one is refused.

    It may come or go only next to a frame of `may_vanish`. Otherwise part of the task could be missing.
    """
    troubles = troubles_of(times_s, [each if isinstance(each, str) else "" for each in found])
    known = [frame for frame, each in enumerate(found) if not isinstance(each, str)]
    if len(known) < 2:
        raise TroubledError(troubles)
    inner = [each for each in troubles if known[0] < each.first < known[-1]]
    lasting = [each for each in inner if times_s[each.last + 1] - times_s[each.first] > BRIDGED_S + 1e-6]
    outer = [each for each in troubles if each not in inner and each.first - 1 not in may_vanish]
    outer = [each._replace(cause=f"{each.cause}. {CUT}") for each in outer if each.last + 1 not in may_vanish]
    if lasting := sorted([*lasting, *(each for each in outer if each.to_s - each.from_s > BRIDGED_S)]):
        raise TroubledError(lasting)
    own_s, points_m = (
        times_s[known[0] : known[-1] + 1],
        np.array([found[frame] for frame in known]).reshape(len(known), -1),
    )
    filled_m = np.transpose([np.interp(own_s, times_s[known], each) for each in points_m.T])
    return HandPath(known[0], own_s, _smoothed(own_s, filled_m).reshape(-1, 21, 3), inner)


def _smoothed(times_s: Floats, values: Floats) -> Floats:
    """A median of three against lone errors, and then a Gaussian, neither of which lags."""
    near = (np.arange(len(values))[:, None] + np.arange(-4, 5)).clip(0, len(values) - 1)
    weights = np.exp(-0.5 * ((times_s[near] - times_s[:, None]) / _SMOOTHING_S) ** 2)
    medians = np.median(values[near[:, 3:6]], axis=1)
    return np.asarray(np.einsum("nk,nkd->nd", weights / weights.sum(axis=1)[:, None], medians[near]))
