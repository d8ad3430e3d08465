"""The compiled half of the limiter: states a step's quadratic program, and checks the braking path after it."""

import math
from typing import NamedTuple

import numpy as np

from robostage.control.chain import Chain, forward, tool_jacobian
from robostage.control.clearance import (
    Model,
    first_closed,
    gap,
    most_closing,
    sweeps,
    write_gradient,
)
from robostage.control.compiled import Bundle, compiled, compiled_inner
from robostage.control.ik import METRES_PER_RAD
from robostage.geometry.arrays import Floats, Ints

AIMED_GAP = 0.0012  # where the arm comes to rest against a boundary
TAKEN, TOO_FAST, UNSOLVED = -1, -2, -3
_LEAST_GAP = 0.0004  # covers how far a gap can dip between two samples of the braking path
_SAMPLE_RAD = 0.02
_FOLLOW_S = 0.016
_APPROACH_S = 0.04
_PLANNED_BRAKING = 0.8  # of the acceleration limit, which leaves room for a late tick
_TOOL_SPEED_AIM = 0.98
_TOOL_SPEED_CHECKS = (0.0, 0.2, 0.4, 0.7)  # shares of the braking path
_MAX_PUSH_OUT = 0.005  # per second, for an arm that has drifted inside the aimed gap
_JOINT_WEIGHT_M2 = 1e-3


class Limits(NamedTuple):
    speed: Floats
    acceleration: float
    tool_speed_m_s: float


class Program(NamedTuple):
    """Minimise v' hessian v / 2 + linear' v, with v and then rows @ v between lower and upper."""

    hessian: Floats
    linear: Floats
    rows: Floats
    upper: Floats
    lower: Floats
    gap_of_row: Ints
    near: Ints
    """Every gap that this step and the braking after it could close."""
    used: Ints
    """How much of `rows`, and of `near`."""


class Memory(NamedTuple):
    """What one step leaves for the next. It changes in place."""

    state: Floats
    """Rows: position, velocity, and the position at the last call of `step`."""
    floors: Floats
    """How far below zero each gap may be, because it already was."""
    odometer: Floats
    """One number: the most that any gap can have changed, summed over all steps."""
    closes_at: Floats
    """For each gap, the odometer's earliest reading at which it can be down to the aimed gap."""


Context = Bundle[tuple[Chain, Model, Limits, Memory, Program]]


def empty_memory(joints: int, gaps: int) -> Memory:
    return Memory(np.zeros((3, joints)), np.zeros(gaps), np.zeros(1), np.zeros(gaps))


def empty_program(joints: int, gaps: int) -> Program:
    floats = (np.zeros(shape) for shape in [(joints, joints), joints, (gaps, joints), joints + gaps, joints + gaps])
    return Program._make([*floats, *(np.zeros(size, np.int64) for size in (gaps, gaps, 2))])


@compiled_inner
def _braking_s(limits: Limits, velocity: Floats) -> float:
    fastest = 0.0
    for speed in velocity:
        fastest = max(fastest, abs(speed))
    return fastest / limits.acceleration


@compiled_inner
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled_inner
def _tool_speed_m_s(tool: Floats, velocity: Floats) -> float:
    return math.sqrt(_dot(tool[0], velocity) ** 2 + _dot(tool[1], velocity) ** 2 + _dot(tool[2], velocity) ** 2)


@compiled_inner
def _most_change(model: Model, a: Floats, b: Floats) -> float:
    """Of any gap, between two positions."""
    total = largest = 0.0
    for joint in range(len(a)):
        reach_m = 0.0
        for frame in range(joint + 1, len(a) + 1):
            reach_m = max(reach_m, model.reach_m[frame, joint])
        total, largest = total + reach_m * abs(a[joint] - b[joint]), max(largest, abs(a[joint] - b[joint]))
    return max(total, largest)


@compiled
def _aim(limits: Limits, tool: Floats, q: Floats, velocity: Floats, wish: Floats, dt_s: float) -> Floats:
    """Straight for the wish, as fast as the speed and acceleration limits allow without overshooting it."""
    count = len(q)
    aim = np.empty(count)
    rate = 1 / max(_FOLLOW_S, 2 * dt_s)
    for i in range(count):
        aim[i] = wish[i] - q[i]
        stoppable = math.sqrt(2 * _PLANNED_BRAKING * limits.acceleration * abs(aim[i]))
        if aim[i] != 0:
            rate = min(rate, min(limits.speed[i], stoppable) / abs(aim[i]))
    rate = min(rate, _TOOL_SPEED_AIM * limits.tool_speed_m_s / _tool_speed_m_s(tool, aim))
    share = 1.0
    for i in range(count):
        aim[i] = aim[i] * rate - velocity[i]
        share = min(share, limits.acceleration * dt_s / abs(aim[i]))
    for i in range(count):
        aim[i] = velocity[i] + share * aim[i]
    return aim


