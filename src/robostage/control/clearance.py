"""Measures a model's gaps, in metres or for a joint's limit in radians. A gap is negative once it is crossed."""

import math
from typing import NamedTuple

import numpy as np

from robostage.control import distances
from robostage.control.chain import Chain, forward
from robostage.control.compiled import compiled, compiled_inner
from robostage.control.distances import Contact, Point, dot, minus, point
from robostage.geometry.arrays import Floats, Ints

JOINT, PLANE, CAPSULE, BOX = range(4)


class Model(NamedTuple):
    rows: Ints
    """One for each gap: its kind, then a joint and a side, or a capsule and the plane, capsule or box that it nears."""
    frame: Ints
    """Of each capsule."""
    capsules: Floats
    """Two ends in that frame, the radius, and that of a ball around the first end that holds the whole capsule."""
    fence_m: Floats
    """Rows: min and max."""
    box_from_world: Floats
    box_half_m: Floats
    reach_m: Floats
    """For each frame and joint, the most that a shape on the frame can move per unit of the joint."""


@compiled_inner
def _end(model: Model, frames: Floats, capsule: int, end: int) -> Point:
    return distances.transformed(frames[model.frame[capsule]], point(model.capsules[capsule, 3 * end :]))


@compiled_inner
def _contact(model: Model, frames: Floats, row: int) -> Contact:
    kind, i, j = model.rows[row, 0], model.rows[row, 1], model.rows[row, 2]
    a, radius_m = _end(model, frames, i, 0), model.capsules[i, 6]
    if kind == PLANE:
        axis, sign = j >> 1, 1.0 - 2.0 * (j & 1)
        away = sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)
        return dot(a, away) - sign * model.fence_m[j & 1, axis] - radius_m, a, away
    b = _end(model, frames, i, 1)
    if kind == BOX:
        distance, at, away = distances.segment_to_box(a, b, model.box_from_world[j], point(model.box_half_m[j]))
        return distance - radius_m, at, away
    distance, at, away = distances.segment_to_segment(a, b, _end(model, frames, j, 0), _end(model, frames, j, 1))
    return distance - radius_m - model.capsules[j, 6], at, away


@compiled_inner
def gap(chain: Chain, model: Model, q: Floats, frames: Floats, row: int, enough: float) -> float:
    """A gap that is wider than `enough` may be understated, though not to below that."""
    kind, i, j = model.rows[row, 0], model.rows[row, 1], model.rows[row, 2]
    if kind == JOINT:
        return float(chain.upper[i] - q[i] if j else q[i] - chain.lower[i])
    if kind != PLANE:
        a = _end(model, frames, i, 0)
        if kind == CAPSULE:
            apart = minus(a, _end(model, frames, j, 0))
            at_least = math.sqrt(dot(apart, apart)) - model.capsules[j, 7]
        else:
            at_least = distances.segment_to_box(a, a, model.box_from_world[j], point(model.box_half_m[j]))[0]
        if at_least - model.capsules[i, 7] >= enough:
            return float(at_least - model.capsules[i, 7])
    return _contact(model, frames, row)[0]


@compiled
def gaps_at(chain: Chain, model: Model, q: Floats) -> Floats:
    frames, gaps = forward(chain, q), np.empty(len(model.rows))
    for row in range(len(gaps)):
        gaps[row] = gap(chain, model, q, frames, row, math.inf)
    return gaps


@compiled
def sweeps(model: Model, change: Floats) -> Floats:
    """For each two frames, the most that a shape on the first moves against the second as the joints change so much."""
    table = np.zeros((len(change) + 1, len(change) + 1))
    for far in range(1, len(table)):
        for joint in range(far - 1, -1, -1):
            table[far, joint] = table[far, joint + 1] + model.reach_m[far, joint] * abs(change[joint])
    return table


@compiled_inner
def most_closing(model: Model, table: Floats, change: Floats, row: int) -> float:
    """By how much a gap can change at most. `table` is the `sweeps` of `change`."""
    kind, i, j = model.rows[row, 0], model.rows[row, 1], model.rows[row, 2]
    return float(abs(change[i]) if kind == JOINT else table[model.frame[i], model.frame[j] if kind == CAPSULE else 0])


@compiled_inner
def write_gradient(chain: Chain, model: Model, frames: Floats, row: int, gradient: Floats) -> None:
    """How fast the gap opens, per unit speed of each joint."""
    kind, i, j = model.rows[row, 0], model.rows[row, 1], model.rows[row, 2]
    for joint in range(len(gradient)):
        gradient[joint] = 1.0 - 2.0 * j if kind == JOINT and joint == i else 0.0
    if kind != JOINT:
        _, at, away = _contact(model, frames, row)
        # Joints that carry both shapes don't change the gap between them.
        for joint in range(model.frame[j] if kind == CAPSULE else 0, model.frame[i]):
            frame = frames[joint + 1]
            axis = frame[0, 2], frame[1, 2], frame[2, 2]
            x, y, z = minus(at, (frame[0, 3], frame[1, 3], frame[2, 3]))
            moment = y * away[2] - z * away[1], z * away[0] - x * away[2], x * away[1] - y * away[0]
            gradient[joint] = dot(axis, away if chain.slides[joint] else moment)


@compiled
def first_closed(
    chain: Chain, model: Model, start: Floats, change: Floats, step_rad: float, rows: Ints, least: Floats
) -> int:
    """Along the straight line from `start`, the first of `rows` that is narrower than its entry of `least`, or -1.

    Samples are `step_rad` apart. A gap is not measured again until it could have closed.
    """
    length_rad = 0.0
    for each in change:
        length_rad += abs(each)
    table, q, due = sweeps(model, change), np.empty(len(start)), np.zeros(len(rows))
    share, step = 0.0, step_rad / length_rad
    while len(rows):
        for i in range(len(q)):
            q[i] = start[i] + change[i] * share
        frames, soonest = forward(chain, q), math.inf
        for n in range(len(rows)):
            if due[n] < share + step:
                closing = most_closing(model, table, change, rows[n])
                room = gap(chain, model, q, frames, rows[n], least[n] + closing * min(4 * step, 1.0)) - least[n]
                if room < 0:
                    return int(rows[n])
                due[n] = share + room / max(closing, 1e-12)
            soonest = min(soonest, due[n])
        if share >= 1 or soonest >= 1:
            break
        share = min(max(soonest, share + step), 1.0)
    return -1
