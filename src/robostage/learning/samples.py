"""Random samples of many takes. Each batch follows from its seed alone, so a run can be resumed exactly."""

import functools
import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robostage.geometry.arrays import Ints
from robostage.learning.goals import MARKS
from robostage.learning.lessons import Lesson
from robostage.policy.optics import Optics, optics_of
from robostage.rig.calibration import Calibrated
from robostage.rig.cameras import MAX_CAMERAS

_PAUSE_ROWS, _PAUSE_RAD, _PAUSE_M = 5, 0.01, 0.002
_PAUSE_SHARE = 0.2  # of its usual pace, so that a slow, careful demonstration is no pause
_OPEN_FILES = 700  # under the usual limit of 1024


class Batch(NamedTuple):
    frames: Any
    """By sample, view, history, row, column and colour."""
    joints: Any
    """By sample, history and joint."""
    actions: Any
    """By sample, step and joint: commanded positions."""
    goals: Any
    marks: Any
    """By sample, view and mark: its place in the picture."""
    sources: Any
    """By sample and view: a number for that camera in that take."""
    optics: Optics | None


@functools.lru_cache(maxsize=_OPEN_FILES)
def _mapped(path: Path, size_px: int, _: str) -> Any:
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    return np.frombuffer(memory, np.uint8).reshape(-1, size_px, size_px, 3)


def usable_rows(lesson: Lesson, cameras: Sequence[str], least: int, history: int, chunk: int, is_success: bool) -> Ints:
    """Those with a sound history and chunk, in `least` of the cameras.

    Of a rollout, the policy's own rows count only if it succeeded unaided. The operator's always count.
    """
    is_good = lesson.is_sound & (~lesson.by_policy | is_success)
    rows = sliding_window_view(np.pad(is_good, (history - 1, chunk - 1), "edge"), history + chunk - 1).all(axis=1)
    # From inside a pause, a policy can't tell how long it has waited, and would learn to wait for ever.
    moved = np.abs(lesson.position.take(np.arange(len(is_good)) + _PAUSE_ROWS, 0, mode="clip") - lesson.position)
    arm_rad = moved[:, :-1].max(axis=1)
    is_paused = (arm_rad < min(_PAUSE_RAD, _PAUSE_SHARE * np.percentile(arm_rad, 75))) & (moved[:, -1] < _PAUSE_M)
    rows &= ~is_paused | np.logical_and.accumulate(is_paused[::-1])[::-1]
    pictures = [
        sliding_window_view(np.pad(lesson.has_picture[c], (history - 1, 0), "edge"), history).all(axis=1)
        for c in cameras
    ]
    return np.flatnonzero(rows & (np.sum(pictures, axis=0) >= least))


class Chapter(NamedTuple):
    """What is used of one take."""

    lesson: Lesson
    cameras: Sequence[str]
    rows: Ints


class Samples:
    def __init__(
        self,
        lessons: Sequence[Chapter],
        views: int,
        history: int,
        chunk: int,
        shuffled: bool,
        links: Sequence[str] = (),
    ) -> None:
        """If `shuffled`, a sample has any `views` of its take's cameras. With `links`, it has their optics."""
        self.lessons, self._views, self._shuffled = lessons, views, shuffled
        self._links, self._optics = links, dict[str, Optics]()
        self._own_optics = [[self._optics_of(each.lesson, name) for name in each.cameras if links] for each in lessons]
        self._back, self._ahead = np.arange(1 - history, 1), np.arange(chunk)
        self._ends = np.cumsum([len(rows) for _, _, rows in lessons])
        self._paths = [
            {camera: lesson.source.frames_path(camera) for camera in cameras} for lesson, cameras, _ in lessons
        ]

    def _optics_of(self, lesson: Lesson, camera: str) -> Optics:
        """Takes that share a calibration share these."""
        known = cast(Calibrated, lesson.views[camera].calibration)
        if (key := known.model_dump_json()) not in self._optics:
            self._optics[key] = optics_of([known], lesson.source.size_px, self._links)
        return self._optics[key]

    def __len__(self) -> int:
        return int(self._ends[-1])

    def batch(self, seed: Sequence[int], size: int, with_frames: bool = True) -> Batch:
        random, size_px = np.random.default_rng(seed), self.lessons[0][0].source.size_px
        frames = np.empty((size * with_frames, self._views, len(self._back), size_px, size_px, 3), np.uint8)
        seen, rest = np.empty((size, self._views, MARKS, 2), np.float32), []
        picks, sources, optics = random.integers(len(self), size=size), np.empty((size, self._views), int), []
        numbers = np.searchsorted(self._ends, picks, "right")
        for sample, (pick, number) in enumerate(zip(picks.tolist(), numbers.tolist(), strict=True)):
            lesson, cameras, rows = self.lessons[number]
            row = int(rows[pick - self._ends[number]])
            past, chosen = np.maximum(row + self._back, 0), list(range(len(cameras)))
            if self._shuffled:
                sound = [index for index in chosen if lesson.has_picture[cameras[index]][past].all()]
                chosen = [sound[index] for index in random.permutation(len(sound))[: self._views]]
            for view, index in enumerate(chosen):
                seen[sample, view], sources[sample, view] = (
                    lesson.marks[cameras[index]][row],
                    number * MAX_CAMERAS + index,
                )
                if with_frames:
                    optics += self._own_optics[number][index : index + 1]
                    mapped = _mapped(self._paths[number][cameras[index]], size_px, lesson.digest)
                    mapped.take(past, 0, frames[sample, view], "clip")
            rest.append(
                (lesson.position[past], lesson.action.take(row + self._ahead, 0, mode="clip"), lesson.goals[row])
            )
        joints, actions, goals = map(np.stack, zip(*rest, strict=True))
        parts = [np.reshape(part, (size, -1, *part[0].shape[1:])) for part in zip(*optics, strict=True)]
        return Batch(frames, joints, actions, goals, seen, sources, Optics(*parts) if parts else None)
