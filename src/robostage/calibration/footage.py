"""Each camera's pictures, from a video or from photos, on one timeline."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import DepthMm, Floats, Pixels
from robostage.geometry.lens import Lens
from robostage.media.luma import open_luma
from robostage.rig.urdf import WORLD, Robot
from robostage.takes.timed import Series

MAX_PHOTO_PX = 64_000_000
_UNSYNCED_S = 0.05
_THUMBNAIL_PX = 48


class Frame(NamedTuple):
    time_s: float
    grey: Pixels


class Source(abc.ABC):
    size_px: tuple[int, int]
    span_s: tuple[float, float]
    times_s: Floats | None = None
    """Of its frames, where those are cheap to list."""
    is_filmed = True
    """Or else each picture was posed."""
    readout_s = 0.0
    delay_deviation_s = _UNSYNCED_S
    lens: Lens | None = None
    """One that is known already."""
    link = WORLD
    skipped: frozenset[str] = frozenset()
    """What is wrong with each picture that can't be read."""

    @abc.abstractmethod
    def around(self, times_s: Sequence[float], neighbours: bool) -> Iterator[list[Frame]]:
        """For each time the nearest frame, if one is near, and then those just before and after that one."""

    def glances(self, shares: Sequence[float]) -> list[Frame]:
        """Frames from about these shares of the way through."""
        times_s = np.interp(shares, (0, 1), self.span_s)
        if self.times_s is not None:
            times_s = np.unique(self.times_s[np.rint(np.multiply(shares, len(self.times_s) - 1)).astype(int)])
        return [frames[0] for frames in self.around(times_s.tolist(), neighbours=False) if frames]

    def depth_mm(self, time_s: float) -> DepthMm | None:
        return None


@dataclass
class Footage:
    sources: dict[str, Source] = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)
    robot: Robot | None = None
    joints: Series | None = None
    live_views: dict[str, Pixels] = field(default_factory=dict)


class Movie(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_luma(path, for_viewing=True) as reader:
            self._own_s, self._keys_s = reader.survey()
            if not len(self._keys_s) or (first := reader.keyframe(self._keys_s[0])) is None:
                raise RefusedError("it holds no frame that can be decoded")
        self.size_px = first.width, first.height
        self.set_clock(0.0)

    def set_clock(self, start_s: float, drift_ppm: float = 0.0) -> None:
        self.times_s = self._times_s = start_s + self._own_s * (1 + drift_ppm * 1e-6)
        self.span_s = float(self._times_s[0]), float(self._times_s[-1])

    def _frame(self, own_s: float, picture: object) -> Frame:
        grey = cast(Pixels, picture.to_ndarray(format="gray"))  # type: ignore[attr-defined]
        if grey.shape[::-1] != self.size_px:
            raise RefusedError("its resolution changes part of the way through")
        return Frame(float(np.interp(own_s, self._own_s, self._times_s)), np.ascontiguousarray(grey))

    def glances(self, shares: Sequence[float]) -> list[Frame]:
        """Keyframes where there are enough of them, which cost one frame's decoding each."""
        if len(self._keys_s) < len(shares) or np.diff([*self._keys_s, self._own_s[-1]]).max() > 2:
            return super().glances(shares)
        chosen_s = self._keys_s[np.rint(np.multiply(shares, len(self._keys_s) - 1)).astype(int)]
        with open_luma(self.path, for_viewing=True) as reader:
            return [self._frame(s, picture) for s in chosen_s if (picture := reader.keyframe(s))]

    def around(self, times_s: Sequence[float], neighbours: bool) -> Iterator[list[Frame]]:
        period_s = float(np.median(np.diff(self._times_s))) if len(self._times_s) > 1 else 0.0
        groups = []
        for time_s in times_s:
            nearest = int(np.abs(self._times_s - time_s).argmin())
            own = [nearest, nearest - 1, nearest + 1][: 3 if neighbours else 1]
            is_near = abs(self._times_s[nearest] - time_s) <= 0.75 * period_s + 1e-6
            own = [index for index in own if is_near and 0 <= index < len(self._times_s)]
            groups.append([i for i in own if abs(self._times_s[i] - self._times_s[nearest]) <= 2.5 * period_s])
        wanted, held = self._decode(sorted({index for group in groups for index in group})), dict[int, Frame]()
        for group in groups:
            while group and max(held, default=-1) < max(group) and (decoded := next(wanted, None)):
                held = {index: frame for index, frame in held.items() if index > decoded[0] - 3} | dict([decoded])
            yield [held[index] for index in group if index in held] if group and group[0] in held else []

    def _decode(self, indices: list[int]) -> Iterator[tuple[int, Frame]]:
        """It seeks only where a keyframe lies between two of them."""
        keys = np.searchsorted(self._keys_s, self._own_s[indices], side="right")
        breaks = np.flatnonzero((np.diff(keys) > 0) & (np.diff(indices) > 1)) + 1
        with open_luma(self.path, for_viewing=True) as reader:
            for run in np.split(np.array(indices), breaks if reader.seeks else []) if indices else ():
                for own_s, picture in reader.pictures(self._own_s[run[0]], self._own_s[run[-1]]):
                    if (index := int(np.searchsorted(self._own_s, own_s - 1e-6))) in run:
                        yield index, self._frame(own_s, picture)


def read_photo(path: Path) -> Pixels:
    """As the sensor has it, whichever way up its EXIF says to show it."""
    data = np.fromfile(path, np.uint8)
    grey = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION) if len(data) else None
    if grey is None:
        raise RefusedError(f"{path.name} is damaged or no image")
    if grey.size > MAX_PHOTO_PX:
        raise RefusedError(f"{path.name} is over the limit of {MAX_PHOTO_PX // 10**6} megapixels")
    return cast(Pixels, grey)


