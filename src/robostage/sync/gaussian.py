"""Linear equations and inequalities with noise, solved for a mean and a covariance.

An inequality is what a frame gives when an edge misses it. Expectation propagation stands a Gaussian in for each.
"""

import math
from collections.abc import Mapping

import numpy as np

from robostage.geometry.arrays import Floats

Terms = Mapping[int, float]
"""The factor of each unknown."""
_WIDTH = 8
_ROUNDS = 30
_DAMPING = 0.5
_OUTLYING = 3.0
_erfc = np.vectorize(math.erfc, otypes=[float])


class System:
    def __init__(self) -> None:
        self._priors: list[tuple[float, float]] = []
        self._rows: list[tuple[Terms, float, float, bool, bool]] = []

    def unknown(self, mean: float, deviation: float) -> int:
        self._priors.append((mean, deviation))
        return len(self._priors) - 1

    def equal(self, terms: Terms, value: float, deviation: float, may_be_wrong: bool = False) -> int:
        self._rows.append((terms, value, deviation, False, may_be_wrong))
        return len(self._rows) - 1

    def at_least(self, terms: Terms, value: float, deviation: float, may_be_wrong: bool = False) -> int:
        self._rows.append((terms, value, deviation, True, may_be_wrong))
        return len(self._rows) - 1

    def solve(self) -> None:
        origin, spread = np.array(self._priors).reshape(-1, 2).T
        count, size = len(self._rows), len(origin)
        index, factor = np.zeros((count, _WIDTH), int), np.zeros((count, _WIDTH))
        for row, (terms, *_) in enumerate(self._rows):
            index[row, : len(terms)], factor[row, : len(terms)] = list(terms), list(terms.values())
        value, stated, is_bound, doubted = np.array([row[1:] for row in self._rows], float).reshape(-1, 4).T
        value, deviation = value - (factor * origin[index]).sum(axis=1), stated
        cells, products = index[:, :, None] * size + index[:, None, :], factor[:, :, None] * factor[:, None, :]
        weight, pull = (1 - is_bound) / deviation**2, (1 - is_bound) * value / deviation**2
        for round_number in range(_ROUNDS):
            precision = np.bincount(cells.ravel(), (products * weight[:, None, None]).ravel(), size * size)
            self._covariance = np.linalg.inv(precision.reshape(size, size) + np.diag(spread**-2))
            shift = self._covariance @ np.bincount(index.ravel(), (factor * pull[:, None]).ravel(), size)
            mean = (factor * shift[index]).sum(axis=1)
            variance = np.maximum((products * self._covariance.ravel()[cells]).sum(axis=(1, 2)), 1e-18)
            self.misses = np.where(is_bound, np.maximum(value - mean, 0), np.abs(value - mean))
            """By row, how far the solution is from meeting it."""
            if round_number > _ROUNDS // 3:  # by when the inequalities have had their say
                deviation = np.where(doubted, np.maximum(stated, self.misses / _OUTLYING * 1.5), stated)
            bound_weight, bound_pull = _stand_in(mean, variance, weight, pull, value, deviation)
            weight = np.where(is_bound, weight + _DAMPING * (bound_weight - weight), deviation**-2)
            pull = np.where(is_bound, pull + _DAMPING * (bound_pull - pull), value / deviation**2)
        self.mean: Floats = origin + shift
        self.surprises = self.misses / stated

    def deviation(self, terms: Terms) -> float:
        index, factor = list(terms), np.array(list(terms.values()))
        return math.sqrt(max(factor @ self._covariance[np.ix_(index, index)] @ factor, 0.0))


def _stand_in(
    mean: Floats, variance: Floats, weight: Floats, pull: Floats, least: Floats, softness: Floats
) -> tuple[Floats, Floats]:
    """The Gaussian factor that moves the mean and the variance as cutting off all below `least` would."""
    others_variance = 1 / np.maximum(1 / variance - weight, 1e-3 / variance)
    others_mean = mean + others_variance * (weight * mean - pull)
    total = others_variance + softness**2
    margin = np.clip((others_mean - least) / np.sqrt(total), -25, 25)
    ratio = math.sqrt(2 / math.pi) * np.exp(-(margin**2) / 2) / _erfc(-margin / math.sqrt(2))
    shrink = np.clip(ratio * (ratio + margin), 0, 1) / total
    new_weight = shrink / np.maximum(1 - shrink * others_variance, 1e-9)
    new_mean = others_mean + others_variance * ratio / np.sqrt(total)
    return new_weight, new_weight * new_mean + ratio / np.sqrt(total)
