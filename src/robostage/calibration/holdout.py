"""Scores cameras on boards and points that their fit never saw, and chooses each lens's model by that."""

from dataclasses import replace

import numpy as np

from robostage.calibration import bundle
from robostage.calibration.model import FIXED, Model, Observations
from robostage.geometry.arrays import Floats
from robostage.geometry.lens import Lens, grid_px

_ONE_IN = 5
_FISHEYE_MUST_GAIN = 0.1  # more tools read a pinhole
_WORST_MEDIANS = 10.0


def split(model: Model) -> tuple[Model, Observations]:
    """One in five bodies is held out whole, unless some camera can't spare it."""
    seen = model.seen
    pairs = np.unique(seen.body * len(model.eyes) + seen.eye)
    bodies, eyes = np.divmod(pairs, len(model.eyes))
    present = np.unique(bodies[model.kinds[bodies] != FIXED])
    is_held = np.isin(np.arange(len(model.kinds)), present[_ONE_IN // 2 :: _ONE_IN])
    left = np.bincount(eyes[~is_held[bodies]], minlength=len(model.eyes))
    is_held[bodies[left[eyes] < 3]] = False
    return model.only(~is_held[seen.body]), seen[is_held[seen.body]]


def errors_px(fitted: Model, held: Observations) -> Floats:
    """Each camera's root mean square, or NaN. The held-out bodies are placed by the cameras as they are."""
    rms_px = np.full(len(fitted.eyes), np.nan)
    if len(held):
        model = bundle.adjust(replace(fitted, seen=held), 10, hold_eyes=True, enough=1e-3)
        # Placing a body uses up some of its residuals.
        rows = 2 * np.bincount(model.seen.body)[model.seen.body]
        errors = model.errors_px() * np.sqrt(rows / np.maximum(rows - model.kinds[model.seen.body], 1))
        for eye in np.unique(model.seen.eye):
            own = errors[model.seen.eye == eye]
            rms_px[eye] = np.sqrt(np.mean(np.minimum(own, _WORST_MEDIANS * np.median(own)) ** 2))
    return rms_px


def prefers_fisheye(pinhole: Lens, pinhole_px: float, fisheye_px: float) -> bool:
    """A tie goes to the pinhole, unless its distortion folds back well inside the image."""
    corners_px = 0.9 * grid_px(pinhole.size_px, 2) + 0.05 * np.array(pinhole.size_px)
    folds = not np.allclose(pinhole.project(pinhole.rays(corners_px)), corners_px, atol=1)
    return bool(fisheye_px < (1 + _FISHEYE_MUST_GAIN * (1 if folds else -1)) * pinhole_px)


def choose_lenses(fitted: Model, held: Observations) -> Model:
    """Try each camera with the other model of lens. The result is `fitted` itself if none is better."""
    others = list(fitted.eyes)
    for index, eye in enumerate(fitted.eyes):
        if not eye.knows_lens and len(pixels := fitted.seen.pixels[fitted.seen.eye == index]):
            pixels = pixels[:: len(pixels) // 500 + 1]
            others[index] = replace(eye, lens=eye.lens.bent_to(eye.lens.rays(pixels), pixels, not eye.lens.fisheye))
    other = bundle.adjust(replace(fitted, eyes=others), 6, hold_bodies=True, enough=1e-3)
    eyes = []
    for own, new, own_px, new_px in zip(
        fitted.eyes, other.eyes, errors_px(fitted, held), errors_px(other, held), strict=True
    ):
        wanted = prefers_fisheye(*((new.lens, new_px, own_px) if own.lens.fisheye else (own.lens, own_px, new_px)))
        eyes.append(own if wanted == own.lens.fisheye or np.isnan(own_px) or own.knows_lens else new)
    return fitted if eyes == fitted.eyes else replace(fitted, eyes=eyes)
