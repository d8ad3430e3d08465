"""A video's sound."""

from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.media.luma import open_luma


class Sound(NamedTuple):
    start_s: float
    """After the video's first frame."""
    samples: Floats


def read_sound(path: Path, rate_hz: int) -> Sound | None:
    """Mono. None if there is none, or it can't be read."""
    try:
        with open_luma(path) as reader, av.open(f"file:{path}") as container:
            if not container.streams.audio:
                return None
            resampler = av.AudioResampler("flt", "mono", rate_hz)
            frames = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    except RefusedError:
        return None
    if not frames or frames[0].time is None:
        return None
    return Sound(frames[0].time - reader.start_s, np.concatenate([frame.to_ndarray()[0] for frame in frames]))
