"""One servo step: the motion nearest to a wish from which the arm can still brake inside every limit.

A quadratic program picks the velocity from linearised gaps, which lets the arm slide along a boundary. Safety doesn't
rest on it: a step is taken only if the whole braking path after it is clear, and otherwise the arm follows the braking
path that the previous step checked.
"""

import math
from typing import NamedTuple

import daqp
import numpy as np

from robostage.control.chain import Chain, chain_of, forward, tool_jacobian
from robostage.control.clearance import Body, body_of, gap_gradient, gaps
from robostage.control.compiled import compiled
from robostage.control.ik import METRES_PER_RAD
from robostage.geometry.arrays import Floats, Ints
from robostage.rig.loader import Lab

_AIMED_GAP = 0.0015  # where the arm comes to rest against a boundary
_LEAST_GAP = 0.0003  # covers how far a gap can dip between two samples of the braking path
_SAMPLE_RAD = 0.04
_FOLLOW_S = 0.016
_APPROACH_S = 0.04
_PLANNED_BRAKING = 0.8  # of the acceleration limit, which leaves room for a late tick
_TOOL_SPEED_AIM = 0.98
_MAX_PUSH_OUT = 0.005  # per second, for an arm that has drifted inside the aimed gap
_JOINT_WEIGHT_M2 = 1e-3
_REACH_M = 1.5  # bounds a gap's change per radian


class Limits(NamedTuple):
    speed: Floats
    acceleration: float
    tool_speed_m_s: float


class _Program(NamedTuple):
    """Minimise (v - aim)' hessian (v - aim), with v and then rows @ v between lower and upper."""

    aim: Floats
    aim_is_feasible: bool
    hessian: Floats
    rows: Floats
    lower: Floats
    upper: Floats
    gap_of_row: Ints


class Limiter:
    """Holds the commanded position and velocity of the arm's joints."""

    def __init__(self, lab: Lab) -> None:
        arm = lab.rig.arm
        self.chain = chain_of(lab.robot)
        self._body, self._gap_names = body_of(lab, self.chain)
        speed = np.minimum([joint.max_speed for joint in lab.robot.arm_joints], arm.max_joint_speed_rad_s)
        self.limits = Limits(speed, arm.max_joint_acceleration_rad_s2, arm.max_tool_speed_m_s)
        self.obstacle = ""
        """What held the last step back, if anything did."""
        self.place(np.array(arm.home_rad))
        self.step(self.position, 0.004)  # compile now, not in mid-motion

    def place(self, position: Floats) -> None:
        """Start again, at rest. A boundary that is already crossed may not be crossed further."""
        self.position, self.velocity = position.copy(), np.zeros(len(position))
        self._floors = np.minimum(self.gaps(position) - _AIMED_GAP, 0.0)

    def gaps(self, position: Floats) -> Floats:
        return gaps(self.chain, self._body, position, forward(self.chain, position))

    def step(self, wish: Floats, dt_s: float) -> None:
        state = self.chain, self._body, self.limits, self._floors, self.position
        program = _program(*state, self.velocity, wish, dt_s)
        velocity, self.obstacle = program.aim, ""
        if not program.aim_is_feasible:
            linear = -program.hessian @ program.aim
            velocity, _, status, info = daqp.solve(program.hessian, linear, program.rows, program.upper, program.lower)
            if status != 1:
                self.obstacle = "no motion satisfies every limit"
                self._slow_down(dt_s)
                return
            pressure = np.abs(info["lam"][len(velocity) :])
            if pressure.any():
                self.obstacle = self._gap_names[program.gap_of_row[pressure.argmax()]]
            velocity = velocity.clip(program.lower[: len(velocity)], program.upper[: len(velocity)])
        blocked_by = _first_breach(*state, velocity, dt_s)
        if blocked_by == _CLEAR:
            self.position, self.velocity = self.position + velocity * dt_s, velocity
        else:
            self.obstacle = self._gap_names[blocked_by] if blocked_by >= 0 else self.obstacle
            self._slow_down(dt_s)

    def brake(self, dt_s: float) -> None:
        self.obstacle = ""
        self._slow_down(dt_s)

    def _slow_down(self, dt_s: float) -> None:
        """All joints slow in proportion, which keeps the arm on the line that was checked."""
        if self.velocity.any():
            self.velocity = self.velocity * max(0.0, 1 - dt_s / _braking_s(self.limits, self.velocity))
            self.position = self.position + self.velocity * dt_s


