"""Goes through one camera's footage for the board, and for a clean view of the scene."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from robostage.calibration import shifts
from robostage.calibration.finder import Finder, Sighting
from robostage.calibration.footage import Frame, Source
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats, Ints, Pixels
from robostage.rig.board import Board

_GLANCES = 0.1, 0.3, 0.5, 0.7, 0.9
_OFTEN = 40
_WOBBLE_PX = 0.5
_AS_NOISY_PX_S = 300.0  # a corner this fast is off by as much for its blur as for noise


class Spotted(NamedTuple):
    """The board's corners at one instant."""

    ids: Ints
    pixels: Floats
    velocity_px_s: Floats
    doubt: float = 1.0


def moved_px(a: Sighting | Spotted, b: Sighting | Spotted) -> float:
    _, in_a, in_b = np.intersect1d(a.ids, b.ids, return_indices=True)
    return float(np.median(np.hypot(*(a.pixels[in_a] - b.pixels[in_b]).T))) if len(in_a) else np.inf


@dataclass
class Watch:
    name: str
    source: Source
    finder: Finder
    view: Pixels
    """The median of some frames, which leaves out what passed by."""
    glimpses: list[Sighting | None]
    """Of the board, in those frames."""
    sample: Pixels
    """One of them, which shows the board if any does."""
    was_seen_steady: bool
    """Whether it has a background that could show otherwise."""
    spotted: dict[int, Spotted] = field(default_factory=dict)
    """By instant."""

    @property
    def saw_it_move(self) -> bool:
        seen = [each for each in self.glimpses if each]
        return any(moved_px(seen[0], each) > 0.004 * max(self.source.size_px) for each in seen[1:])

    def glance_often(self) -> None:
        """Five frames can miss a board that lies still for most of the time."""
        self.glimpses += [
            self.finder.find(frame.grey) for frame in self.source.glances(np.linspace(0, 1, _OFTEN).tolist())
        ]

    def spot_in_view(self) -> None:
        """For a board that lies still."""
        if found := self.finder.find(self.view) or next(filter(None, self.glimpses), None):
            self.spotted = {0: Spotted(*found, np.zeros_like(found.pixels))}

    def follow(self, times_s: Sequence[float], is_posed: bool) -> None:
        """`is_posed` says that the board stands still at these times."""
        moving, found = self.source.is_filmed and not is_posed, dict[float, Sighting | None]()
        self.spotted = {}
        for instant, (time_s, frames) in enumerate(zip(times_s, self.source.around(times_s, moving), strict=True)):
            seen: list[tuple[float, Sighting]] = []
            for frame in frames:
                if frame.time_s not in found:
                    found[frame.time_s] = self.finder.find(frame.grey, near=seen[0][1] if seen else None)
                if sighting := found[frame.time_s]:
                    seen.append((frame.time_s, sighting))
                elif not seen:
                    break
            if seen and not self.spotted:
                self.sample = frames[0].grey
            if seen and not moving:
                self.spotted[instant] = Spotted(*seen[0][1], np.zeros_like(seen[0][1].pixels))
            elif seen and (spotted := self._at(time_s, seen)):
                self.spotted[instant] = spotted

    def _at(self, time_s: float, seen: list[tuple[float, Sighting]]) -> Spotted | None:
        """Each corner is carried along its path, from when its row was exposed to `time_s`."""
        (own_s, own), paths = seen[0], []
        for other_s, other in seen[1:]:
            _, in_own, in_other = np.intersect1d(own.ids, other.ids, return_indices=True)
            if (
                len(in_own) >= 4
                and (warp := cv2.findHomography(own.pixels[in_own], other.pixels[in_other])[0]) is not None
            ):
                there_px = cv2.perspectiveTransform(own.pixels[None], warp)[0]
                there_px[in_own] = other.pixels[in_other]
                paths.append((other_s - own_s, there_px - own.pixels))
        if not paths:
            return None
        powers = np.array([[after_s, after_s**2][: len(paths)] for after_s, _ in paths])
        terms = np.tensordot(np.linalg.pinv(powers), np.array([shift_px for _, shift_px in paths]), 1)
        velocity, bend = terms[0], terms[1] if len(paths) > 1 else 0.0
        ahead_s = time_s - own_s - self.source.readout_s * (own.pixels[:, 1:] / self.source.size_px[1] - 0.5)
        speed = float(np.hypot(*velocity.T).mean())
        pixels = own.pixels + ahead_s * (velocity + ahead_s * bend)
        return Spotted(own.ids, pixels, velocity + 2 * ahead_s * bend, float(np.hypot(1, speed / _AS_NOISY_PX_S)))


def glance_at(name: str, source: Source, board: Board, stands_still: bool) -> Watch:
    frames, finder = source.glances(_GLANCES), Finder(board)
    if not frames:
        raise RefusedError("it has no frames")
    glimpses = [finder.find(frame.grey) for frame in frames]
    is_steady = not stands_still or _check_steady(frames, glimpses, source.is_filmed)
    sample = max(zip(frames, glimpses, strict=True), key=lambda each: len(each[1].ids) if each[1] else 0)[0]
    return Watch(name, source, finder, _median(frames), glimpses, sample.grey, is_steady)


def _median(frames: list[Frame]) -> Pixels:
    """Of frames that were lit alike, so that a flash doesn't pick one noisy frame for it."""
    levels = np.array([frame.grey[::8, ::8].mean() for frame in frames]) + 1
    usual = np.sort(levels)[(len(levels) - 1) // 2]
    greys = [frame.grey for frame, level in zip(frames, levels, strict=True) if abs(level / usual - 1) < 0.15]
    # Sorting by exchanges is several times as fast as np.median on so few.
    for last in range(len(greys) - 1, 0, -1):
        for i in range(last):
            greys[i], greys[i + 1] = np.minimum(greys[i], greys[i + 1]), np.maximum(greys[i], greys[i + 1])
    middle = greys[(len(greys) - 1) // 2 : len(greys) // 2 + 1]
    return functools.reduce(lambda a, b: np.asarray(cv2.addWeighted(a, 0.5, b, 0.5, 0), np.uint8), middle)


def _check_steady(frames: list[Frame], glimpses: list[Sighting | None], is_filmed: bool) -> bool:
    """False if that can't be told."""
    if len(frames) < 2:
        return True
    first, *others = (shifts.shrunk(frame.grey) for frame in frames)
    scale = first.shape[1] / frames[0].grey.shape[1]
    background = shifts.Background(first, glimpses[0].pixels * scale if glimpses[0] else None)
    found = [background.shift_to(grey) for grey in others]
    if (most_px := max(shift.length_px for shift in found)) > _WOBBLE_PX:
        cause = "its footage is electronically stabilised" if is_filmed else "its lens is stabilised"
        raise RefusedError(
            f"its whole picture shifts by up to {most_px / scale:.1f} px from one frame to another, so {cause}, "
            "or the camera moved. Turn stabilisation off, and fix the camera firmly"
        )
    return any(shift.is_known for shift in found)
