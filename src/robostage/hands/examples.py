"""Takes as examples for a voxel agent: the scene at each key pose, and the key pose after it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robostage.control.reach import ABOVE_TABLE_M, Reach
from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.hands import voxels
from robostage.hands.key_poses import keys_of
from robostage.hands.take_recording import TakeRecording
from robostage.hands.voxels import CHOICES, SIDE, Cloud, Grid, Mark
from robostage.rig.loader import Lab
from robostage.rig.schema import Rig

MOST_KEYS = 100
_LEAST_CELL_M, _AROUND_M, _RIM = 0.01, 0.1, 3
_JITTER_M, _JITTER_RAD, _CLEAR_M = 0.008, 0.08, 0.1


class Example(NamedTuple):
    cloud: Cloud
    marks: list[Mark]
    """Now, before, at the start, and next."""
    is_last: bool
    text: str
    visited_m: Floats
    """Where all its take's key poses are."""


class Demonstration:
    """One take."""

    def __init__(self, path: Path) -> None:
        self._recording = TakeRecording(path, with_riders=True)
        episode = self._recording.episode
        if not self._recording.is_anchored or episode.robot is None or not any(map(episode.has_depth, episode.cameras)):
            raise RefusedError("it has no depth camera whose pose is known in the arm's frame")
        if episode.idle.all():
            raise RefusedError("no arm moves in it. For a bare hand, run `robostage hands convert` first")
        self._reach = Reach(Lab(path, Rig.model_validate(episode.take.record().rig), episode.robot))
        tools, self.text = np.array([self._reach.tool_at(each) for each in episode.action]), episode.summary["task"]
        self.keys = keys_of(episode.times_s, tools, episode.action[:, -1])
        if not 2 <= len(self.keys) <= MOST_KEYS + 1:
            raise RefusedError(f"it has {len(self.keys) - 1} key poses, and not 1 to {MOST_KEYS}")
        self.visited_m = np.array([key.world_from_tool[:3, 3] for key in self.keys])

    def examples(self, grid: Grid) -> list[Example]:
        reach, recording = self._reach, self._recording
        marks, examples = [Mark(key.world_from_tool, key.opening_m / reach.home[-1]) for key in self.keys], []
        with recording.episode as episode:
            for number, key in enumerate(self.keys[:-1]):
                row = key.leaves if number == 0 else (key.arrives + 3 * key.leaves) // 4
                cloud = voxels.cloud_of(recording.shots_at(row), reach, episode.position[row], grid)
                own = [marks[each] for each in (number, max(number - 1, 0), 0, number + 1)]
                examples.append(Example(cloud, own, number == len(marks) - 2, self.text, self.visited_m))
        return examples


def grid_around(demonstrations: Sequence[Demonstration]) -> Grid:
    visited_m = np.concatenate([each.visited_m for each in demonstrations])
    low_m, high_m = visited_m.min(axis=0), visited_m.max(axis=0)
    cell_m = max(
        _LEAST_CELL_M, ((high_m - low_m)[:2].max() + 2 * _AROUND_M) / SIDE, high_m[2] / (CHOICES[0].steps - _RIM)
    )
    x_m, y_m, _ = ((low_m + high_m) / 2).round(3).tolist()
    return Grid((x_m, y_m), round(float(cell_m), 4))


def _clutter(example: Example, grid: Grid, random: np.random.Generator) -> Cloud:
    """A box of any size, away from the key poses, and of a tint that nothing near them has."""
    size_m, middle_m = (
        random.uniform(0.015, 0.07, 3),
        np.array(grid.centre_m) + random.uniform(-0.5, 0.5, 2) * SIDE * grid.cell_m,
    )
    points_m = random.uniform(-0.5, 0.5, (200, 3))
    points_m[np.arange(200), np.arange(200) % 3] = np.where(np.arange(200) % 3 == 2, 0.5, np.sign(points_m[:, 2]) / 2)
    turn = poses.rotation_from_rpy(0, 0, random.uniform(0, np.pi))
    points_m, rgb = (
        poses.apply(poses.pose((*middle_m, size_m[2] / 2), turn), points_m * size_m),
        random.uniform(0.03, 1, 3) ** 1.5,
    )
    cloud, lowest_m = example.cloud, example.visited_m[example.visited_m[:, 2].argmin()]
    own = (
        cloud.rgb[(cloud.points_m[:, 2] > ABOVE_TABLE_M) & (abs(cloud.points_m - lowest_m).max(axis=1) < _CLEAR_M / 2)]
        + 0.02
    )
    is_alike = len(own) and abs(np.median(own / own.sum(axis=1)[:, None], axis=0) - rgb / rgb.sum()).max() < 0.12
    is_in_the_way = np.linalg.norm(example.visited_m[:, :2] - middle_m, axis=1).min() < _CLEAR_M
    return (
        Cloud(points_m, np.tile(rgb, (200, 1)))
        if not (is_alike or is_in_the_way)
        else Cloud(points_m[:0], points_m[:0])
    )


def sample(
    example: Example, grid: Grid, turn_rad: float, random: np.random.Generator | None
) -> list[NDArray[np.float32]]:
    """The network's inputs, and the answer. With `random` the scene is moved, relit and cluttered."""
    cloud, marks = example.cloud, example.marks
    if random:
        parts = [cloud, *(_clutter(example, grid, random) for _ in range(random.integers(5)))]
        centre = poses.pose((*grid.centre_m, 0))
        moved = (
            centre
            @ poses.pose(rotation=poses.rotation_from_rpy(0, 0, random.uniform(-turn_rad, turn_rad)))
            @ poses.inverse(centre)
        )
        cells = grid.cells(poses.apply(moved, [mark.world_from_tool[:3, 3] for mark in marks]))[:, :2]
        low, high = (
            np.maximum(_RIM - cells.min(axis=0), -SIDE / 5),
            np.minimum(SIDE - 1 - _RIM - cells.max(axis=0), SIDE / 5),
        )
        moved[:3, 3] += np.append(low + random.random(2) * (high - low), random.normal(0, 0.15)) * grid.cell_m
        rgb = np.concatenate([each.rgb for each in parts]) * random.uniform(0.7, 1.3) * random.uniform(0.88, 1.12, 3)
        cloud = Cloud(poses.apply(moved, np.concatenate([each.points_m for each in parts])), rgb.clip(0, 1))
        marks = [mark._replace(world_from_tool=moved @ mark.world_from_tool) for mark in marks]
        # An agent never stops quite where the demonstration did. Marks that are one and the same stay so.
        shaken = {id(own): _shaken(mark, random) for own, mark in zip(example.marks[:3], marks, strict=False)}
        marks = [*(shaken[id(own)] for own in example.marks[:3]), marks[3]]
    inputs = voxels.voxels_of(cloud, grid), voxels.state_of(marks[:3], grid), voxels.text_of(example.text)
    return [*inputs, voxels.answer_of(marks[3], example.is_last, grid)]


def _shaken(mark: Mark, random: np.random.Generator) -> Mark:
    shake = poses.pose(random.normal(0, _JITTER_M, 3), poses.rotation_from_rpy(*random.normal(0, _JITTER_RAD, 3)))
    return Mark(mark.world_from_tool @ shake, mark.openness + random.normal(0, 0.06))
