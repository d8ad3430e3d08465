"""A real xArm in servo-joint mode. It connects by itself, again and again, and moves only after `resume`."""

import threading
import time
from collections.abc import Callable

import numpy as np

from robostage.devices.arm import ArmState
from robostage.devices.servo_stream import ServoStream
from robostage.devices.xarm_connection import TO_CLEAR, Connection
from robostage.devices.xarm_link import LinkError
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.rig.loader import Lab

_MAX_BACKLOG_S = 0.1
_POLL_S = 0.2
_READY_S = 2.0
_STATES = {3: "paused", 4: "stopped", 5: "reconfigured"}


class XArm:
    def __init__(self, lab: Lab, address: str, on_state: Callable[[float, ArmState], None]) -> None:
        """`on_state` gets each report and its monotonic time, from another thread."""
        self._lab, self._address, self._on_state = lab, address, on_state
        self._max_speed_rad_s = lab.rig.arm.max_joint_speed_rad_s
        self.max_jump_rad = 0.01 + 0.04 * self._max_speed_rad_s  # ten commands may go missing
        self.target: Floats | None = None
        self._connection: Connection | None = None
        self._stream: ServoStream | None = None
        self._first_opening_m: float | None = None
        self._stopped_because, self._fault, self._lost = f"connecting to the control box at {address}", "", False
        self._using_link, self._using_stream = threading.Lock(), threading.Lock()
        self._due, self._closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str:
        return f"{self._fault}. {TO_CLEAR}" if self._fault else self._stopped_because

    def command(self, stamp_s: float, target: Floats) -> None:
        with self._using_stream:
            if self._stream is None or (connection := self._connection) is None:
                return
            self._stream.add(stamp_s, target[:-1])
            self.target, late = target, self._stream.backlog_s > _MAX_BACKLOG_S
        self._due.set()
        # The gripper hears nothing until its command changes, so a grip outlasts a restart.
        if self._first_opening_m is None:
            self._first_opening_m = target[-1]
        if connection.gripper_target_m is not None or target[-1] != self._first_opening_m:
            connection.gripper_target_m = target[-1]
        if late:
            self.stop(f"the control box stalled for over {_MAX_BACKLOG_S:g} s")

    def stop(self, reason: str) -> None:
        """The box keeps the last target that it was sent."""
        with self._using_stream:
            self._stream, self._stopped_because = None, self._stopped_because or reason

    def resume(self) -> None:
        with self._using_link:
            if self._stream is not None:
                return
            connection = self._connected()
            if fault := connection.arm.fault():
                self._fault = fault
                raise RefusedError(self.problem)
            connection.arm.enable_servo_mode(self._lab.rig.arm.payload)
            connection.gripper.enable_gripper()
            connection.opening_m = connection.gripper.gripper_opening_m()
            measured = self._measured_when_ready(connection)
            connection.arm.servo(measured)
            connection.gripper_target_m = self._first_opening_m = None
            with self._using_stream:
                self.target = np.append(measured, connection.opening_m if self.target is None else self.target[-1])
                self._stream, self._stopped_because, self._fault = ServoStream(measured, self._max_speed_rad_s), "", ""

    def clear_fault(self) -> None:
        with self._using_link:
            if self._stream is not None:
                return
            connection = self._connected()
            connection.gripper.clear_gripper_fault()
            connection.arm.clear_fault()
            self._fault, self._stopped_because = (
                connection.arm.fault(),
                "the arm is waiting to be resumed after a fault",
            )
            if self._fault:
                raise RefusedError(f"it is still there: {self._fault}")

    def close(self) -> None:
        self._closed = True
        self._due.set()
        self._thread.join(timeout=2.0)

    def _connected(self) -> Connection:
        if self._connection is None or self._lost:
            raise RefusedError(self._stopped_because)
        return self._connection

    def _measured_when_ready(self, connection: Connection) -> Floats:
        asked_s = time.monotonic()
        while time.monotonic() - asked_s < _READY_S:
            if (report := connection.report) and report.time_s > asked_s and report.state <= 2 and report.mode == 1:
                return np.array(report.values[0])
            time.sleep(0.004)
        raise RefusedError(connection.arm.fault() or "the arm did not become ready. Is it in manual mode?")

    def _on_error(self, error: LinkError) -> None:
        self.stop(str(error))
        if error.lost:
            self._lost, self._stopped_because, self._fault = True, str(error), ""

    def _run(self) -> None:
        while not self._closed:
            commanded = self._due.wait(_POLL_S)
            self._due.clear()
            with self._using_link:
                try:
                    self._tend(commanded)
                except LinkError as error:
                    self._on_error(error)
                    if self._connection is None:
                        self._stopped_because = str(error)
        if self._connection:
            self._connection.close()

    def _tend(self, commanded: bool) -> None:
        connection = self._connection
        if connection is None or self._lost:
            self._connection = None
            if connection:
                connection.close()
            self._lost = False
            self._connection = Connection(self._lab, self._address, self._on_state, self._on_error)
            self._stopped_because = "the arm is connected, and waiting to be resumed"
        elif self._stream is None:
            self._fault = connection.arm.fault()
        elif (report := connection.report) and (report.state in _STATES or report.mode != 1):
            self.stop(f"the control box is {_STATES.get(report.state, 'out of servo mode')}")
        elif commanded:
            with self._using_stream:
                target = self._stream.next(time.monotonic()) if self._stream else None
            if target is not None:
                connection.arm.servo(target)
