"""Inverse kinematics by damped least squares, which stays on the branch that it starts on."""

import math

import numpy as np

from robostage.control.chain import Chain, forward, tool_jacobian
from robostage.control.compiled import compiled
from robostage.geometry.arrays import Floats

METRES_PER_RAD = 0.25
"""How an error of the tool's orientation weighs against one of its position."""
_MAX_REACH_M = 0.06
_MAX_MOVE_RAD = 0.3
_ITERATIONS = 4
_CONVERGED_M = 5e-6
_LEAST_DAMPING_M2 = 1e-5


@compiled
def _pose_error(world_from_tool: Floats, world_from_target: Floats) -> Floats:
    """Translation and weighted rotation vector from the tool to the target, in the world frame."""
    error = np.zeros(6)
    trace = 0.0
    for row in range(3):
        error[row] = world_from_target[row, 3] - world_from_tool[row, 3]
        a, b = (row + 1) % 3, (row + 2) % 3
        for k in range(3):
            trace += world_from_target[row, k] * world_from_tool[row, k]
            error[3 + row] += world_from_tool[a, k] * world_from_target[b, k]
            error[3 + row] -= world_from_tool[b, k] * world_from_target[a, k]
    twice_sine = math.sqrt(error[3] ** 2 + error[4] ** 2 + error[5] ** 2)
    scale = METRES_PER_RAD * math.atan2(twice_sine, trace - 1) / max(twice_sine, 1e-12)
    for row in range(3, 6):
        error[row] *= scale
    return error


@compiled
def _solve_damped(matrix: Floats, error: Floats, damping: float) -> Floats:
    """The x that minimises |matrix x - error|² + damping |x|². numba's own solver would need SciPy."""
    count = matrix.shape[1]
    system = np.zeros((count, count + 1))
    for i in range(count):
        system[i, i] = damping
        for row in range(6):
            system[i, count] += matrix[row, i] * error[row]
            for j in range(i, count):  # it is symmetric, so the upper half will do
                system[i, j] += matrix[row, i] * matrix[row, j]
    for pivot in range(count):
        for i in range(pivot + 1, count):
            factor = system[pivot, i] / system[pivot, pivot]
            for j in range(i, count + 1):
                system[i, j] -= factor * system[pivot, j]
    x = np.empty(count)
    for i in range(count - 1, -1, -1):
        for j in range(i + 1, count):
            system[i, count] -= system[i, j] * x[j]
        x[i] = system[i, count] / system[i, i]
    return x


@compiled
def toward(chain: Chain, start: Floats, world_from_target: Floats) -> Floats:
    """Joints near `start` that bring the tool to the target, or a short way toward one that is far or out of reach.

    Values past the last joint are copied. A joint that starts past its limit may stay there, but goes no further.
    """
    count = len(chain.slides)
    q = start.copy()
    left_over = np.zeros(6)
    for iteration in range(_ITERATIONS):
        frames = forward(chain, q)
        error = _pose_error(frames[-1], world_from_target)
        size_m2 = 0.0
        for row in range(6):
            size_m2 += (error[row] - left_over[row]) ** 2
        if size_m2 < _CONVERGED_M**2:
            break
        if iteration == 0 and size_m2 > _MAX_REACH_M**2:
            for row in range(6):
                left_over[row] = error[row] * (1 - _MAX_REACH_M / math.sqrt(size_m2))
            size_m2 = _MAX_REACH_M**2
        matrix = tool_jacobian(chain, frames)
        for row in range(6):
            error[row] -= left_over[row]
            for i in range(count):
                matrix[row, i] *= METRES_PER_RAD if row >= 3 else 1.0
        # Damping that grows with the error bounds each step at a singularity, and vanishes as the tool arrives.
        damping = _LEAST_DAMPING_M2 + size_m2
        step = _solve_damped(matrix, error, damping)
        for i in range(count):
            if (q[i] >= chain.upper[i] and step[i] > 0) or (q[i] <= chain.lower[i] and step[i] < 0):
                for row in range(6):
                    matrix[row, i] = 0.0
                step = _solve_damped(matrix, error, damping)
        for i in range(count):
            q[i] = min(max(q[i] + step[i], min(chain.lower[i], start[i])), max(chain.upper[i], start[i]))
    farthest = _MAX_MOVE_RAD
    for i in range(count):
        farthest = max(farthest, abs(q[i] - start[i]))
    for i in range(count):
        q[i] = start[i] + (q[i] - start[i]) * _MAX_MOVE_RAD / farthest
    return q
