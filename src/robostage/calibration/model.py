"""What bundle adjustment works on: cameras, the bodies that they saw, and where in their images they saw them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robostage.calibration import bundle_kernels as kernels
from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints
from robostage.geometry.lens import Lens

POINT, BOARD, FIXED = 3, 6, 0
"""Kinds of body, by their number of unknowns."""
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Eye:
    """A camera, as far as it is known."""

    name: str
    lens: Lens
    link_from_camera: Floats = field(default_factory=lambda: np.eye(4))
    """For one that stands still, the link is the world."""
    delay_s: float = 0.0
    delay_deviation_s: float = 0.001
    """Of its frames' times, before the fit."""
    jitter_s_px: float = 0.0
    """How much its frames' times scatter, for each pixel of its noise."""
    knows_lens: bool = False
    knows_pose: bool = False
    least_noise_px: float = 0.02

    @property
    def inner(self) -> Floats:
        (fx, _, cx), (_, fy, cy), _ = self.lens.matrix
        return np.array([fx, fy / fx, cx, cy, *self.lens.distortion, *[0.0] * self.lens.fisheye, self.delay_s])

    def at(self, link_from_camera: Floats, inner: Floats) -> "Eye":
        focal, aspect, cx, cy = inner[:4]
        matrix = np.array([[focal, 0, cx], [0, focal * aspect, cy], [0, 0, 1]])
        bent = replace(self.lens, matrix=matrix, distortion=inner[kernels.DISTORTION][: len(self.lens.distortion)])
        lens = self.lens if self.knows_lens else bent
        return replace(self, lens=lens, link_from_camera=link_from_camera, delay_s=float(inner[kernels.DELAY]))


@dataclass(frozen=True, eq=False)
class Observations:
    indices: Ints = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    values: Floats = field(default_factory=lambda: np.zeros((0, 8)))

    @classmethod
    def of(
        cls,
        eye: ArrayLike,
        body: ArrayLike,
        pixels: Floats,
        points_m: ArrayLike = 0.0,
        link: ArrayLike = 0,
        velocity_px_s: ArrayLike = 0.0,
        doubt: ArrayLike = 1.0,
    ) -> "Observations":
        """`points_m` are in the body's frame. `doubt` is how much noisier each is than others of its kind."""
        indices, values = np.empty((len(pixels), 3), np.int64), np.empty((len(pixels), 8))
        indices[:, 0], indices[:, 1], indices[:, 2] = eye, link, body
        values[:, :3], values[:, 3:5], values[:, 5:7], values[:, 7] = points_m, pixels, velocity_px_s, doubt
        return cls(indices, values)

    @classmethod
    def join(cls, parts: Sequence["Observations"]) -> "Observations":
        parts = [cls(), *parts]
        return cls(np.concatenate([part.indices for part in parts]), np.concatenate([part.values for part in parts]))

    def __getitem__(self, which: Mask | Ints | slice) -> "Observations":
        return Observations(self.indices[which], self.values[which])

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def eye(self) -> Ints:
        return self.indices[:, 0]

    @property
    def link(self) -> Ints:
        return self.indices[:, 1]

    @property
    def body(self) -> Ints:
        return self.indices[:, 2]

    @property
    def points_m(self) -> Floats:
        return self.values[:, :3]

    @property
    def pixels(self) -> Floats:
        return self.values[:, 3:5]

    @property
    def velocity_px_s(self) -> Floats:
        return self.values[:, 5:7]

    @property
    def doubt(self) -> Floats:
        return self.values[:, 7]


