"""Measures how late a live camera's stamps are, from the arm's motion.

Corners in the picture move as the joints say that they should, only later: the arm's own corners for a fixed camera,
and the room's for one that rides on the arm. The delay is solved together with each corner's place and the camera's
pose, so it needs no calibration.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.takes.timed import Series

SEGMENT_S = 1.0
USUAL_S = 0.04
_MOST_SEGMENTS = 10
_LEAST_SEGMENTS, _LEAST_TRACKS = 3, 20
_LEAST_SPEED_CHANGE_RAD_S = 0.05
_NOISE_PX = 0.25
_DEPTHS_M = 1 / np.linspace(0.25, 6, 12) ** 1.3
_FLOOR_S = 0.0005
_LONGEST_S = 0.5


class Tracks(NamedTuple):
    rays: Floats
    """By corner and frame, where its ray meets the plane z = 1. NaN once it is lost."""
    stamps_s: Floats
    """The same way round, with the row's place in the readout added."""
    segments: Floats
    focal_px: float


class Latency(NamedTuple):
    seconds: float
    deviation_s: float


def lively_segments(joints: Series, avoided: Sequence[tuple[float, float]]) -> list[float]:
    """The starts of the seconds in which the arm's speed changes the most, since steady motion hides a delay."""
    if len(joints.times_s) < 2:
        return []
    starts_s = np.arange(joints.times_s[0] + _LONGEST_S, joints.times_s[-1] - SEGMENT_S - 0.1, SEGMENT_S / 4)
    speeds = np.diff(joints.at(starts_s[:, None] + np.linspace(0, SEGMENT_S, 9))[..., :-1], axis=1) * 8 / SEGMENT_S
    liveliness = np.linalg.norm(speeds.std(axis=1), axis=1)
    chosen: list[float] = []
    for index in np.argsort(-liveliness)[: np.sum(liveliness > _LEAST_SPEED_CHANGE_RAD_S)]:
        start_s = float(starts_s[index])
        taken = [*avoided, *((other_s + SEGMENT_S / 2 - 0.01, other_s + SEGMENT_S / 2 + 0.01) for other_s in chosen)]
        if len(chosen) < _MOST_SEGMENTS and all(start_s + SEGMENT_S < first or last < start_s for first, last in taken):
            chosen.append(start_s)
    return sorted(chosen)


