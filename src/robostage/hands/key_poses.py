"""The poses at which a demonstration pauses, changes its grip or turns a corner."""

import itertools
from typing import NamedTuple

import numpy as np

from robostage.dataset.defects import runs
from robostage.geometry import poses
from robostage.geometry.arrays import Floats

_WINDOW_S, _ASTRAY_M = 0.2, 0.03
_STILL_M, _STILL_DEG, _STILL_GRIP_M = 0.01, 8.0, 0.012
_SAME_M, _SAME_DEG, _SAME_GRIP_M = 0.015, 15.0, 0.015


class Key(NamedTuple):
    """The tool goes to the pose, and then takes on the opening."""

    arrives: int
    leaves: int
    """These two are rows."""
    world_from_tool: Floats
    opening_m: float


def keys_of(times_s: Floats, tools: Floats, openings_m: Floats) -> list[Key]:
    """The first is where it starts, and the last where it ends."""
    rows = np.arange(len(times_s), dtype=float)
    before, after = (
        np.rint(np.interp(times_s + s, times_s, rows)).astype(int) for s in (-_WINDOW_S / 2, _WINDOW_S / 2)
    )
    moved_m = np.linalg.norm((tools[after] - tools[before])[:, :3, 3], axis=1)
    is_gripping = abs(openings_m[after] - openings_m[before]) > _STILL_GRIP_M
    is_still = (moved_m < _STILL_M) & (poses.angle_deg(tools[after], tools[before]) < _STILL_DEG) & ~is_gripping
    last = len(rows) - 1
    spans = [(0, 0), (last, last), *((int(a), int(b) - 1) for a, b in runs(rows, is_still, last + 1))]
    spans += [(min(int(b), last),) * 2 for _, b in runs(rows, is_gripping, last + 1)]
    keys: list[Key] = []
    for first, end in sorted(spans):
        # A slow move stays under the threshold too, so a pause is taken in parts.
        while first <= end:
            gone_m = np.linalg.norm((tools[first : end + 1] - tools[first])[:, :3, 3], axis=1)
            stop = first + int(np.append(gone_m > 2 * _SAME_M, True).argmax())
            stillest = first + int(moved_m[first:stop].argmin())
            _add(keys, Key(first, stop - 1, tools[stillest], float(np.median(openings_m[(first + stop) // 2 : stop]))))
            first = stop
    corners = [row for a, b in itertools.pairwise(keys) for row in _corners(tools[:, :3, 3], a.leaves, b.arrives)]
    return sorted(
        [*keys, *(Key(row, row, tools[row], float(openings_m[row])) for row in corners)], key=lambda key: key.arrives
    )


def _corners(path_m: Floats, first: int, last: int) -> list[int]:
    """Those without which straight lines would miss the path, by Douglas and Peucker's splitting."""
    if last - first < 2:
        return []
    out_m, line_m = path_m[first:last] - path_m[first], path_m[last] - path_m[first]
    shares = (out_m @ line_m / max(line_m @ line_m, 1e-12)).clip(0, 1)
    if (astray_m := np.linalg.norm(out_m - shares[:, None] * line_m, axis=1)).max() < _ASTRAY_M:
        return []
    corner = first + int(astray_m.argmax())
    return [*_corners(path_m, first, corner), corner, *_corners(path_m, corner, last)]


def _add(keys: list[Key], key: Key) -> None:
    """One at the place of the last takes that one's place, unless it would undo that one's grip."""
    if keys:
        last, came_with_m = keys[-1], keys[max(len(keys) - 2, 0)].opening_m
        a, b = last.world_from_tool, key.world_from_tool
        is_same_place = np.linalg.norm((a - b)[:3, 3]) < _SAME_M and poses.angle_deg(a, b) < _SAME_DEG
        is_same_grip = abs(key.opening_m - last.opening_m) < _SAME_GRIP_M
        goes_on = (key.opening_m - last.opening_m) * (last.opening_m - came_with_m) > 0
        is_unused = abs(last.opening_m - came_with_m) < _SAME_GRIP_M
        if is_same_place and (is_same_grip or (len(keys) > 1 and (goes_on or is_unused))):
            keys[-1] = key._replace(arrives=last.arrives, leaves=max(key.leaves, last.leaves))
            return
    keys.append(key)
