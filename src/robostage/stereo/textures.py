"""Patterns that tile, with detail at every scale, as the world has."""

import cv2
import numpy as np

from robostage.geometry.arrays import Floats, Pixels

SIDE_PX, LEVELS = 256, 6


def _noise(random: np.random.Generator) -> Floats:
    """Clouds, or grain where it is stretched."""
    rows, columns = np.fft.fftfreq(SIDE_PX)[:, None], np.fft.rfftfreq(SIDE_PX) * random.choice([1, 1, 4, 15])
    strength = (np.hypot(rows, columns) + 0.004) ** -random.uniform(0.7, 2)
    field = np.fft.irfft2(np.fft.rfft2(random.normal(size=(3, SIDE_PX, SIDE_PX))) * strength)
    return np.asarray(0.5 + 0.2 * field.transpose(1, 2, 0) / field.std())


def _leaves(random: np.random.Generator) -> Floats:
    """Patches that cover each other, whose edges are not edges in depth."""
    picture, count = np.full((SIDE_PX, SIDE_PX, 3), 0.5), int(random.choice([15, 80, 500]))
    for size in np.sort(random.uniform(0.01, 1, count) ** -0.6 * 90 / count**0.5)[::-1]:
        corners = random.uniform(0, SIDE_PX, 2) + size * random.normal(size=(random.integers(3, 6), 2))
        cv2.fillPoly(picture, [corners.astype(np.int32)], random.random(3).tolist())
    return picture


def _stripes(random: np.random.Generator) -> Floats:
    """Or checks. Both repeat, and so match in several places."""
    along = np.arange(SIDE_PX) * 2 * np.pi / SIDE_PX
    across, down = (np.sin(along * random.integers(1, 14)) > random.uniform(-0.9, 0.9) for _ in range(2))
    pattern = (across[:, None] ^ down, across[:, None] | down, across[:, None] | (down & False))[random.integers(3)]
    return np.repeat(0.2 + 0.6 * pattern[..., None], 3, axis=2)


def _print(random: np.random.Generator) -> Floats:
    """A plain ground with a few marks, like a label."""
    picture = np.full((SIDE_PX, SIDE_PX, 3), 128, np.uint8)
    for _ in range(random.integers(3, 25)):
        text, at = bytes(random.integers(48, 123, 8).tolist()).decode(), random.integers(0, SIDE_PX, 2).tolist()
        colour = random.integers(0, 256, 3).tolist()
        cv2.putText(picture, text, at, cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.3, 1.5), colour, 2)
    return picture / 255


def bank(random: np.random.Generator, count: int) -> Pixels:
    """Pattern x level x rows x columns x 3. Each level is half the size of the last, and lies in the first corner."""
    patterns = np.zeros((count, LEVELS, SIDE_PX, SIDE_PX, 3), np.uint8)
    for number, levels in enumerate(patterns):
        pattern = (_noise, _leaves, _noise, _stripes, _leaves, _print)[number % 6](random)
        pattern += random.uniform(0, 0.5) * (_noise(random) - 0.5) + random.normal(
            0, 0.06 * random.random(), (SIDE_PX, SIDE_PX, 1)
        )
        whole = (255 * pattern.clip(0, 1)).astype(np.uint8)
        for level, picture in enumerate(levels):
            side = SIDE_PX >> level
            picture[:side, :side] = cv2.resize(whole, (side, side), interpolation=cv2.INTER_AREA)
    return patterns
