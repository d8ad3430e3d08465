"""Robust bundle adjustment, by Levenberg-Marquardt on the cameras' Schur complement."""

from dataclasses import replace

import numpy as np
import scipy.linalg
from scipy.spatial.transform import Rotation

from robostage.calibration import bundle_kernels as kernels
from robostage.calibration import noise
from robostage.calibration.bundle_kernels import WIDTH
from robostage.calibration.model import FIXED, Eye, Model
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.jobs import threads

_CAUCHY_DEVIATIONS = 3.5
_PRIOR_TAIL = 1.5
_THREADED_FROM = 20_000
_MAX_THREADS = 8


def _prior(eye: Eye) -> tuple[Floats, Floats]:
    """The mean of its inner values among real lenses, and each unknown's deviation. Zero holds one still."""
    (width, height), side = eye.lens.size_px, max(eye.lens.size_px)
    mean = np.array([eye.lens.focal_px, 1, (width - 1) / 2, (height - 1) / 2, 0, 0, 0, 0, 0, 0])
    # A long lens's coefficients are larger, for the same bend at the edge of its image.
    edge = min(0.5 * side / eye.lens.focal_px / 0.64, 1.0)
    bends = [0.1, 0.05, 0.01, 0.003, 0] if eye.lens.fisheye else [0.3, 0.2, 0.0007, 0.0007, 0.05]
    lens = np.array([10 * side, 0.0005, 0.02 * side, 0.02 * side, *(bends / edge ** np.array([2, 4, 0, 0, 6]))])
    pose = np.full(6, 0.0 if eye.knows_pose else 1e3)
    return mean, np.array([*pose, *lens * (not eye.knows_lens), eye.delay_deviation_s])