@compiled
def step(context: Context, wish: Floats, dt_s: float) -> int:
    """Head straight for the wish, and answer as `take` does. If a gap is in the way, fill in `program`: UNSOLVED.

    The floor of each crossed boundary rises behind an arm that retreats from it.
    """
    chain, model, limits, memory, program = context.items
    state, floors, odometer, closes_at = memory
    q, velocity, count = state[0], state[1], state.shape[1]
    frames = forward(chain, q)
    tool = tool_jacobian(chain, frames)
    aim = _aim(limits, tool, q, velocity, wish, dt_s)
    # Twice the time that the braking path is worth, so that braking always satisfies the next step's rows.
    horizon_s = _braking_s(limits, velocity) + _APPROACH_S + dt_s
    lower, upper, most_change, travel = program.lower, program.upper, limits.acceleration * dt_s, np.empty(count)
    for i in range(count):
        lower[i] = min(max(-limits.speed[i], velocity[i] - most_change), velocity[i] + most_change)
        upper[i] = max(min(limits.speed[i], velocity[i] + most_change), velocity[i] - most_change)
        travel[i] = max(-lower[i], upper[i]) * horizon_s
    table, gradient = sweeps(model, travel), np.empty(count)
    used, nearby, aim_is_feasible = 0, 0, True
    odometer[0] += _most_change(model, q, state[2])
    for i in range(count):
        state[2, i], gradient[i] = q[i], 0.0
    out_of_reach = odometer[0] + _most_change(model, travel, gradient)
    for row in range(len(floors)):
        if closes_at[row] > out_of_reach:
            continue
        closing = most_closing(model, table, travel, row)
        room = gap(chain, model, q, frames, row, closing + AIMED_GAP) - AIMED_GAP
        floors[row], closes_at[row] = min(0.0, max(floors[row], room)), odometer[0] + room
        room -= floors[row]
        if room < closing:
            program.near[nearby] = row
            nearby += 1
            write_gradient(chain, model, frames, row, gradient)
            fastest_closing = most_opening = 0.0
            for i in range(count):
                program.rows[used, i] = gradient[i]
                fastest_closing += min(gradient[i] * lower[i], gradient[i] * upper[i])
                most_opening += abs(gradient[i]) * most_change
            least_opening = min(-room / horizon_s, min(_MAX_PUSH_OUT, most_opening / 4))
            if fastest_closing < least_opening - 1e-9:
                aim_is_feasible &= _dot(gradient, aim) >= least_opening - 1e-9
                lower[count + used], upper[count + used], program.gap_of_row[used] = least_opening, 1e30, row
                used += 1
    program.used[0], program.used[1] = used, nearby
    if aim_is_feasible:
        return take(context, aim, dt_s)
    # Nearness is measured at the tool, so that the tool slides along a boundary and keeps its orientation.
    for i in range(count):
        for j in range(count):
            program.hessian[i, j] = _JOINT_WEIGHT_M2 if i == j else 0.0
            for row in range(6):
                program.hessian[i, j] += tool[row, i] * tool[row, j] * (1.0 if row < 3 else METRES_PER_RAD**2)
        program.linear[i] = -_dot(program.hessian[i], aim)
    return UNSOLVED


@compiled
def take(context: Context, velocity: Floats, dt_s: float) -> int:
    """Take a step at this velocity if it and the braking after it are safe: TAKEN, TOO_FAST, or the gap that closes."""
    chain, model, limits, memory, program = context.items
    state, floors = memory.state, memory.floors
    count, near = len(velocity), program.near[: program.used[1]]
    after, braking, ahead, least = np.empty(count), np.empty(count), np.empty(count), np.empty(len(near))
    for i in range(count):
        velocity[i] = min(max(velocity[i], program.lower[i]), program.upper[i])
    braking_s = _braking_s(limits, velocity)
    for i in range(count):
        after[i], braking[i] = state[0, i] + velocity[i] * dt_s, velocity[i] * braking_s / 2
    # The tool can speed up while the joints slow down, if the arm is unfolding.
    turn_rad = 0.0
    for i in range(count):
        turn_rad, ahead[i] = turn_rad + abs(braking[i]), 0.0
    most_gain_m_s = 2 * turn_rad * _most_change(model, velocity, ahead)
    for share in _TOOL_SPEED_CHECKS:
        for i in range(count):
            ahead[i] = after[i] + share * braking[i]
        tool_speed_m_s = _tool_speed_m_s(tool_jacobian(chain, forward(chain, ahead)), velocity) * math.sqrt(1 - share)
        if not tool_speed_m_s <= limits.tool_speed_m_s:  # nor is a NaN
            return TOO_FAST
        if tool_speed_m_s + most_gain_m_s <= limits.tool_speed_m_s:
            break
    for n in range(len(near)):
        least[n] = floors[near[n]] + _LEAST_GAP
    closed = first_closed(chain, model, after, braking, _SAMPLE_RAD, near, least)
    if closed >= 0:
        return closed
    for i in range(count):
        state[0, i], state[1, i] = after[i], velocity[i]
    return TAKEN
