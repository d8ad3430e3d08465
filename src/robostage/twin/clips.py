"""Short videos of a flash with a known time, from every kind of camera and mishap, laid over any footage."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from robostage.geometry.arrays import Floats, Pixels

ENCODERS: dict[str, dict[str, str]] = {
    "libx264": {"preset": "veryfast", "crf": "23", "threads": "1"},
    "libx265": {"preset": "ultrafast", "crf": "24", "x265-params": "log-level=none:pools=none:frame-threads=1"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0", "threads": "1"},
}
_TICK = Fraction(1, 90_000)
_EXPOSURE_POINTS = 32


@dataclass(frozen=True)
class Clip:
    pulses_s: tuple[tuple[float, float], ...] = ((1.0, 4.0),)
    """When each reaches half brightness, on and off, after the first frame."""
    duration_s: float = 5.0
    rate_hz: float = 30000 / 1001
    readout_s: float = 0.022
    exposure_s: float = 0.005
    ambient: float = 0.3
    gain: float = 2.5
    """The lit scene's light over the unlit one's."""
    gamma: float = 2.2
    noise: float = 1.5
    ramp_s: float = 0.0
    flicker: float = 0.0
    mains_hz: float = 50.0
    recovery_s: float = math.inf
    """Of automatic exposure."""
    walker_at_s: float | None = None
    walker_light: float = 0.05
    jitter: float = 0.0
    """Of the frames' times, as a share of their period."""
    dropped: float = 0.0
    first_pts_s: float = 0.0
    turns: int = 0
    """Quarter turns of the stored picture, so that it is not read from the top down."""
    tagged_deg: int = 0
    encoder: str = "libx264"
    suffix: str = ".mp4"
    full_range: bool = False
    group_s: float = 0.5
    seed: int = 0

    def frames_s(self) -> Floats:
        draw, count = np.random.default_rng(self.seed), round(self.duration_s * self.rate_hz)
        times_s = (np.arange(count) + self.jitter * draw.uniform(-0.5, 0.5, count)) / self.rate_hz
        kept = draw.random(count) >= self.dropped
        kept[0] = True
        return np.asarray(np.round(times_s[kept] - times_s[0], 3 if self.suffix == ".mkv" and self.jitter else 5))

    def exposures_s(self, frame_s: float, rows: int) -> Floats:
        """Instants through each row's exposure."""
        through = (np.arange(_EXPOSURE_POINTS) + 0.5) / _EXPOSURE_POINTS - 0.5
        return frame_s + self.readout_s * ((np.arange(rows) + 0.5) / rows - 0.5)[:, None] + self.exposure_s * through

    def lamp(self, times_s: Floats) -> Floats:
        ramp_s, level = max(self.ramp_s, self.exposure_s / _EXPOSURE_POINTS), np.zeros(times_s.shape)
        for on_s, off_s in self.pulses_s:
            level += np.clip((times_s - on_s) / ramp_s + 0.5, 0, 1) - np.clip((times_s - off_s) / ramp_s + 0.5, 0, 1)
        return level

    def keyframes(self, slack: float = 0.1) -> range:
        """The frames that could be called the first half lit one, give or take `slack` of the lamp's brightness."""
        lit = np.array([self.lamp(self.exposures_s(time_s, 32)).mean() for time_s in self.frames_s()])
        return range(int(np.argmax(lit > 0.5 - slack)), int(np.argmax(lit > 0.5 + slack)) + 1)


