"""Finds loose things that have gone too far for a gradient to reach, as one does when it falls or lands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from robostage.splats.changes import Marked, pixels_of, unlikeness
from robostage.splats.cloud import Cloud

_APART_SIZES, _APART_TINT = 0.012, 0.12
_LEAST_MEMBERS, _MOST_THINGS, _POINTS = 12, 6, 24
_GUESSES, _KEPT, _ROUNDS = 48, 6, 4
_UNLIKE_LEVELS, _LEAST_GAIN = 80, 0.04


def kinship(cloud: Cloud, size_m: float) -> Any:
    """Where each is in place and tint, which shading leaves alone. Those of one thing are about 1 apart or less."""
    tints = (cloud.rgb + 0.05) / (cloud.rgb + 0.05).sum(axis=1, keepdims=True)
    return np.hstack([cloud.means_m / (_APART_SIZES * size_m), tints / _APART_TINT])


def islands(places: Any) -> Any:
    """A number for each, which it shares with all that steps of 1 or less can reach."""
    pairs = KDTree(places).query_pairs(1.0, output_type="ndarray")
    return csgraph.connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(places),) * 2), False)[1]


def _costs(points: Cloud, guesses: Any, seen: Sequence[Marked]) -> Any:
    """For each change of place and velocity, how unlike the pictures the points then are, from 0 to 1."""
    means_m = (points.means_m + guesses[:, None, :3]).reshape(-1, 3).astype(np.float32)
    velocities_m_s = (points.velocities_m_s + guesses[:, None, 3:]).reshape(-1, 3).astype(np.float32)
    rgb, gains = np.tile(255 * points.rgb, (len(guesses), 1)), np.zeros(len(means_m))
    for view, picture, _ in seen:
        inside, pixels = pixels_of(view, view.as_seen(means_m, velocities_m_s))
        gains[inside] += np.maximum(1 - unlikeness(picture, pixels, rgb[inside]) / _UNLIKE_LEVELS, 0)
    return 1 - gains.reshape(len(guesses), -1).mean(axis=1) / len(seen)


def _correction(points: Cloud, seen: Sequence[Marked], step_s: float, size_m: float, random: Any) -> Any:
    """By the cross-entropy method. Besides carrying on, it may have stopped anywhere on the way."""
    velocity = points.velocities_m_s.mean(axis=0)
    stops = [np.append(-share * step_s * velocity, -velocity) for share in np.linspace(0, 1, 9)]
    guesses, spread_m = np.array([np.zeros(6), *stops]), 0.008 * size_m + 0.2 * step_s * np.linalg.norm(velocity)
    costs = _costs(points, guesses, seen)
    carried_on = costs[0]
    for _ in range(_ROUNDS):
        best = costs.argsort()[:_KEPT]
        shifts_m, kicks_m = random.normal(0, spread_m, (2, _GUESSES, 3))
        more = guesses[random.choice(best[:3], _GUESSES)] + np.hstack([shifts_m, (shifts_m + kicks_m / 2) / step_s])
        guesses, costs = np.vstack([guesses[best], more]), np.append(costs[best], _costs(points, more, seen))
        spread_m /= 2
    return guesses[costs.argmin()] * (carried_on - costs.min() > _LEAST_GAIN)


def followed(cloud: Cloud, seen: Sequence[Marked], step_s: float, size_m: float, random: np.random.Generator) -> Cloud:
    """A step later. Each goes on at its velocity, and then each of the largest things is looked for."""
    cloud = cloud._replace(
        means_m=cloud.means_m + step_s * cloud.velocities_m_s, velocities_m_s=cloud.velocities_m_s.copy()
    )
    things = islands(kinship(cloud, size_m))
    weights = np.bincount(things, cloud.opacities)
    for thing in (each for each in weights.argsort()[::-1][:_MOST_THINGS] if weights[each] > _LEAST_MEMBERS / 2):
        chances = cloud.opacities[members := np.flatnonzero(things == thing)].astype(float)
        points = cloud.only(random.choice(members, _POINTS, p=chances / chances.sum()))
        change = _correction(points, seen, step_s, size_m, random)
        cloud.means_m[members] += change[:3]
        cloud.velocities_m_s[members] += change[3:]
    return cloud
