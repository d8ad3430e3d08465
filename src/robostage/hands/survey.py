"""A first pass over a recording: the hand in each frame, some frames to look things up in, and the arm's place."""

import bisect
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robostage.errors import RefusedError
from robostage.geometry import poses
from robostage.geometry.arrays import Floats
from robostage.hands import placement
from robostage.hands.landmarks import Landmarker
from robostage.hands.lifting import NO_HAND
from robostage.hands.masks import Mask, Masker, in_hand, scan_of
from robostage.hands.recording import Recording, Shot
from robostage.hands.skeleton import INDEX_TIP, WRIST, Seen
from robostage.hands.tracking import BRIDGED_S, HandPath, Tracker, is_at_edge, path_of
from robostage.jobs import threads
from robostage.rig.board import Board
from robostage.rig.volumes import Box

_KEPT_EVERY_S, _MOST_KEPT_SHOTS, _SPARE_FRAMES, _PAST_FENCE_M = 0.25, 160, 12, 0.3


class ModelFinder:
    """The real model, with a memory for each camera."""

    def __init__(self, task_file: Path | None = None) -> None:
        self._task_file, self._landmarkers = task_file, dict[str, Landmarker]()

    def __call__(self, shot: Shot, hint_px: Floats | None) -> list[Seen]:
        if shot.camera not in self._landmarkers:
            self._landmarkers[shot.camera] = Landmarker(self._task_file, min(threads.cores(), 4))
        return self._landmarkers[shot.camera](shot.rgb, hint_px)


class Survey:
    def __init__(
        self, recording: Recording, tracker: Tracker, masker: Masker, frames: tuple[int, int] | None = None
    ) -> None:
        """The hand is looked for from the first of `frames` to the last."""
        self.recording, self._masker, self.world_from_room = recording, masker, np.eye(4)
        self.times_s = recording.times_s - recording.times_s[0]
        every_s = max(_KEPT_EVERY_S, self.times_s[-1] * len(recording.cameras) / _MOST_KEPT_SHOTS)
        kept = set(np.unique(self.times_s // every_s, return_index=True)[1].tolist())
        self.found, self._kept = list[Floats | str](), dict[int, list[Shot]]()
        self._may_vanish, (first, last) = set(frames or ()), frames or (0, len(self.times_s))
        for frame, shots in enumerate(recording.shots()):
            self.found.append(hand := tracker(float(self.times_s[frame]), shots) if first <= frame <= last else NO_HAND)
            if not isinstance(hand, str) and (
                is_at_edge(shots, hand) or (frames and min(frame - first, last - frame) < _SPARE_FRAMES)
            ):
                self._may_vanish.add(frame)
            if frame in kept:
                self._kept[frame] = shots
        self._known = [frame for frame, each in enumerate(self.found) if not isinstance(each, str)]
        self._masks = functools.cache(self._masks_at)
        self.scan = functools.lru_cache(maxsize=2)(self._scan)

    @property
    def first_shots(self) -> list[Shot]:
        return self._kept[0]

    def path(self) -> HandPath:
        return path_of(self.times_s, self.found, self._may_vanish)

    def place(self, board: Board | None, base_px: tuple[float, ...] | None) -> None:
        """Make the arm's base the world. `base_px` is in shares of the first camera's first frame."""
        if board:
            found = (placement.base_from_room(shots, board) for shots in self._kept.values())
            if (world_from_room := next((each for each in found if each is not None), None)) is None:
                raise RefusedError("the board was not found in any frame")
        elif self.recording.is_anchored and not base_px:
            return
        else:
            is_level = self.recording.is_anchored
            table_from_room = np.eye(4) if is_level else placement.table_from_room(self.first_shots, self.recording.up)
            world_from_room = self._base_from_table(table_from_room, base_px) @ table_from_room
        self.world_from_room = world_from_room
        self.found = [each if isinstance(each, str) else poses.apply(world_from_room, each) for each in self.found]
        self._kept = {frame: [shot.placed(world_from_room) for shot in shots] for frame, shots in self._kept.items()}

    def _base_from_table(self, table_from_room: Floats, base_px: tuple[float, ...] | None) -> Floats:
        """Unless told, the arm comes from where the person's did, since a wrist then bends as theirs did."""
        hands_m = poses.apply(table_from_room, np.array([self.found[frame] for frame in self._known]))
        tips_m, shot = hands_m[:, INDEX_TIP], self.first_shots[0].placed(table_from_room)
        work_m = np.median(tips_m[tips_m[:, 2] <= np.median(tips_m[:, 2])], axis=0)
        if base_px:
            base_m = placement.clicked_m(shot, np.multiply(base_px, shot.lens.size_px) - 0.5)
            return placement.base_from_table(base_m, work_m - base_m)
        return placement.beside(work_m, (tips_m - hands_m[:, WRIST]).mean(axis=0))

    def _hand_near(self, frame: int) -> Floats | None:
        """A frame in which the hand was lost goes by the nearest in which it was not."""
        after = bisect.bisect(self._known, frame)
        nearest = min(self._known[max(after - 1, 0) : after + 1], key=lambda known: abs(known - frame), default=None)
        is_near = nearest is not None and abs(self.times_s[nearest] - self.times_s[frame]) <= BRIDGED_S
        return np.asarray(self.found[nearest or 0]) if is_near else None

    def mask(self, frame: int, shot: Shot, landmarks_m: Floats | None = None) -> Mask:
        landmarks_m = self._hand_near(frame) if landmarks_m is None else landmarks_m
        return np.zeros(shot.rgb.shape[:2], bool) if landmarks_m is None else self._masker(shot, landmarks_m)

    def _masks_at(self, frame: int) -> list[Mask]:
        """With what the hand may hold, which is elsewhere in other frames."""
        hand_m = self._hand_near(frame)
        return [self.mask(frame, shot) | (hand_m is not None and in_hand(shot, hand_m)) for shot in self._kept[frame]]

    def _by_nearness(self, frame: int) -> list[int]:
        """Those in which the hand was lost come last: it may be there, and not masked."""
        return sorted(self._kept, key=lambda kept: (isinstance(self.found[kept], str), abs(kept - frame)))

    def others(self, frame: int, view: int) -> Iterator[tuple[Shot, Mask]]:
        return ((self._kept[kept][view], self._masks(kept)[view]) for kept in self._by_nearness(frame))

    def scan_near(self, fence: Box, frame: int) -> Floats:
        return self.scan(fence, self._by_nearness(frame)[0])

    def _scan(self, fence: Box, kept: int) -> Floats:
        pairs = zip(self._kept[kept], self._masks(kept), strict=True)
        return np.concatenate(
            [
                scan_of(shot, mask, np.subtract(fence.min, _PAST_FENCE_M), np.add(fence.max, _PAST_FENCE_M))
                for shot, mask in pairs
            ]
        )
