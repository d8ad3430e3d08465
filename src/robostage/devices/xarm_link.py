"""One connection to an xArm's control box through the vendor's SDK, with the SDK's traps closed."""

import contextlib
import io
import logging
import socket
import struct
from typing import Any, NamedTuple

import numpy as np

from robostage import extras
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats
from robostage.rig.arm import Payload

EMULATOR_SERIAL = "XI1305EMULATED"
GRIPPER_UNITS_PER_M = 10_000
_SERVO_MODE = 1
_ASK_VERSION = struct.pack(">HHHB", 1, 2, 1, 1)
_PATIENT_S, _HASTY_S = 2.0, 0.25
_NOT_READY = 9
_GRIPPER_SPEED = 3000
_CODES = {
    1: "the controller has a fault",
    3: "the control box did not answer in time",
    _NOT_READY: "the arm is not ready",
    102: "the gripper has a fault",
    -1: "the connection is closed",
    -2: "the arm is not ready",
}
_LOST = (3, -1)


class LinkError(RefusedError):
    def __init__(self, message: str, lost: bool = False) -> None:
        super().__init__(message)
        self.lost = lost
        """Whether the connection is past use."""


class Identity(NamedTuple):
    serial: str
    axes: int
    firmware: tuple[int, ...]


def _connect(address: str, port: int) -> Any:
    extras.require("xarm")
    default_timeout_s = socket.getdefaulttimeout()
    try:
        # Facing a box that accepts a connection and then says nothing, the SDK would keep asking for 200 s.
        with socket.create_connection((address, port), timeout=1.0) as probe:
            probe.sendall(_ASK_VERSION)
            probe.recv(256)
        with contextlib.redirect_stdout(io.StringIO()):  # the SDK prints, and standard output may be JSON
            from xarm.core.config.x_config import XCONF
            from xarm.core.utils import log
            from xarm.wrapper import XArmAPI

            for logger in (log.logger, log.origin_logger):
                logger.setLevel(logging.CRITICAL)
            XCONF.SocketConf.TCP_CONTROL_PORT = port
            return XArmAPI(
                address,
                is_radian=True,
                forbid_uds=True,  # or a stray local socket takes the place of the address
                check_is_pause=False,  # or a gripper call blocks for as long as the arm is paused
                baud_checkset=False,  # or a gripper call may clear a fault and restart the arm
                enable_report=False,  # its reports lack acceleration, and its cache of them lags
                timed_comm=False,
            )
    except Exception as error:  # the SDK raises nothing more specific
        raise LinkError(f"no control box answers at {address}:{port}", lost=True) from error
    finally:
        socket.setdefaulttimeout(default_timeout_s)  # the SDK sets it for the whole process


class XArmLink:
    """Each call succeeds or raises. None moves the arm or clears a fault unless that is its job."""

    def __init__(self, address: str, port: int) -> None:
        self._sdk = _connect(address, port)
        self._sdk.set_timeout(_HASTY_S)
        self.identity = Identity(str(self._sdk.sn), self._sdk.axis, tuple(self._sdk.version_number))

    def close(self) -> None:
        self._sdk.disconnect()

    def fault(self) -> str:
        """Asked afresh each time, since other calls report success during a fault."""
        from xarm.core.config.x_code import ControllerError

        code, _ = _value(self._sdk.get_err_warn_code())
        if not code:
            return ""
        error = ControllerError(code, status=0)
        words = (text["en"].replace("{}", "?").strip(". ") for text in (error.title, error.description))
        return f"controller fault C{code}: " + ". ".join(filter(None, words))

    def clear_fault(self) -> None:
        self._sdk.clean_error()
        self._sdk.clean_warn()

    def enable_servo_mode(self, payload: Payload) -> None:
        self._refuse_in_fault()
        self._sdk.set_timeout(_PATIENT_S)
        try:
            _check(self._sdk.motion_enable(True))
            # Setting the payload or the mode takes the arm out of its ready state, so they come first.
            _check(self._sdk.set_tcp_load(payload.mass_kg, [1000 * value for value in payload.centre_m]), _NOT_READY)
            _check(self._sdk.set_mode(_SERVO_MODE))
            self._refuse_in_fault()  # state 0 would clear one
            _check(self._sdk.set_state(0))
        finally:
            self._sdk.set_timeout(_HASTY_S)

    def servo(self, q: Floats) -> None:
        if not np.isfinite(q).all():  # the SDK would send it
            raise LinkError("a target was not a number")
        _check(self._sdk.set_servo_angle_j(q.tolist()))

    def enable_gripper(self) -> None:
        for code in (
            self._sdk.set_gripper_mode(0),
            self._sdk.set_gripper_enable(True),
            self._sdk.set_gripper_speed(_GRIPPER_SPEED),
        ):
            self._check_gripper(code)

    def clear_gripper_fault(self) -> None:
        self._sdk.clean_gripper_error()

    def set_gripper(self, units: int) -> None:
        _check(self._sdk.set_gripper_position(units, no_check=True))  # one round trip, and no waiting for the arm

    def gripper_opening_m(self) -> float:
        answer = self._sdk.get_gripper_position()
        self._check_gripper(answer if isinstance(answer, int) else answer[0])  # a fault comes as a bare code
        if (units := _value(answer)) is None:
            raise LinkError("the gripper did not answer")
        return float(units / GRIPPER_UNITS_PER_M)

    def _check_gripper(self, code: int) -> None:
        from xarm.core.config.x_code import GripperError

        if code == 102:
            number = _value(self._sdk.get_gripper_err_code())
            raise LinkError(f"gripper fault G{number}: {GripperError(number, status=0).title['en']}")
        _check(code)

    def _refuse_in_fault(self) -> None:
        if fault := self.fault():
            raise LinkError(fault)


def _check(code: int, *also_fine: int) -> None:
    if code and code not in also_fine:
        raise LinkError(_CODES.get(code, f"the SDK gave code {code}"), lost=code in _LOST)


def _value(answer: tuple[int, Any]) -> Any:
    """After a failure the SDK's value is zeros, a stale copy or a string."""
    _check(answer[0])
    return answer[1]
