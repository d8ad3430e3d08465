"""What a microphone in the twin hears: the arm's motors, its control box's fan, the relay, and its own hiss."""

import numpy as np

from robostage.geometry.arrays import Floats
from robostage.media.video import SOUND_RATE_HZ
from robostage.twin.history import History

SOURCE_M = np.array([0.1, 0.0, 0.35])
_SPEED_M_S = 343.0
_NOISE_RATE_HZ = 6000
_LEADS_PICTURE_S = 0.021
"""A camera's sound is not quite in step with its picture."""
_FAN, _MOTORS, _CLICK, _HISS = 0.03, 0.15, 0.5, 0.01
_CLICK_S = 0.004


def heard(
    history: History, seed: int, position_m: Floats, first_frame_s: float, drift_ppm: float, duration_s: float
) -> Floats:
    """Sampled on the camera's own clock, from its first frame on. Cameras with one seed hear one room."""
    distance_m = float(np.linalg.norm(position_m - SOURCE_M))
    own_s = np.arange(round(duration_s * SOUND_RATE_HZ)) / SOUND_RATE_HZ
    made_s = first_frame_s + own_s * (1 + drift_ppm * 1e-6) + _LEADS_PICTURE_S - distance_m / _SPEED_M_S
    seconds = range(int(np.floor(made_s[0])), int(made_s[-1]) + 2)
    noise = np.concatenate([np.random.default_rng([seed, abs(s)]).standard_normal(_NOISE_RATE_HZ) for s in seconds])
    knots_s = np.arange(seconds[0], seconds[-1], 0.02)
    speeds = np.linalg.norm(np.diff([history.state_at(time_s) for time_s in knots_s], axis=0), axis=1) / 0.02
    loudness = _FAN + _MOTORS * np.interp(made_s, knots_s[1:], np.minimum(speeds, 1))
    for time_s, _ in history.light_edges:
        loudness[slice(*np.searchsorted(made_s, [time_s, time_s + _CLICK_S]))] = _CLICK
    room = loudness * np.interp((made_s - seconds[0]) * _NOISE_RATE_HZ, np.arange(len(noise)), noise)
    hiss = np.random.default_rng(round(1e6 * distance_m)).normal(0, _HISS, len(own_s))
    return np.asarray(np.clip(room / max(distance_m, 0.5) + hiss, -1, 1))
