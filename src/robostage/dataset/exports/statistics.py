"""The statistics that LeRobot normalises by."""

import cv2
import numpy as np

from robostage.geometry.arrays import Floats, Pixels

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
LEAST_SPREAD = 0.001
Statistics = dict[str, list[object]]


def of_values(values: np.typing.NDArray[np.generic], is_normalised: bool = False) -> Statistics:
    """Of rows. A column that hardly moves gets a least spread if it `is_normalised`, which divides by that."""
    columns = values.reshape(len(values), -1).T
    table = np.array(
        [
            [c.min(), c.max(), c.mean(), c.std(), *np.quantile(c, list(QUANTILES.values()))]
            for c in (each.astype(float) for each in columns)
        ]
    ).T
    low, high, mean, std, *quantiles = table
    if is_normalised:
        std = np.maximum(std, LEAST_SPREAD)
        for below, above in (low, high), (quantiles[0], quantiles[4]), (quantiles[1], quantiles[3]):
            wider = np.maximum(LEAST_SPREAD - (above - below) / 2, 0)
            below -= wider
            above += wider
    named = {"min": low, "max": high, "mean": mean, "std": std, **dict(zip(QUANTILES, quantiles, strict=True))}
    return {name: each.tolist() for name, each in named.items()} | {"count": [len(values)]}


def histogram(rgb: Pixels) -> Floats:
    return np.array([cv2.calcHist([rgb], [channel], None, [256], [0, 256]).ravel() for channel in range(3)], float)


def of_histogram(counts: Floats, frames: int) -> Statistics:
    """Of each channel, from 0 to 1."""
    levels, shares = np.linspace(0, 1, 256), counts / counts.sum(axis=1, keepdims=True)
    mean, below = shares @ levels, shares.cumsum(axis=1)
    named = {
        "min": levels[(shares > 0).argmax(axis=1)],
        "max": levels[255 - (shares[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)).clip(LEAST_SPREAD),
        **{name: levels[(below >= share).argmax(axis=1)] for name, share in QUANTILES.items()},
    }
    return {name: each.reshape(3, 1, 1).tolist() for name, each in named.items()} | {"count": [frames]}
