"""What an export is asked for, beyond which takes."""

import fnmatch
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from robostage.dataset.arm_rows import Action
from robostage.dataset.episode import Episode
from robostage.errors import RefusedError

Tell = Callable[[str], object]
_MAX_SIDE_PX = 8192


@dataclass(frozen=True)
class Options:
    camera: tuple[str, ...] = ()
    """These cameras, by name or by a pattern such as 'dslr*'."""
    from_s: float = 0.0
    """Leave out what comes before this, in seconds after the opening flash."""
    to_s: float = math.inf
    """Leave out what comes from this on. With the same value as --from-s, it gives that one instant."""
    trim_idle: bool = False
    """Leave out the idle rows at each end."""
    fps: int = 30
    """Rows a second."""
    size: tuple[int, int] | None = None
    """Width and height. Pictures are stretched to it, or cropped where they are undistorted."""
    width: int | None = None
    """Shrink wider pictures to this, keeping their shape."""
    undistort: bool = False
    """Make each camera a centred pinhole, as the 3D formats always do."""
    action: Action = "command"
    """For lerobot: the executed command, that less the state, the wish before the safety filter, or the next state."""
    codec: Literal["h264", "av1"] = "h264"
    """For lerobot."""
    audio: bool = False
    """For lerobot: add the movies' sound, which may hold speech."""
    operators: bool = False
    """For lerobot: add the operators' names."""
    addresses: bool = False
    """For lerobot: add each take's rig file, with its addresses and serials."""
    held_out: int = 5
    """For the 3D formats: how many views to test on. At most half are."""

    def __post_init__(self) -> None:
        if any(not 16 <= side <= _MAX_SIDE_PX or side % 2 for side in (*(self.size or ()), self.width or 16)):
            raise RefusedError(f"--size and --width are even, from 16 to {_MAX_SIDE_PX}")
        if (self.size and self.width) or not 1 <= self.fps <= 240 or self.held_out < 0:
            raise RefusedError("give --size or --width and not both, an --fps from 1 to 240, and no --held-out below 0")
        if not 0 <= self.from_s <= self.to_s:
            raise RefusedError("--from-s is 0 or more, and no more than --to-s")

    def episode(self, path: str, nearest: bool = False) -> Episode:
        return Episode(path, self.fps, self.action, self.from_s, self.to_s, nearest, self.trim_idle)

    def size_for(self, own_px: tuple[int, int]) -> tuple[int, int]:
        """Even, as video needs."""
        scale = min((self.width or own_px[0]) / own_px[0], 1.0)
        return self.size or (2 * max(round(own_px[0] * scale) // 2, 1), 2 * max(round(own_px[1] * scale) // 2, 1))

    def cameras_among(self, names: Sequence[str]) -> list[str]:
        """In the order asked for."""
        matches = [[n for n in names if fnmatch.fnmatchcase(n.lower(), pattern.lower())] for pattern in self.camera]
        if unknown := [pattern for pattern, found in zip(self.camera, matches, strict=True) if not found]:
            raise RefusedError(f"there is no camera {unknown[0]!r}. The cameras are: {', '.join(names)}")
        return list(dict.fromkeys(name for found in matches for name in found)) if self.camera else list(names)


def each_that_can[ResultT](
    job: Callable[[str], ResultT], paths: Sequence[str], tell: Tell
) -> Iterator[tuple[str, ResultT]]:
    """A take that is refused is left out, and said to be, unless all are."""
    errors = []
    for path in paths:
        try:
            yield path, job(path)
        except RefusedError as error:
            errors.append(error)
            if len(errors) == len(paths):
                raise errors[0] from None
            tell(f"left out {Path(path).name}: {str(error).replace(path, 'it', 1)}")