class _Fit:
    """Corners are in their carriers' frames. `mounts` lead from each carrier to the camera's link, over time."""

    def __init__(self, tracks: Tracks, times_s: Floats, mounts: Floats, camera_from_link: Floats) -> None:
        self._tracks, self._times_s, self._mounts = tracks, times_s, mounts
        self.scatter = np.inf
        self._seen = np.isfinite(tracks.rays[..., :1])
        self._rays = np.nan_to_num(tracks.rays)
        self.camera_from_link, self.zoom, self.delay_s = camera_from_link, 1.0, USUAL_S
        self._moved = np.zeros(8)
        self.carriers, self.points = np.zeros(len(self._rays), int), np.zeros((len(self._rays), 4))

    def _motion(self, carriers: Ints) -> tuple[Floats, Floats]:
        """From carriers to the camera at each sighting, and how fast that changes."""
        at_s = np.clip(self._tracks.stamps_s - self.delay_s, self._times_s[0], self._times_s[-1])
        after = np.clip(np.searchsorted(self._times_s, at_s), 1, len(self._times_s) - 1)
        seen = self.camera_from_link[:3] @ self._mounts
        first, second = seen[carriers[:, None], after - 1], seen[carriers[:, None], after]
        rates = (second - first) / (self._times_s[after] - self._times_s[after - 1])[..., None, None]
        return first + rates * (at_s - self._times_s[after - 1])[..., None, None], rates

    def _project(self, motion: Floats, points: Floats) -> tuple[Floats, Floats]:
        """The points in the camera's frame, and their misses in units of the noise."""
        inside = (motion @ points[:, None, :, None])[..., 0]
        inside[..., 2] = np.maximum(inside[..., 2], 0.02)
        misses = self.zoom * inside[..., :2] / inside[..., 2:] - self._rays
        return inside, misses * self._seen * self._tracks.focal_px / _NOISE_PX

    def _costs(self, misses: Floats) -> Floats:
        return np.asarray((misses**2).sum(axis=(1, 2)) / self._seen.sum(axis=(1, 2)))

    def _lens(self, inside: Floats) -> Floats:
        """How the misses change with the points in the camera's frame."""
        x, y, z = np.moveaxis(inside, -1, 0)
        rows = np.stack([np.stack([1 / z, 0 * z, -x / z**2], -1), np.stack([0 * z, 1 / z, -y / z**2], -1)], -2)
        return np.asarray(rows * (self._seen * self.zoom * self._tracks.focal_px / _NOISE_PX)[..., None])

    def place_corners(self, polish: int = 2) -> float:
        """Each on the carrier, and at the depth, that explain it best. Returns how badly they do."""
        best = np.full(len(self._rays), np.inf)
        for carrier in range(len(self._mounts)):
            motion, _ = self._motion(np.full(len(best), carrier))
            first_rays = np.column_stack([self._rays[:, 0] / self.zoom, np.ones(len(best))])
            inside = _DEPTHS_M[:, None, None] * first_rays - motion[:, 0, :, 3]
            tried = np.concatenate(
                [np.einsum("nji,dnj->dni", motion[:, 0, :, :3], inside), np.ones((*inside.shape[:2], 1))], -1
            )
            costs = np.array([self._costs(self._project(motion, points)[1]) for points in tried])
            points = tried[costs.argmin(axis=0), np.arange(len(best))]
            for _ in range(polish):
                inside, misses = self._project(motion, points)
                jacobian = (self._lens(inside) @ motion[..., :3]).reshape(len(best), -1, 3)
                normal = jacobian.swapaxes(1, 2) @ jacobian + np.eye(3) / 0.05**2
                points[:, :3] -= np.linalg.solve(normal, jacobian.swapaxes(1, 2) @ misses.reshape(len(best), -1, 1))[
                    ..., 0
                ]
            better = (cost := self._costs(self._project(motion, points)[1])) < best
            best[better], self.points[better], self.carriers[better] = cost[better], points[better], carrier
        return float(np.log1p(best).mean())

    def step(self, leeway: Floats) -> Floats:
        """One Gauss-Newton step of the pose, the focal length, the delay and the corners.

        Returns how far each corner alone would move the delay.
        """
        motion, rates = self._motion(self.carriers)
        (inside, misses), count = self._project(motion, self.points), len(self.points)
        lens, costs = self._lens(inside), self._costs(misses)
        self.scatter = float(np.quantile(costs, 0.3))
        weights = 1 / (1 + costs / max(self.scatter, 0.05)) ** 2
        speed = rates @ self.points[:, None, :, None]
        scale = self._seen * self._tracks.focal_px / _NOISE_PX
        columns = [
            np.cross(inside[..., None, :], lens),
            lens,
            (inside[..., :2] / inside[..., 2:] * scale)[..., None],
            -lens @ speed,
        ]
        shared, own = np.concatenate(columns, -1).reshape(count, -1, 8), (lens @ motion[..., :3]).reshape(count, -1, 3)
        misses = misses.reshape(count, -1, 1)
        solver = np.linalg.solve(own.swapaxes(1, 2) @ own + np.eye(3) / 0.2**2, own.swapaxes(1, 2))
        reduced = shared - own @ (solver @ shared)
        normal = np.einsum("n,nij->ij", weights, reduced.swapaxes(1, 2) @ shared) + np.diag(leeway**-2)
        pulls = weights[:, None] * (reduced.swapaxes(1, 2) @ misses)[..., 0]
        change = -np.linalg.solve(normal, pulls.sum(axis=0) + self._moved / leeway**2)
        change /= max(1, np.abs(change[:6]).max() / 0.2)
        self.points[:, :3] -= (solver @ (misses + shared @ change[:, None]))[..., 0]
        self.camera_from_link = poses.pose(change[3:6], cv2.Rodrigues(change[:3])[0]) @ self.camera_from_link
        self.zoom, self.delay_s, self._moved = self.zoom + change[6], self.delay_s + change[7], self._moved + change
        return np.asarray(pulls @ np.linalg.inv(normal)[7])


def measure_latency(
    tracks: Tracks,
    times_s: Floats,
    link_from_carriers: Sequence[Floats],
    link_from_camera: Floats | None,
    centre_m: Floats,
) -> Latency | None:
    """`link_from_carriers` are sampled at `times_s`. Without a pose, the camera is looked for all round `centre_m`."""
    if len(tracks.rays) < _LEAST_TRACKS or len(segments := np.unique(tracks.segments)) < _LEAST_SEGMENTS:
        return None
    mounts, leeway = np.array(link_from_carriers), np.array([0.05] * 6 + [0.05, 0.2])
    if link_from_camera is None:
        leeway[:6] = 1.0
        some = slice(None, None, 1 + len(tracks.rays) // 60)
        sample = Tracks(tracks.rays[some], tracks.stamps_s[some], tracks.segments[some], tracks.focal_px)
        fits = [_Fit(sample, times_s, mounts[-1:], poses.inverse(pose)) for pose in _all_round(centre_m)]
        camera_from_link = min(fits, key=lambda fit: fit.place_corners()).camera_from_link
    else:
        camera_from_link = poses.inverse(link_from_camera)
    fit = _Fit(tracks, times_s, mounts, camera_from_link)
    for _ in range(2 if link_from_camera is not None else 3):
        fit.place_corners()
        for _ in range(6):
            pulls_s = fit.step(leeway)
    if not (-0.1 < fit.delay_s < _LONGEST_S and fit.scatter < 16):
        return None
    # The corners of one second share their errors, so it is the seconds that count as measurements.
    by_segment_s = np.array([pulls_s[tracks.segments == segment].sum() for segment in segments])
    spread_s = max(np.linalg.norm(by_segment_s) * len(segments) / (len(segments) - 2), np.linalg.norm(pulls_s))
    return Latency(float(fit.delay_s), float(np.hypot(1.5 * spread_s, _FLOOR_S)))


def _all_round(centre_m: Floats) -> list[Floats]:
    angles = itertools.product(np.radians(np.arange(0, 360, 30)), np.radians([10, 40, 70]))
    directions = ([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)] for around, up in angles)
    return [poses.look_at(centre_m + direction, centre_m, (0, 0, 1)) for direction in directions]
