"""Everything that is open to one control box: a link for the arm, another for the gripper, and its reports."""

import contextlib
import threading
import time
from collections.abc import Callable

import numpy as np

from robostage.devices import xarm_reports
from robostage.devices.arm import ArmState
from robostage.devices.xarm_link import EMULATOR_SERIAL, GRIPPER_UNITS_PER_M, LinkError, XArmLink
from robostage.devices.xarm_reports import Report, ReportStream
from robostage.rig.loader import Lab

POWERED_STATES = (1, 2, 3)  # moving, ready and paused
TO_CLEAR = "Put that right, then run `robostage arm clear` and `robostage arm resume`"
_GRIPPER_PERIOD_S = 0.03


def _check_identity(link: XArmLink, lab: Lab) -> None:
    serial, axes, firmware = link.identity
    if lab.rig.arm.emulated and serial != EMULATOR_SERIAL:
        raise LinkError(f"the rig says that its control box is emulated, but {serial} is a real one")
    if axes != len(lab.robot.arm_joints):
        raise LinkError(f"this arm has {axes} joints and the rig's URDF has {len(lab.robot.arm_joints)}. Set arm.urdf")
    if firmware < xarm_reports.LEAST_FIRMWARE:
        raise LinkError(f"firmware {'.'.join(map(str, firmware))} is older than 2.1. Update it in UFACTORY Studio")


class Connection:
    """The SDK makes calls on one link wait for each other, so the slow gripper has a link and a thread to itself."""

    def __init__(
        self, lab: Lab, address: str, on_state: Callable[[float, ArmState], None], on_error: Callable[[LinkError], None]
    ) -> None:
        """The callbacks come from this connection's threads."""
        self._on_state, self._on_error = on_state, on_error
        self._closed = threading.Event()
        self.report: Report | None = None
        self.opening_m: float | None = None
        self.gripper_target_m: float | None = None
        """Nothing is sent to the gripper until this is set, so it keeps whatever grip it has."""
        self._opening_m_s = 0.0
        with contextlib.ExitStack() as opened:
            self.arm = opened.enter_context(contextlib.closing(XArmLink(address, lab.rig.arm.port)))
            _check_identity(self.arm, lab)
            self.gripper = opened.enter_context(contextlib.closing(XArmLink(address, lab.rig.arm.port)))
            self._reports = opened.enter_context(contextlib.closing(ReportStream(address, self.arm.identity.axes)))
            if not self.arm.fault():
                with contextlib.suppress(LinkError):
                    self.opening_m = self.gripper.gripper_opening_m()
            self._opened = opened.pop_all()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._read_reports, self._tend_gripper)]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join()
        self._opened.close()

    def _read_reports(self) -> None:
        try:
            while not self._closed.is_set():
                self.report = report = self._reports.read()
                if self.opening_m is not None:
                    gripper = [self.opening_m], [self._opening_m_s], [0.0], [0.0]
                    self._on_state(report.time_s, ArmState(*np.hstack([report.values, gripper])))
        except LinkError as error:
            self._on_error(error)

    def _tend_gripper(self) -> None:
        sent, read_s = None, time.monotonic()
        while not self._closed.wait(_GRIPPER_PERIOD_S):
            # An emergency stop cuts the gripper's power, and asking it then may raise a fault of its own.
            if self.report is None or self.report.state not in POWERED_STATES:
                continue
            try:
                target_m = self.gripper_target_m
                if target_m is not None and (units := round(target_m * GRIPPER_UNITS_PER_M)) != sent:
                    self.gripper.set_gripper(units)
                    sent = units
                opening_m, now_s = self.gripper.gripper_opening_m(), time.monotonic()
                self._opening_m_s = 0.0 if self.opening_m is None else (opening_m - self.opening_m) / (now_s - read_s)
                self.opening_m, read_s = opening_m, now_s
            except LinkError as error:
                self._on_error(error)


def examine(lab: Lab, address: str) -> str:
    """Describe a sound arm, or raise what is wrong with it. This only reads."""
    with contextlib.closing(XArmLink(address, lab.rig.arm.port)) as link:
        _check_identity(link, lab)
        with contextlib.closing(ReportStream(address, link.identity.axes)) as reports:
            reports.read()
        if fault := link.fault():
            raise LinkError(f"{fault}. {TO_CLEAR}")
        try:
            opening_m = link.gripper_opening_m()
        except LinkError as error:
            raise LinkError(f"{error}. Check the gripper's cable. {TO_CLEAR}") from error
    firmware = ".".join(map(str, link.identity.firmware))
    return f"{link.identity.serial} at {address}, firmware {firmware}, with its gripper open {1000 * opening_m:.0f} mm"