class _System:
    """The normal equations at one estimate."""

    def __init__(self, model: Model, hold_eyes: bool, hold_bodies: bool) -> None:
        self.model, count = model, len(model.seen)
        self._by_camera, self._by_body = np.zeros((count, 2, WIDTH)), np.zeros((count, 2, 6))
        self._residuals = model.residuals_px(self._by_camera, self._by_body)
        errors_px = np.hypot(*self._residuals.T)
        self._noise_px = noise.deviations_px(model, errors_px) * noise.overcounting(model)
        self._weights = 1 / (self._noise_px**2 + (errors_px / _CAUCHY_DEVIATIONS) ** 2)
        self._freedoms = model.kinds * (not hold_bodies)
        self._starts = np.searchsorted(model.seen.body, np.arange(len(model.kinds) + 1))
        self._means, deviations = map(np.array, zip(*map(_prior, model.eyes), strict=True))
        # The odd lens is far from the usual, as with a scaler's oblong pixels, so the priors give way to strong data.
        deviations = np.hypot(deviations, (deviations > 0) * self._offsets(model) / _PRIOR_TAIL)
        is_seen = np.bincount(model.seen.eye, minlength=len(model.eyes)) > 0
        self.free = (deviations > 0) & is_seen[:, None] & (not hold_eyes)
        self._stiffness = self.free / np.where(self.free, deviations, 1) ** 2
        self.cost = self._cost(model, errors_px)

    def _offsets(self, model: Model) -> Floats:
        return np.pad(np.array([eye.inner for eye in model.eyes]) - self._means, [(0, 0), (6, 0)])

    def _cost(self, model: Model, errors_px: Floats) -> float:
        seen = _CAUCHY_DEVIATIONS**2 * np.log1p((errors_px / self._noise_px / _CAUCHY_DEVIATIONS) ** 2).sum()
        return float(seen + (self._stiffness * self._offsets(model) ** 2).sum())

    def cost_of(self, model: Model) -> float:
        return self._cost(model, model.errors_px())

    def reduced(self, damping: float) -> tuple[Floats, Floats]:
        """The lower triangle of the free unknowns' matrix, and their gradient."""
        eyes, bodies = len(self.model.eyes), len(self._freedoms)
        self._inverses, self._pulls = np.zeros((bodies, 6, 6)), np.zeros((bodies, 6))
        cameras = np.ascontiguousarray(self.model.seen.eye)

        def part(span: Floats) -> tuple[Floats, Floats]:
            own = slice(int(span[0]), int(span[1]))
            blocks, gradient = np.zeros((eyes * bool(self.free.any()), eyes, WIDTH, WIDTH)), np.zeros((eyes, WIDTH))
            terms = self._weights, self._residuals, self._by_camera, self._by_body
            starts, outputs = self._starts[own.start : own.stop + 1], (self._inverses[own], self._pulls[own])
            kernels.eliminate(cameras, starts, self._freedoms[own], *terms, damping, blocks, gradient, *outputs)
            return blocks, gradient

        shares = min(threads.cores(), _MAX_THREADS) if len(cameras) > _THREADED_FROM else 1
        work = np.append(0, np.cumsum(np.minimum(np.diff(self._starts), eyes) ** 2 + 10 * np.diff(self._starts)))
        cuts = [*np.searchsorted(work, np.arange(shares) * work[-1] / shares), bodies]
        spans = list(np.column_stack([cuts[:-1], cuts[1:]]))
        blocks, gradient = map(sum, zip(*(threads.each(part, spans) if shares > 1 else map(part, spans)), strict=True))
        if not self.free.any():
            return np.zeros((0, 0)), np.zeros(0)
        free = self.free.ravel()
        matrix = np.transpose(blocks, (0, 2, 1, 3)).reshape(eyes * WIDTH, -1)[free][:, free]
        matrix[np.diag_indices_from(matrix)] = matrix.diagonal() * (1 + damping) + self._stiffness[self.free]
        return matrix, (gradient + self._stiffness * self._offsets(self.model))[self.free]

    def stepped(self, damping: float) -> Model | None:
        model, steps = self.model, np.zeros(self.free.shape)
        matrix, gradient = self.reduced(damping)
        try:
            if len(gradient):
                steps[self.free] = -scipy.linalg.cho_solve(scipy.linalg.cho_factor(matrix, lower=True), gradient)
        except (np.linalg.LinAlgError, ValueError):
            return None
        shifted = np.einsum("nij,nj->ni", self._by_camera, steps[model.seen.eye]) * self._weights[:, None]
        moved = np.einsum("nij,ni->jn", self._by_body, shifted)
        pulls = self._pulls + np.transpose([np.bincount(model.seen.body, each, len(model.kinds)) for each in moved])
        body_steps = -np.einsum("bij,bj->bi", self._inverses, pulls)
        if not (np.isfinite(body_steps).all() and np.isfinite(steps).all()):
            return None
        bodies = model.world_from_body.copy()
        bodies[:, :3, 3] += body_steps[:, :3]
        if (turning := body_steps[:, 3:].any(axis=1)).any():
            bodies[turning, :3, :3] = (
                Rotation.from_rotvec(body_steps[turning, 3:]).as_matrix() @ bodies[turning, :3, :3]
            )
        new_from_old = np.tile(np.eye(4), (len(steps), 1, 1))
        new_from_old[:, :3, :3], new_from_old[:, :3, 3] = Rotation.from_rotvec(steps[:, 3:6]).as_matrix(), steps[:, :3]
        eyes = [
            eye.at(eye.link_from_camera @ old_from_new, eye.inner + step[6:]) if step.any() else eye
            for eye, old_from_new, step in zip(model.eyes, poses.inverse(new_from_old), steps, strict=True)
        ]
        return replace(model, eyes=eyes, world_from_body=bodies) if all(e.lens.focal_px > 0 for e in eyes) else None


def _sorted(model: Model) -> Model:
    return model.only(np.lexsort((model.seen.eye, model.seen.body)))


def adjust(
    model: Model, iterations: int = 40, hold_eyes: bool = False, hold_bodies: bool = False, enough: float = 1e-4
) -> Model:
    """It stops once a step gains less than the share `enough`. The observations come back in another order."""
    model, damping = _sorted(model), 1e-6
    for _ in range(iterations if len(model.seen) else 0):
        system = _System(model, hold_eyes, hold_bodies)
        while (tried := system.stepped(damping)) is None or not (cost := system.cost_of(tried)) <= system.cost:
            if (damping := max(damping * 30, 1e-6)) > 10:
                return model
        model, damping = tried, damping / 30
        if system.cost - cost < enough * system.cost:
            break
    return model


def deviations(model: Model) -> Floats:
    """Of each camera's unknowns, in the frame that the fixed bodies and cameras set. Infinite if they set none."""
    system = _System(_sorted(model), hold_eyes=False, hold_bodies=False)
    matrix, result = system.reduced(0.0)[0], np.zeros(system.free.shape)
    try:
        factor = scipy.linalg.cholesky(matrix, lower=True)
        result[system.free] = np.linalg.norm(scipy.linalg.lapack.dtrtri(factor, lower=True)[0], axis=0)
    except np.linalg.LinAlgError:
        result[system.free] = np.inf
    return result


def pinned(model: Model, body: int) -> Model:
    """With this body held still, which sets the frame."""
    return replace(model, kinds=np.where(np.arange(len(model.kinds)) == body, FIXED, model.kinds))
