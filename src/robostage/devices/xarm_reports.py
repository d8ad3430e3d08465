"""Reads the control box's 250 Hz report, the only one with acceleration. The SDK has no connection for it."""

import socket
import struct
import time
from collections import deque
from typing import NamedTuple

import numpy as np

from robostage.devices.xarm_link import LinkError
from robostage.geometry.arrays import Floats

PORT = 30000
LEAST_FIRMWARE = (2, 1)
SIZE = 784
HEAD = struct.Struct(">IQB")  # size, microseconds, mode and state
OFFSETS = (116, 144, 172, 228)  # of seven little-endian floats each: position, velocity, acceleration and torque
_SILENT_S = 1.0
_CLOCK_WINDOW = 500


class Report(NamedTuple):
    time_s: float
    """When it was measured, on this machine's monotonic clock."""
    state: int
    mode: int
    values: Floats
    """Rows of position, velocity, acceleration and torque."""


class ReportStream:
    def __init__(self, address: str, joints: int) -> None:
        try:
            self._socket = socket.create_connection((address, PORT), timeout=_SILENT_S)
        except OSError as error:
            raise LinkError(f"the control box at {address} sends no reports on port {PORT}", lost=True) from error
        self._file, self._joints = self._socket.makefile("rb"), joints
        self._delays_s: deque[float] = deque(maxlen=_CLOCK_WINDOW)

    def read(self) -> Report:
        try:
            size, microseconds, mode_and_state = HEAD.unpack(head := self._file.read(HEAD.size))
            data = head + self._file.read(min(size, 1 << 16) - HEAD.size)
            values = np.array([np.frombuffer(data, "<f4", self._joints, offset) for offset in OFFSETS], np.float64)
        except (OSError, ValueError, struct.error) as error:
            raise LinkError("the control box stopped reporting", lost=True) from error
        # The box's clock spaces the reports, and the one that came quickest ties that clock to ours.
        self._delays_s.append(time.monotonic() - microseconds / 1e6)
        return Report(microseconds / 1e6 + min(self._delays_s), mode_and_state & 15, mode_and_state >> 4, values)

    def close(self) -> None:
        self._file.close()
        self._socket.close()
