"""An xArm control box on loopback, with the twin for an arm. The vendor's SDK connects to it unmodified.

It follows the SDK's source and the vendor's guides. Where a real box differs from them, so does this.
"""

import contextlib
import math
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from robostage.devices import xarm_reports
from robostage.devices.arm import ArmState
from robostage.devices.xarm_link import EMULATOR_SERIAL, GRIPPER_UNITS_PER_M
from robostage.errors import RefusedError
from robostage.geometry.arrays import Floats

READY, PAUSED, STOPPED, RECONFIGURED = 2, 3, 4, 5
EMERGENCY_STOP, TOO_FAST, COLLISION = 1, 24, 31
_MAX_STEP_RAD = 0.05
_GRIPPER_ERROR, _GRIPPER_TARGET, _GRIPPER_POSITION = 0x000F, 0x0700, 0x0702
_SDK_REPORTS = {30001: (145, 0.2), 30002: (245, 0.2), 30003: (87, 0.01)}  # size and period, by port


class ControlBox:
    """Its owner steps the physics toward `target`, and passes each new state to `report`."""

    def __init__(self, address: str, port: int, state: ArmState) -> None:
        self._measured, self.target = state, state.position.copy()
        self.serial, self.firmware = EMULATOR_SERIAL, "2.5.5"
        self.state, self.mode, self.error, self.enabled, self.payload_kg = STOPPED, 0, 0, False, 0.0
        self.stop_button_is_in = False
        self.servo_log: deque[tuple[int, Floats]] = deque(maxlen=10_000)
        """Each servo target, and the monotonic nanosecond at which it arrived."""
        self.requests: deque[int] = deque(maxlen=10_000)
        self.gripper_delay_s = 0.002
        self.gripper_registers = {0x0801: 3, 0x0802: 4, 0x0803: 3}  # its version
        self._stalled_until_s = self._mute_until_s = 0.0
        self._clients: dict[socket.socket, int] = {}
        self._reported_s: dict[int, float] = {}
        self._servers: list[socket.socket] = []
        for each in (port, xarm_reports.PORT, *_SDK_REPORTS):
            try:
                self._servers.append(socket.create_server((address, each)))
            except OSError as error:
                self.close()
                raise RefusedError(f"the emulator can't listen on {address}:{each}: {error.strerror}") from error
            self._servers[-1].settimeout(None)  # whatever the SDK has made the default
            _start(self._accept, self._servers[-1], each == port)

    def fault(self, code: int) -> None:
        self.error, self.state, self.mode = code, STOPPED, 0
        self.enabled &= code != EMERGENCY_STOP
        self.target = np.append(self._measured.position[:-1], self.target[-1])

    def press_stop_button(self) -> None:
        self.stop_button_is_in = True
        self.fault(EMERGENCY_STOP)

    def fail_gripper(self, code: int) -> None:
        self.gripper_registers[_GRIPPER_ERROR] = code

    def stall(self, duration_s: float) -> None:
        """Leave requests unanswered for a while."""
        self._stalled_until_s = time.monotonic() + duration_s

    def mute(self, duration_s: float) -> None:
        """Send no reports for a while."""
        self._mute_until_s = time.monotonic() + duration_s

    def disconnect(self) -> None:
        for client in list(self._clients):
            _hang_up(client)
        self._clients.clear()

    def close(self) -> None:
        for server in self._servers:
            _hang_up(server)
        self.disconnect()

    def report(self, time_s: float, measured: ArmState) -> None:
        self._measured = measured
        if time_s < self._mute_until_s:
            return
        reports = {xarm_reports.PORT: self._fast_report(time_s)}
        for port, (size, period_s) in _SDK_REPORTS.items():
            if port in list(self._clients.values()) and time_s - self._reported_s.get(port, 0) >= period_s:
                reports[port], self._reported_s[port] = self._sdk_report(size), time_s
        for client, port in list(self._clients.items()):
            if port in reports:
                try:
                    client.send(reports[port], socket.MSG_DONTWAIT)
                except OSError:
                    self._clients.pop(client, None)
                    _hang_up(client)

    def _fast_report(self, time_s: float) -> bytes:
        data = bytearray(xarm_reports.SIZE)
        xarm_reports.HEAD.pack_into(data, 0, len(data), round(time_s * 1e6) + 10**12, self.mode << 4 | self.state)
        for offset, values in zip(xarm_reports.OFFSETS, self._measured, strict=True):
            data[offset : offset + 28] = _seven(values)
        return bytes(data)

    def _sdk_report(self, size: int) -> bytes:
        data, joints = bytearray(245), len(self.target) - 1
        struct.pack_into(">IB", data, 0, size, self.mode << 4 | self.state)
        data[7:35], data[59:87] = _seven(self._measured.position), _seven(self._measured.effort)
        data[87:90], data[145:147] = [255 * self.enabled, 255 * self.enabled, self.error], [joints, joints]
        struct.pack_into("<12f", data, 181, 1e3, 1, 5e4, 0.1, 1e3, 20, 0.01, 20, 1e-4, 4, 2.3, 2.7)  # motion limits
        return bytes(data[:size])

    def _accept(self, server: socket.socket, takes_requests: bool) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = server.accept()
                client.settimeout(None)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._clients[client] = server.getsockname()[1]
                if takes_requests:
                    _start(self._serve, client)

    def _serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError, struct.error, IndexError), client, client.makefile("rb") as requests:
            while True:
                transaction, protocol, size = struct.unpack(">HHH", requests.read(6))
                register, *payload = requests.read(size)
                if (stalled_s := self._stalled_until_s - time.monotonic()) > 0:
                    time.sleep(stalled_s)
                self.requests.append(register)
                answer = self._answer(register, bytes(payload))
                status = 0x40 * bool(self.error) | 0x10 * (self.state >= STOPPED)
                client.sendall(struct.pack(">HHHBB", transaction, protocol, len(answer) + 2, register, status) + answer)
        self._clients.pop(client, None)

    def _answer(self, register: int, payload: bytes) -> bytes:
        joints = len(self.target) - 1
        match register:
            case 1:
                return f"{joints},{joints},{self.serial},AC1305EMULATED,v{self.firmware}\0".encode()
            case 11:
                self.enabled = bool(payload[1]) and not self.stop_button_is_in
            case 12 if payload[0] == 0:
                if self.enabled and not self.stop_button_is_in:
                    self.state, self.error = READY, 0  # as on the real box, this clears a fault
            case 12:
                self.state = payload[0]
            case 13:
                return bytes([self.state])
            case 14:
                return bytes(2)
            case 15:
                return bytes([self.error, 0])
            case 16:
                self.error = EMERGENCY_STOP if self.stop_button_is_in else 0
            case 19:
                self.mode, self.state = payload[0], RECONFIGURED
            case 29:
                self._servo(np.frombuffer(payload, "<f4", joints).astype(np.float64))
            case 36:
                self.payload_kg, self.state = struct.unpack_from("<f", payload)[0], RECONFIGURED
            case 42:
                measured = self._measured
                return b"".join(map(_seven, (measured.position, measured.velocity, measured.effort)[: payload[0] & 15]))
            case 124:
                return self._answer_for_gripper(payload)
            case 128:
                return struct.pack(">i", 11)  # two megabaud
        return b""

    def _servo(self, q: Floats) -> None:
        self.servo_log.append((time.monotonic_ns(), q))
        if self.state == READY and self.mode == 1:
            if np.abs(q - self.target[:-1]).max() <= _MAX_STEP_RAD:
                self.target = np.append(q, self.target[-1])
            else:
                self.fault(TOO_FAST)

    def _answer_for_gripper(self, payload: bytes) -> bytes:
        """Modbus, passed through to the tool."""
        time.sleep(self.gripper_delay_s)
        function, first, count = struct.unpack_from(">BHH", payload, 2)
        registers = self.gripper_registers
        if function == 16:
            registers.update(enumerate(struct.unpack_from(f">{count}H", payload, 8), start=first))
            if first == _GRIPPER_TARGET:
                opening_m = struct.unpack_from(">i", payload, 8)[0] / GRIPPER_UNITS_PER_M
                self.target = np.append(self.target[:-1], opening_m)
            elif first == 0x0109:
                registers[_GRIPPER_ERROR] = 0
            return payload[:7]
        units = math.floor(self._measured.position[-1] * GRIPPER_UNITS_PER_M + 0.5)
        registers.update(enumerate(struct.unpack(">HH", struct.pack(">i", units)), start=_GRIPPER_POSITION))
        return payload[:3] + struct.pack(f">B{count}H", 2 * count, *(registers.get(first + n, 0) for n in range(count)))


def _seven(values: Floats) -> bytes:
    """The wire always has room for seven joints, and none for the gripper."""
    return values[:-1].astype("<f4").tobytes().ljust(28, b"\0")


def _start(job: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=job, args=arguments, daemon=True).start()


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
