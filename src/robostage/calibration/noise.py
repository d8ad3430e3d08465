"""How far each observation can be trusted, as measured from the residuals themselves."""

from dataclasses import replace

import numpy as np

from robostage.calibration.model import Mask, Model, Observations
from robostage.geometry.arrays import Floats

_MEDIAN_PER_DEVIATION = 1.1774  # of the length of a 2D Gaussian
_LEAST_OF_USUAL = 0.8
_INDEPENDENT_VIEWS, _INDEPENDENT_POINTS = 3, 10
_LEAST_NOISE_PX = 0.05
_MOST_JITTER_S = 0.06


def deviations_px(model: Model, errors_px: Floats) -> Floats:
    """From the median error of each camera's features, and of its board corners."""
    if not len(errors_px):
        return errors_px
    groups, plain = 2 * model.seen.eye + model.of_points, errors_px / model.seen.doubt
    counts = np.bincount(groups, minlength=2 * len(model.eyes))
    ordered = plain[np.argsort(groups + plain / (1 + plain))]
    medians = ordered[np.minimum(counts.cumsum() - (counts + 1) // 2, len(plain) - 1)].reshape(-1, 2)
    sides_px = np.array([max(eye.lens.size_px) for eye in model.eyes])
    # A board follows whichever camera weighs most, which would then seem better still. So none is far above the rest.
    for kind, is_used in enumerate((counts.reshape(-1, 2) > 0).T & [bool(eye.name) for eye in model.eyes]):
        if is_used.any():
            usual = np.median((medians[:, kind] / sides_px**0.5)[is_used]) * sides_px[is_used] ** 0.5
            medians[is_used, kind] = np.maximum(medians[is_used, kind], _LEAST_OF_USUAL * usual)
    least_px = np.repeat([eye.least_noise_px for eye in model.eyes], 2)
    return np.asarray(np.maximum(medians.ravel() / _MEDIAN_PER_DEVIATION, least_px)[groups] * model.seen.doubt)


def overcounting(model: Model) -> Floats:
    """Errors that are shared don't average out, so many observations are worth only a few.

    A board's bends and misprints are the same to all who see it, and an arm's error to all that one frame shows.
    """
    seen, factors = model.seen[~model.of_points], np.ones(len(model.seen))
    if len(seen) < len(model.seen):  # with only boards, all would be scaled alike
        views = np.bincount(np.unique(seen.indices, axis=0)[:, 2])
        factors[~model.of_points] = np.sqrt(np.maximum(views[seen.body] / _INDEPENDENT_VIEWS, 1))
    if (riding := model.of_points & (model.seen.link > 0)).any():
        links = model.seen.link[riding]
        factors[riding] = np.sqrt(np.maximum(np.bincount(links)[links] / _INDEPENDENT_POINTS, 1))
    return factors


def inliers(model: Model, deviations: float = 5.0) -> Mask:
    errors_px = model.errors_px()
    return np.asarray(errors_px < deviations * deviations_px(model, errors_px))


def weigh_points(model: Model) -> Model:
    """Doubt each point by its whole track. One where two edges only seem to cross is a little off in every view."""
    errors_px, seen = model.errors_px(), model.seen
    squares = np.minimum(errors_px / deviations_px(model, errors_px), 8) ** 2 / 2
    variances = (np.bincount(seen.body, squares) + 2) / (np.maximum(np.bincount(seen.body) - 1.5, 0) + 2)
    values = seen.values.copy()
    values[:, -1] *= np.where(model.of_points, np.sqrt(variances[seen.body]).clip(0.7), 1)
    return replace(model, seen=Observations(seen.indices, values))


def with_jitter(model: Model) -> Model:
    """A frame that is off time has all its corners off along their velocities, which noise would not do."""
    rows, views = model.moving_sightings()
    residuals, velocity = model.plain_residuals_px()[rows], model.seen.velocity_px_s[rows]
    squares = np.bincount(views, (velocity**2).sum(axis=1))
    off_s = np.bincount(views, (velocity * residuals).sum(axis=1)) / squares
    rest_px, eyes = np.hypot(*(residuals - velocity * off_s[views, None]).T), list(model.eyes)
    for index in np.unique(model.seen.eye[rows]):
        own = model.seen.eye[rows] == index
        own_views = np.unique(views[own])
        fast = own_views[squares[own_views] >= np.median(squares[own_views])]
        jitter_s = min(float(np.sqrt(np.mean(off_s[fast] ** 2))), _MOST_JITTER_S)
        noise_px = max(float(np.median(rest_px[own])) / _MEDIAN_PER_DEVIATION, _LEAST_NOISE_PX)
        eyes[index] = replace(eyes[index], jitter_s_px=jitter_s / noise_px)
    return replace(model, eyes=eyes)
