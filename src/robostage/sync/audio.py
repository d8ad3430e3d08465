"""Aligns videos by their sound: a check that owes nothing to the light, and a rescue for a camera that missed it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from robostage.jobs import threads
from robostage.media.sound import Sound, read_sound
from robostage.sync.clocks import COVERAGE, CRYSTAL_DRIFT
from robostage.sync.result import Alignment, Video

SPEED_OF_SOUND_M_S = 343.0
_RATE_HZ = 8000
_WINDOW_S, _WINDOWS = 1.0, 9
_ECHOES_S = 0.05
_CLEARLY = 1.6
"""How much the best match must beat the next."""
_MOST_DRIFT = 500e-6
_MEASURED_PLACE_S, _UNKNOWN_PLACE_S = 0.001, 0.01
"""What the sound's path adds, as a deviation: 0.35 m, or 3.5 m."""
_FOR_THE_OFFSET = 3
_REFERENCES = 3


class Lag(NamedTuple):
    """A moment t of one sound is at `offset_s + (1 + drift) * t` of the other."""

    offset_s: float
    drift: float


class Reference:
    def __init__(self, sound: Sound) -> None:
        self._sound = sound
        self._size = 1 << (len(sound.samples) + round(_WINDOW_S * _RATE_HZ)).bit_length()
        self._spectrum = _whitened(np.fft.rfft(sound.samples, self._size))

    def lag_of(self, other: Sound) -> Lag | None:
        """From short windows, within which two clocks don't part."""
        length, found = round(_WINDOW_S * _RATE_HZ), []
        if len(other.samples) < length:
            return None
        for start in np.unique(np.linspace(0, len(other.samples) - length, _WINDOWS).astype(int)).tolist():
            window = other.samples[start : start + length] * np.sin(np.linspace(0, np.pi, length))
            match = np.fft.irfft(self._spectrum * _whitened(np.fft.rfft(window, self._size)).conj(), self._size)
            peak, echoes = int(match.argmax()), round(_ECHOES_S * _RATE_HZ)
            below, top, above = match[np.arange(peak - 1, peak + 2) % self._size]
            match[np.arange(peak - echoes, peak + echoes) % self._size] = 0
            if top > _CLEARLY * match.max() > 0:
                at = (
                    peak + (below - above) / (2 * (below - 2 * top + above)) - self._size * (peak > self._size - length)
                )
                found.append((other.start_s + (start + length / 2) / _RATE_HZ, (at - start) / _RATE_HZ))
        if not found:
            return None
        times_s, lags_s = np.array(found).T
        agreeing = np.abs(lags_s - np.median(lags_s)) < 0.0005 + _MOST_DRIFT * np.abs(times_s - np.median(times_s))
        if agreeing.sum() < max(2, len(found) / 2 + 0.1):
            return None
        times_s, lags_s = times_s[agreeing], lags_s[agreeing] + self._sound.start_s - other.start_s
        spread_s = times_s - times_s.mean()
        drift = spread_s @ lags_s / (spread_s @ spread_s + (1e-4 / CRYSTAL_DRIFT) ** 2)
        return Lag(float(lags_s.mean() - drift * times_s.mean()), float(drift))


def _whitened(spectrum: npt.NDArray[np.complex128]) -> npt.NDArray[np.complex128]:
    """So that a hum, which matches anywhere, counts no more than any other pitch."""
    return np.asarray(spectrum / (np.abs(spectrum) + 1e-12))


def compare(alignment: Alignment, distances_m: Mapping[str, float], everyone: bool) -> None:
    """Rescue the videos that show no flash, and with `everyone`, check the rest."""
    lit = sorted((video for video in alignment.videos if video.method), key=lambda video: -(video.duration_s or 0))
    blind = [video for video in alignment.videos if video.problem and video.problem.endswith("no flash")]
    if not (blind or everyone):
        return
    sounds = ((video, read_sound(Path(video.path), _RATE_HZ)) for video in lit[:_REFERENCES])
    leader, sound = next(((video, sound) for video, sound in sounds if sound), (None, None))
    if leader is None or sound is None:
        return
    assert leader.light_on_s is not None
    reference, others = Reference(sound), [video for video in lit if video is not leader]

    def lag_of(video: Video) -> Lag | None:
        if (own := read_sound(Path(video.path), _RATE_HZ)) is None or (lag := reference.lag_of(own)) is None:
            return None
        further_m = distances_m[video.camera] - distances_m[leader.camera] if is_placed(video) else 0.0
        return Lag(lag.offset_s + further_m / SPEED_OF_SOUND_M_S, lag.drift)

    def is_placed(video: Video) -> bool:
        return video.camera in distances_m and leader.camera in distances_m

    heard = [*blind, *(others if everyone else others[:_FOR_THE_OFFSET])]
    lags = threads.each(lag_of, heard)
    leader.audio_light_on_s = leader.light_on_s
    for video, lag in zip(heard, lags, strict=True):
        video.audio_light_on_s = lag and (leader.light_on_s - lag.offset_s) / (1 + lag.drift)
    # Each model of camera shifts its sound against its picture. The cameras that have both say how much that varies.
    gaps_s = [
        v.audio_light_on_s - v.light_on_s for v in others if v.audio_light_on_s is not None and v.light_on_s is not None
    ]
    for video, lag in zip(blind, lags, strict=False):
        if lag and video.audio_light_on_s is not None:
            path_s = _MEASURED_PLACE_S if is_placed(video) else _UNKNOWN_PLACE_S
            added_s = COVERAGE * float(
                np.hypot(path_s, np.sqrt(np.mean(np.square(gaps_s))) if gaps_s else _UNKNOWN_PLACE_S)
            )
            video.light_on_s, video.method, video.problem = video.audio_light_on_s, "audio", None
            video.uncertainty_s = float(np.hypot(leader.uncertainty_s or 0.0, added_s))
            video.start_s, video.drift_ppm = leader.time_s(lag.offset_s), leader.drift_ppm + lag.drift * 1e6
            if leader.robot_uncertainty_s is not None:
                video.robot_uncertainty_s = float(np.hypot(leader.robot_uncertainty_s, added_s))
