"""What training does to a batch so that a policy copes with cameras that are elsewhere, miscalibrated or lost."""

import math

import numpy as np

from robostage.learning.samples import Batch
from robostage.learning.settings import Settings
from robostage.policy.card import LEAST_VIEWS
from robostage.policy.optics import Optics, misplaced
from robostage.policy.warping import random_warp, warped, warped_places

_CLEAN_FROM = 0.7


def warp_chance(settings: Settings, progress: float) -> float:
    """`progress` runs from 0 to 1."""
    shares = {"steady": 1.0, "curriculum": progress < _CLEAN_FROM, "annealed": (1 + math.cos(math.pi * progress)) / 2}
    return settings.augment_chance * shares[settings.augment_schedule]


def disturbed(batch: Batch, settings: Settings, progress: float, random: np.random.Generator) -> Batch:
    """It writes into the batch."""
    if batch.optics:
        views = batch.frames.shape[1]
        kept = views - random.binomial(max(views - LEAST_VIEWS, 0), settings.lose_chance)  # they are in a random order
        rays, mounts, links = (part[:, :kept] for part in batch.optics)
        size = np.abs(random.normal(size=(2, *links.shape)))
        error_m, error_rad = settings.noise_mm / 1000 * size[0], math.radians(settings.noise_deg) * size[1]
        batch = batch._replace(
            optics=Optics(rays, misplaced(mounts, error_m, error_rad, random), links),
            **{name: getattr(batch, name)[:, :kept] for name in ("frames", "marks", "sources")},
        )
    # One warp for each camera of each take, so that all of its frames move as one.
    for source in np.unique(batch.sources) if settings.warps else ():
        if random.random() < warp_chance(settings, progress):
            warp = random_warp(settings.warps, random)
            for own in map(tuple, np.argwhere(batch.sources == source)):
                for frame in batch.frames[own]:
                    frame[:] = warped(frame, warp)
                batch.marks[own] = warped_places(batch.marks[own], warp)
                if batch.optics:
                    batch.optics.rays[own] = warped(batch.optics.rays[own], warp)
    return batch