@dataclass(frozen=True, eq=False)
class Model:
    eyes: list[Eye]
    world_from_body: Floats = field(default_factory=lambda: np.zeros((0, 4, 4)))
    kinds: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    seen: Observations = field(default_factory=Observations)
    link_from_world: Floats = field(default_factory=lambda: np.eye(4)[None])
    """The poses that the arm's links had. The first is the identity, for cameras that stand still."""

    def only(self, which: Mask | Ints) -> "Model":
        return replace(self, seen=self.seen[which])

    def with_eye(self, index: int, eye: Eye) -> "Model":
        return replace(self, eyes=[*self.eyes[:index], eye, *self.eyes[index + 1 :]])

    def plus(self, world_from_body: Floats, kind: int, seen: Observations) -> "Model":
        """`seen` counts the new bodies from 0."""
        shifted = Observations(seen.indices + np.array([0, 0, len(self.kinds)]), seen.values)
        return replace(
            self,
            world_from_body=np.concatenate([self.world_from_body, world_from_body]),
            kinds=np.append(self.kinds, np.full(len(world_from_body), kind)),
            seen=Observations.join([self.seen, shifted]),
        )

    def plus_points(self, points_m: Floats, seen: Observations) -> "Model":
        world_from_point = np.tile(np.eye(4), (len(points_m), 1, 1))
        world_from_point[:, :3, 3] = points_m
        return self.plus(world_from_point, POINT, seen)

    def in_frame(self, new_from_world: Floats, scale: float = 1.0) -> "Model":
        """Scaled first. It is for models whose cameras all stand still."""
        grow = np.ones((4, 4))
        grow[:3, 3] = scale
        eyes = [replace(eye, link_from_camera=new_from_world @ (eye.link_from_camera * grow)) for eye in self.eyes]
        return replace(self, eyes=eyes, world_from_body=new_from_world @ (self.world_from_body * grow))

    @property
    def of_points(self) -> Mask:
        """Which observations are of features, and not of a board."""
        return np.asarray(self.kinds[self.seen.body] == POINT)

    def in_world_m(self) -> Floats:
        """What each observation is of."""
        return poses.apply(self.world_from_body[self.seen.body], self.seen.points_m)

    def world_from_cameras(self) -> Floats:
        """For each observation."""
        mounts = np.array([eye.link_from_camera for eye in self.eyes])
        return np.asarray(poses.inverse(self.link_from_world)[self.seen.link] @ mounts[self.seen.eye])

    def moving_sightings(self) -> tuple[Ints, Ints]:
        """The observations that have a velocity, and for each, a number for its view of its board."""
        rows = np.flatnonzero(self.seen.velocity_px_s.any(axis=1))
        return rows, np.unique(self.seen.body[rows] * len(self.eyes) + self.seen.eye[rows], return_inverse=True)[1]

    def residuals_px(self, by_camera: Floats | None = None, by_body: Floats | None = None) -> Floats:
        """It fills in the slopes too, if given room for them. What a frame's jitter would explain is taken out."""
        residuals = self.plain_residuals_px(by_camera, by_body)
        if (jitters := np.array([eye.jitter_s_px for eye in self.eyes])).any():
            rows, views = self.moving_sightings()
            velocity = self.seen.velocity_px_s[rows]
            squares = np.bincount(views, (velocity**2).sum(axis=1))[views]
            share = 1 - 1 / np.sqrt(1 + squares * (jitters[self.seen.eye[rows]] / self.seen.doubt[rows]) ** 2)
            for each in (array for array in (residuals[..., None], by_camera, by_body) if array is not None):
                along = np.zeros((views.max(initial=0) + 1, each.shape[2]))
                np.add.at(along, views, np.einsum("ni,nij->nj", velocity, each[rows]))
                each[rows] -= (velocity * (share / squares)[:, None])[..., None] * along[views][:, None]
        return residuals

    def plain_residuals_px(self, by_camera: Floats | None = None, by_body: Floats | None = None) -> Floats:
        residuals, none = np.empty((len(self.seen), 2)), np.zeros((0, 2, 0))
        kernels.linearise(
            np.array([eye.inner for eye in self.eyes]),
            np.array([eye.lens.fisheye for eye in self.eyes], np.int64),
            poses.inverse(np.array([eye.link_from_camera for eye in self.eyes])),
            np.ascontiguousarray(self.link_from_world),
            np.ascontiguousarray(self.world_from_body),
            np.ascontiguousarray(self.seen.indices),
            np.ascontiguousarray(self.seen.values),
            residuals,
            none if by_camera is None else by_camera,
            none if by_body is None else by_body,
        )
        return residuals

    def errors_px(self) -> Floats:
        return np.asarray(np.hypot(*self.residuals_px().T))