_CLEAR, _TOO_FAST = -1, -2


@compiled
def _braking_s(limits: Limits, velocity: Floats) -> float:
    fastest = 0.0
    for speed in velocity:
        fastest = max(fastest, abs(speed))
    return fastest / limits.acceleration


@compiled
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def _tool_speed_m_s(tool: Floats, velocity: Floats) -> float:
    return math.sqrt(_dot(tool[0], velocity) ** 2 + _dot(tool[1], velocity) ** 2 + _dot(tool[2], velocity) ** 2)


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
def _program(
    chain: Chain, body: Body, limits: Limits, floors: Floats, q: Floats, velocity: Floats, wish: Floats, dt_s: float
) -> _Program:
    """Also raises the floor of each crossed boundary behind an arm that is retreating from it."""
    count = len(q)
    frames = forward(chain, q)
    tool = tool_jacobian(chain, frames)
    aim = _aim(limits, tool, q, velocity, wish, dt_s)
    gap = gaps(chain, body, q, frames)
    # Twice the time that the braking path is worth, so that braking always satisfies the next step's rows.
    horizon_s = _braking_s(limits, velocity) + _APPROACH_S + dt_s
    lower, upper = np.empty(count + len(gap)), np.empty(count + len(gap))
    fastest_closing = 0.0
    for i in range(count):
        lower[i] = max(-limits.speed[i], velocity[i] - limits.acceleration * dt_s)
        upper[i] = min(limits.speed[i], velocity[i] + limits.acceleration * dt_s)
        fastest_closing += _REACH_M * max(-lower[i], upper[i])
    rows, gap_of_row = np.empty((len(gap), count)), np.empty(len(gap), np.int64)
    used, aim_is_feasible = 0, True
    for g in range(len(gap)):
        floors[g] = min(0.0, max(floors[g], gap[g] - _AIMED_GAP))
        least_opening = min((floors[g] + _AIMED_GAP - gap[g]) / horizon_s, _MAX_PUSH_OUT)
        if least_opening > -fastest_closing:
            gradient = gap_gradient(chain, body, frames, g)
            most_closing = 0.0
            for i in range(count):
                rows[used, i] = gradient[i]
                most_closing += min(gradient[i] * lower[i], gradient[i] * upper[i])
            if most_closing < least_opening - 1e-9:
                aim_is_feasible &= _dot(gradient, aim) >= least_opening - 1e-9
                lower[count + used], upper[count + used], gap_of_row[used] = least_opening, 1e30, g
                used += 1
    # Nearness is measured at the tool, so that the tool slides along a boundary and keeps its orientation.
    hessian = np.zeros((count, count))
    for i in range(count):
        hessian[i, i] = _JOINT_WEIGHT_M2
        for j in range(count):
            for row in range(6):
                hessian[i, j] += tool[row, i] * tool[row, j] * (1.0 if row < 3 else METRES_PER_RAD**2)
    size = count + used
    return _Program(aim, aim_is_feasible, hessian, rows[:used], lower[:size], upper[:size], gap_of_row[:used])


@compiled
def _first_breach(
    chain: Chain, body: Body, limits: Limits, floors: Floats, q: Floats, velocity: Floats, dt_s: float
) -> int:
    """The first gap that closes if the arm takes this step and then brakes, or _TOO_FAST, or _CLEAR."""
    travel_s = _braking_s(limits, velocity) / 2
    travel_rad = 0.0
    for speed in velocity:
        travel_rad += abs(speed) * travel_s
    if not math.isfinite(travel_rad):
        return _TOO_FAST
    samples = 1 + int(travel_rad / _SAMPLE_RAD)
    ahead = np.empty(len(q))
    for sample in range(samples + 1):
        for i in range(len(q)):
            ahead[i] = q[i] + velocity[i] * (dt_s + travel_s * sample / samples)
        frames = forward(chain, ahead)
        if sample == 0 and _tool_speed_m_s(tool_jacobian(chain, frames), velocity) > limits.tool_speed_m_s:
            return _TOO_FAST
        gap = gaps(chain, body, ahead, frames)
        for g in range(len(gap)):
            if gap[g] < floors[g] + _LEAST_GAP:
                return g
    return _CLEAR