class Photos(Source):
    """Their times are the numbers of the poses that they show."""

    is_filmed = False

    def __init__(self, paths: Mapping[int, Path]) -> None:
        self._paths = dict(sorted(paths.items()))
        self.times_s = np.array(list(self._paths), float)
        self.span_s = float(self.times_s[0]), float(self.times_s[-1])
        samples = [grey for number in list(paths)[:: len(paths) // 7 + 1] if (grey := self._read(number)) is not None]
        if not samples:
            raise RefusedError(min(self.skipped))
        # Sensors are wider than they are tall, so where photos lie both ways, the wide ones are as they were taken.
        shapes = [tuple(sorted(grey.shape)) for grey in samples]
        usual = [grey for grey, shape in zip(samples, shapes, strict=True) if shape == max(shapes, key=shapes.count)]
        usual = [grey for grey in usual if grey.shape[0] <= grey.shape[1]] or usual
        self.size_px = usual[0].shape[1], usual[0].shape[0]
        self._background = np.median([_thumbnail(grey) for grey in usual], axis=0)

    def around(self, times_s: Sequence[float], neighbours: bool) -> Iterator[list[Frame]]:
        for number in map(round, times_s):
            grey = self._read(number) if number in self._paths else None
            yield [] if grey is None else [self._upright(number, grey)]

    def _read(self, number: int) -> Pixels | None:
        try:
            return read_photo(self._paths[number])
        except RefusedError as error:
            self.skipped |= {str(error)}
            return None

    def _upright(self, number: int, grey: Pixels) -> Frame:
        """A photo that a viewer has turned is turned back, to where its background is the others'."""
        turns = [turned for count in range(4) if (turned := np.rot90(grey, count)).shape[::-1] == self.size_px]
        if not turns:
            sizes = f"{grey.shape[1]}x{grey.shape[0]}, and its others are {self.size_px[0]}x{self.size_px[1]}"
            raise RefusedError(f"the resolution of {self._paths[number].name} is {sizes}")
        unlike = [np.median(np.abs(_thumbnail(turned) - self._background)) for turned in turns]
        unlike[0] *= 0.7 if grey.shape[::-1] == self.size_px else 1
        return Frame(number, np.ascontiguousarray(turns[int(np.argmin(unlike))]))


def _thumbnail(grey: Pixels) -> Floats:
    small = cv2.resize(grey, (_THUMBNAIL_PX, _THUMBNAIL_PX), interpolation=cv2.INTER_AREA).astype(float)
    return np.asarray(small / max(float(np.median(small)), 1.0))