def pictures(clip: Clip, footage: Sequence[Pixels]) -> list[Pixels]:
    """`footage` is grey, at 30 Hz, and plays to and fro."""
    draw, (height, width) = np.random.default_rng(clip.seed), footage[0].shape
    reach = np.linspace(0.75, 1.25, width)[None] * np.linspace(1.15, 0.85, height)[:, None]
    noise = draw.normal(0, clip.noise, (2 * height, width)).astype(np.float32)
    shown, automatic, last_s, start, phase = [], 1.0, 0.0, draw.integers(len(footage)), draw.uniform(0, 2 * math.pi)
    for time_s in clip.frames_s():
        position = (start + round(time_s * 30)) % (2 * len(footage))
        scene = (footage[min(position, 2 * len(footage) - 1 - position)] / np.float32(255)) ** 2.2 + 0.01
        if clip.walker_at_s is not None:
            left = round(width * ((time_s - clip.walker_at_s) / 1.2 + 0.35))
            scene[height // 8 :, max(left, 0) : max(left + round(0.3 * width), 0)] = clip.walker_light
        instants_s = clip.exposures_s(time_s, height)
        mains = 1 + clip.flicker * np.sin(4 * math.pi * clip.mains_hz * instants_s + phase)
        lamp = (clip.lamp(instants_s) * mains).mean(axis=1, keepdims=True)
        light = scene * clip.ambient * (mains.mean(axis=1, keepdims=True) + (clip.gain - 1) * reach * lamp)
        coded = 255 * np.minimum(automatic * light, 1) ** (1 / clip.gamma) + noise[draw.integers(height) :][:height]
        shown.append(np.ascontiguousarray(np.rot90(np.clip(coded + 0.5, 0, 255).astype(np.uint8), clip.turns)))
        aim = 1 / (1 + (clip.gain - 1) * lamp.mean())
        automatic *= (aim / automatic) ** (1 - math.exp(-(time_s - last_s) / clip.recovery_s))
        last_s = time_s
    return shown


def write_clip(path: Path, clip: Clip, footage: Sequence[Pixels]) -> Path:
    shown, path = pictures(clip, footage), path.with_suffix(clip.suffix)
    with av.open(str(path), "w") as container:
        options = ENCODERS[clip.encoder] | {"g": str(max(round(clip.group_s * clip.rate_hz), 1))}
        rate = Fraction(clip.rate_hz).limit_denominator(1001)
        stream = cast(Any, container.add_stream(clip.encoder, rate=rate, options=options))
        stream.cctx.height, stream.cctx.width = shown[0].shape
        stream.cctx.time_base = _TICK
        stream.cctx.color_range = ColorRange.JPEG if clip.full_range else ColorRange.MPEG
        if clip.tagged_deg:
            stream.set_display_rotation(clip.tagged_deg)
        for time_s, grey in zip(clip.frames_s(), shown, strict=True):
            luma = grey if clip.full_range else cv2.convertScaleAbs(grey, alpha=219 / 255, beta=16)
            planes = np.concatenate([luma, np.full((len(grey) // 2, grey.shape[1]), 128, np.uint8)])
            frame = av.VideoFrame.from_ndarray(cast(Pixels, planes), format="yuv420p")
            frame.pts, frame.time_base = round((clip.first_pts_s + time_s) / _TICK), _TICK
            frame.color_range = stream.cctx.color_range
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def varied_clip(seed: int) -> Clip:
    """Any camera and container, with up to two mishaps."""
    draw = random.Random(seed)
    rate_hz, on_s = draw.choice([30000 / 1001, 25, 30, 60]), draw.uniform(0.5, 2.0)
    encoder = draw.choice(["libx264", "libx264", *ENCODERS])
    length_s = draw.choice([3.0, 3.0, 3.0, draw.uniform(0.5, 2.5)])
    clip = Clip(
        pulses_s=((on_s, on_s + length_s),),
        duration_s=on_s + length_s + draw.uniform(0.7, 1.5),
        rate_hz=rate_hz,
        readout_s=draw.choice([0, *[draw.uniform(0.3, 0.9)] * 4]) / rate_hz,
        exposure_s=draw.choice([0.002, 0.005, 0.005, 0.01, 0.5 / rate_hz]),
        ambient=draw.uniform(0.15, 0.4),
        gain=draw.uniform(1.6, 4),
        gamma=draw.uniform(1.9, 2.5),
        first_pts_s=draw.choice([0, 0, draw.uniform(0.1, 100)]),
        turns=draw.choice([0, 0, 0, 1, 2, 3]),
        tagged_deg=draw.choice([0, 0, 90, 180, -90]),
        encoder=encoder,
        suffix=draw.choice([".mp4", ".mkv"] if "vp9" in encoder else [".mp4", ".mov", ".mkv"]),
        full_range=draw.random() < 0.5,
        group_s=draw.choice([0.5, 0.5, 1, 2, 10]),
        seed=seed,
    )
    mishaps: list[dict[str, Any]] = [
        {"jitter": 0.4},
        {"dropped": 0.08},
        {"flicker": draw.uniform(0.05, 0.2), "mains_hz": draw.choice([50, 60])},
        {"ramp_s": draw.uniform(0.02, 0.3)},
        draw.choice([{"ambient": 0.012}, {"gain": 1.35}, {"ambient": 0.8, "gain": 8}]),
        {"recovery_s": draw.uniform(0.25, 1.0)},
        {"walker_at_s": on_s + draw.uniform(-0.8, 0.8), "walker_light": draw.choice([0.02, 0.9])},
    ]
    for mishap in draw.sample(mishaps, draw.randrange(3)):
        clip = replace(clip, **mishap)
    return clip


def read_footage(path: Path, size_px: tuple[int, int], most: int = 600) -> list[Pixels]:
    """Slower footage has its frames repeated, up to 30 a second."""
    with av.open(str(path)) as container:
        repeats = max(round(30 / (container.streams.video[0].average_rate or 30)), 1)
        frames = (
            frame.to_ndarray(format="gray") for frame, _ in zip(container.decode(video=0), range(most), strict=False)
        )
        small = [cast(Pixels, cv2.resize(grey, size_px, interpolation=cv2.INTER_AREA)) for grey in frames]
    return [grey for grey in small for _ in range(repeats)]
