"""Crude meshes for layouts. A scene stretches each to the size that it is given, with z up."""

import functools
from typing import NamedTuple, Protocol

import numpy as np
import trimesh
from numpy.typing import ArrayLike

from robostage.geometry import poses
from robostage.geometry.arrays import Floats, Ints


class Mesh(Protocol):
    """As `trimesh.load_mesh` gives."""

    @property
    def vertices(self) -> ArrayLike: ...

    @property
    def faces(self) -> ArrayLike: ...


class Shape(NamedTuple):
    vertices: Floats
    faces: Ints


def turned(radii: ArrayLike, heights: ArrayLike, sides: int = 14, outline: ArrayLike = 1.0) -> Shape:
    """A profile from the bottom up, swept about z. `outline` scales the radius at each side."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    ring = np.exp(1j * angles) * outline * np.reshape(radii, (-1, 1))
    vertices = np.stack(np.broadcast_arrays(ring.real, ring.imag, np.reshape(heights, (-1, 1))), -1)
    here = np.arange(ring.size).reshape(ring.shape)
    on = np.roll(here, -1, axis=1)
    faces = np.concatenate([np.stack([here[:-1], on[:-1], on[1:]], -1), np.stack([here[:-1], on[1:], here[1:]], -1)])
    return Shape(vertices.reshape(-1, 3), faces.reshape(-1, 3))


@functools.cache
def box() -> Shape:
    made = trimesh.creation.box()
    return Shape(np.array(made.vertices), np.array(made.faces))


@functools.cache
def cylinder(sides: int = 14) -> Shape:
    return turned([0, 1, 1, 0], [-1, -1, 1, 1], sides)


@functools.cache
def ball() -> Shape:
    angles = np.linspace(0, np.pi, 9)
    return turned(np.sin(angles), -np.cos(angles))


def joined(*parts: tuple[Shape, ArrayLike, Floats]) -> Shape:
    """Each part has a size, and a pose of its middle."""
    starts = np.cumsum([0, *(len(shape.vertices) for shape, _, _ in parts)])
    return Shape(
        np.concatenate(
            [poses.apply(pose, np.multiply(in_unit_cube(shape.vertices), size)) for shape, size, pose in parts]
        ),
        np.concatenate([shape.faces + start for (shape, _, _), start in zip(parts, starts, strict=False)]),
    )


def in_unit_cube(vertices: Floats) -> Floats:
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    return np.asarray((vertices - (low + high) / 2) / np.maximum(high - low, 1e-12))


def vase(random: np.random.Generator) -> Shape:
    radii, heights = random.uniform(0.3, 1, 4), [0, *np.sort(random.uniform(0.1, 0.9, 2)), 1]
    if random.random() < 0.35:  # open at the top
        return turned([0, *radii, 0.9 * radii[-1], 0.8 * radii.min(), 0], [0, *heights, 1, 0.1, 0.1])
    return turned([0, *radii, 0], [0, *heights, 1])


def prism(random: np.random.Generator) -> Shape:
    sides, top = int(random.integers(3, 8)), random.choice([1, 1, random.random()])
    return turned([0, 1, float(top), 0], [0, 0, 1, 1], sides, random.uniform(0.5, 1, sides))


def lump(random: np.random.Generator) -> Shape:
    """Two or three solids that run into each other."""
    return joined(
        *(
            (
                (box, cylinder, ball)[random.integers(3)](),
                random.uniform(0.25, 1, 3),
                poses.pose(random.uniform(-0.3, 0.3, 3), poses.rotation_from_rpy(random.integers(2) * np.pi / 2, 0, 0)),
            )
            for _ in range(random.integers(2, 4))
        )
    )


def assembly(random: np.random.Generator) -> Shape:
    """Blocks, plates and bars, each set against an earlier one, which are one object however far they sprawl."""
    sizes, places = [random.uniform(0.2, 1, 3)], [np.zeros(3)]
    for _ in range(random.integers(1, 5)):
        parent, axis = random.integers(len(sizes) // 2, len(sizes)), random.choice(3, p=[0.5, 0.2, 0.3])
        size = random.uniform(0.5, 1, 3) * np.where(random.random(3) < 0.35, 0.3, 1)
        way = random.uniform(-0.5, 0.5, 3) * (sizes[parent] - size)
        way[axis] = random.choice([-0.45, 0.45, 0.45]) * (sizes[parent] + size)[axis]
        sizes, places = [*sizes, size], [*places, places[parent] + way]
    meshes = [(box, cylinder, ball)[kind]() for kind in random.choice(3, len(sizes), p=[0.5, 0.35, 0.15])]
    return joined(*zip(meshes, sizes, map(poses.pose, places), strict=True))


def anything(random: np.random.Generator) -> Shape:
    kind = random.integers(8)
    return (box, box, cylinder, ball)[kind]() if kind < 4 else (vase, prism, lump, lump)[kind - 4](random)


def lattice(random: np.random.Generator) -> Shape:
    """Thin bars, side by side or crossing, with the scene showing between them."""
    width, spread_rad = random.uniform(0.008, 0.07), random.choice([0, 0.3, 3])
    return joined(
        *(
            (
                box(),
                (1, width, width),
                poses.pose((0, y, 0), poses.rotation_from_rpy(0, 0, random.normal() * spread_rad)),
            )
            for y in random.uniform(-0.5, 0.5, random.integers(2, 8))
        )
    )


def car(random: np.random.Generator) -> Shape:
    """Along x."""
    axle, waist = poses.rotation_from_rpy(np.pi / 2, 0, 0), random.uniform(0.5, 0.7)
    taper = random.uniform(0.65, 0.9)
    return joined(
        (box(), (4, 1.7, waist), poses.pose((0, 0, 0.25 + waist / 2))),
        (
            turned([0, 1, taper, 0], [0, 0, 1, 1], 4),
            (random.uniform(2.2, 3.2), 1.65, 0.6),
            poses.pose((random.uniform(-0.4, 0), 0, 0.55 + waist)),
        ),
        *((cylinder(8), (0.65, 0.65, 1.75), poses.pose((x, 0, 0.32), axle)) for x in (-1.3, 1.3)),
    )
