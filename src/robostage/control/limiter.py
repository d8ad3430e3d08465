"""One servo step: the motion nearest to a wish from which the arm can still brake inside every limit.

A quadratic program picks the velocity from linearised gaps, which lets the arm slide along a boundary. Safety doesn't
rest on it: a step is taken only if the whole braking path after it is clear, and otherwise the arm follows the braking
path that the previous step checked.
"""

import daqp
import numpy as np

from robostage.control import servo_step
from robostage.control.chain import chain_of
from robostage.control.clearance import gaps_at
from robostage.control.compiled import bundle
from robostage.control.servo_step import AIMED_GAP, TAKEN, UNSOLVED, Limits
from robostage.control.surroundings import model_of
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab

NO_SOLUTION = "no motion satisfies every limit"
SLOW_JOINT_RAD_S, SLOW_TOOL_M_S = 0.3, 0.1
_SOLVED = 1


class Limiter:
    """Holds the commanded position and velocity of the arm's joints."""

    def __init__(self, lab: Lab) -> None:
        arm = lab.rig.arm
        self.chain = chain_of(lab)
        self.model, self.gap_names = model_of(lab, self.chain)
        speed = np.minimum([joint.max_speed for joint in lab.robot.arm_joints], arm.max_joint_speed_rad_s)
        self.limits = Limits(speed, arm.max_joint_acceleration_rad_s2, arm.max_tool_speed_m_s)
        slow_tool_m_s = min(arm.max_tool_speed_m_s, SLOW_TOOL_M_S)
        slow_limits = Limits(np.minimum(speed, SLOW_JOINT_RAD_S), self.limits.acceleration, slow_tool_m_s)
        self._program = servo_step.empty_program(len(speed), len(self.gap_names))
        self._memory, self._wish = servo_step.empty_memory(len(speed), len(self.gap_names)), np.zeros(len(speed))
        self.position, self.velocity, _ = self._memory.state
        """These change in place."""
        self.obstacle = ""
        """What held the last step back, if anything did."""
        self._normal, self._slow = (
            bundle((self.chain, self.model, limits, self._memory, self._program))
            for limits in (self.limits, slow_limits)
        )
        self.place(np.array(arm.home_rad))
        # Compile now, not in mid-motion.
        self.step(self.position, 0.004)
        servo_step.take(self._normal, np.zeros(len(speed)), 0.004)
        self.place(np.array(arm.home_rad))

    def place(self, position: Floats) -> None:
        """Start again, at rest. A boundary that is already crossed may not be crossed further."""
        self.position[:], self.velocity[:], self._memory.closes_at[:] = position, 0, 0
        self._memory.floors[:] = np.minimum(self.gaps(self.position) - AIMED_GAP, 0.0)

    def gaps(self, position: Floats) -> Floats:
        return gaps_at(self.chain, self.model, position)

    def step(self, wish: Floats | list[float], dt_s: float, slow: bool = False) -> None:
        """Values of `wish` past the last joint are ignored."""
        program, context = self._program, self._slow if slow else self._normal
        # numba would compile anew, for seconds, on meeting another kind of array, such as a read-only one.
        self._wish[:] = wish[: len(self._wish)]
        outcome, self.obstacle = servo_step.step(context, self._wish, dt_s), ""
        if outcome == UNSOLVED:
            count, used = len(self.position), int(program.used[0])
            bounds = program.upper[: count + used], program.lower[: count + used]
            velocity, _, status, info = daqp.solve(program.hessian, program.linear, program.rows[:used], *bounds)
            if status == _SOLVED:
                self.obstacle = self.gap_names[program.gap_of_row[info["lam"][count:].argmin()]]
                outcome = servo_step.take(context, velocity, dt_s)
            else:
                self.obstacle = NO_SOLUTION
        if outcome != TAKEN:
            self.obstacle = self.gap_names[outcome] if outcome >= 0 else self.obstacle
            self._slow_down(dt_s)

    def brake(self, dt_s: float) -> None:
        self.obstacle = ""
        self._slow_down(dt_s)

    def _slow_down(self, dt_s: float) -> None:
        """All joints slow in proportion, which keeps the arm on the line that was checked."""
        if fastest := np.abs(self.velocity).max():
            self.velocity *= max(0.0, 1 - self.limits.acceleration * dt_s / fastest)
            self.position += self.velocity * dt_s
