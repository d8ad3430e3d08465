"""The camera's end of PTP/IP: enough of it for libgphoto2. Numbers are little-endian."""

import asyncio
import contextlib
import socket
import struct
from typing import Protocol

_INIT_COMMAND, _INIT_COMMAND_ACK, _INIT_EVENT, _INIT_EVENT_ACK = 1, 2, 3, 4
_REQUEST, _RESPONSE, _START_DATA, _END_DATA = 6, 7, 9, 12
_SENDS_DATA = 2
OK = 0x2001


class Responder(Protocol):
    hung: bool

    def operate(self, code: int, parameters: list[int], data: bytes) -> bytes | int:
        """The data to send, or a response code."""


def string(text: str) -> bytes:
    return bytes([len(text) + 1]) + f"{text}\0".encode("utf-16le") if text else b"\0"


def array(kind: str, values: list[int]) -> bytes:
    return struct.pack(f"<I{len(values)}{kind}", len(values), *values)


class Plug:
    """A camera on one address. Use it from one event loop."""

    def __init__(self, camera: Responder) -> None:
        self.camera = camera
        self._writers: set[asyncio.StreamWriter] = set()

    async def connect(self, address: str, port: int) -> None:
        self._server = await asyncio.start_server(self._serve, address, port)

    async def pull(self) -> None:
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                kind, body = await _receive(reader)
                if self.camera.hung:
                    continue
                if kind == _INIT_COMMAND:
                    name = "EOS\0".encode("utf-16le")
                    writer.write(
                        _packet(_INIT_COMMAND_ACK, struct.pack("<I16x", 1) + name + struct.pack("<I", 0x10000))
                    )
                elif kind == _INIT_EVENT:
                    writer.write(_packet(_INIT_EVENT_ACK, b""))
                elif kind == _REQUEST:
                    # libgphoto2 holds back a request's data until the request is acknowledged, as USB wouldn't.
                    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                    writer.write(await self._answer(body, reader))
                await writer.drain()
        self._writers.discard(writer)
        writer.close()

    async def _answer(self, request: bytes, reader: asyncio.StreamReader) -> bytes:
        phase, code, transaction, *parameters = struct.unpack(f"<IHI{(len(request) - 10) // 4}I", request)
        data, kind = b"", 0
        while phase == _SENDS_DATA and kind != _END_DATA:
            kind, body = await _receive(reader)
            data += b"" if kind == _START_DATA else body[4:]
        result = self.camera.operate(code, [*parameters, 0, 0, 0], data)
        if isinstance(result, int):
            return _packet(_RESPONSE, struct.pack("<HI", result, transaction))
        return b"".join(
            [
                _packet(_START_DATA, struct.pack("<IQ", transaction, len(result))),
                struct.pack("<III", len(result) + 12, _END_DATA, transaction),
                result,
                _packet(_RESPONSE, struct.pack("<HI", OK, transaction)),
            ]
        )


def _packet(kind: int, body: bytes) -> bytes:
    return struct.pack("<II", len(body) + 8, kind) + body


async def _receive(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    size, kind = struct.unpack("<II", await reader.readexactly(8))
    return kind, await reader.readexactly(size - 8)
