"""The host's HTTP API. Every request needs the token, and no part of one is ever used as a path."""

import hmac
import re
import socketserver
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from robostage.camera_host.host import Host
from robostage.camera_host.protocol import API, MAX_WAIT_S, Pattern, Wish
from robostage.errors import RefusedError
from robostage.takes.rolls import KEY, SERIAL

_MAX_BODY_BYTES = 16 << 20
_MOVIE = rf"/movies/({KEY})/({SERIAL})/([0-9]{{1,3}})"


class _StatusError(Exception):
    """A status, and the reason in words."""


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, address: str, port: int, token: str) -> None:
        self.authorization = f"Bearer {token}".encode()
        self.host: Host
        try:
            super().__init__((address, port), _Handler)
        except OSError as error:
            raise RefusedError(f"can't listen on {address}:{port}: {error.strerror}") from error


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = 30
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        try:
            super().handle()
        except OSError:
            return  # the PC has gone, and will ask again

    def log_message(self, *_: object) -> None:
        pass

    def _answer(self) -> None:
        try:
            self._route()
        except _StatusError as error:
            self._refuse(*error.args)
        except RefusedError as error:
            self._refuse(HTTPStatus.CONFLICT, str(error))
        except ValueError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error)[:500])
        except (ConnectionError, TimeoutError):
            raise
        except OSError as error:
            self._refuse(HTTPStatus.INSUFFICIENT_STORAGE, f"its disk fails: {error.strerror}")

    def _route(self) -> None:
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), self.server.authorization):
            raise _StatusError(HTTPStatus.UNAUTHORIZED, "it refuses this token")
        routes: list[tuple[str, str, Callable[..., None]]] = [
            ("GET", "/status", self._status),
            ("PUT", "/wish", self._wish),
            ("GET", _MOVIE, self._movie),
            ("POST", f"{_MOVIE}/recheck", self._recheck),
            ("GET", f"/cameras/({SERIAL})/preview", self._preview),
            ("POST", "/light", self._light),
        ]
        for method, pattern, handler in routes:
            if method == self.command and (match := re.fullmatch(API + pattern, urlsplit(self.path).path)):
                return handler(*match.groups())
        raise _StatusError(HTTPStatus.NOT_FOUND, "it has no such address. Do both ends run the same RoboStage?")

    do_GET = do_PUT = do_POST = _answer  # noqa: N815

    def _body(self) -> bytes:
        if not 0 <= (size := int(self.headers.get("Content-Length", 0))) <= _MAX_BODY_BYTES:
            raise ValueError(f"a request has at most {_MAX_BODY_BYTES >> 20} MiB")
        return self.rfile.read(size)

    def _head(self, status: HTTPStatus, kind: str, size: int, **headers: str) -> None:
        self.send_response_only(status)
        for name, value in {"Content_Type": kind, "Content_Length": str(size), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def _send(self, body: bytes = b"{}", kind: str = "application/json") -> None:
        self._head(HTTPStatus.OK, kind, len(body))
        self.wfile.write(body)

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._head(status, "text/plain; charset=utf-8", len(reason.encode()), Connection="close")
        self.wfile.write(reason.encode())

    def _status(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        wait_s = min(MAX_WAIT_S, float(query.get("wait_s", 0)))
        status = self.server.host.status(
            query.get("owner", ""), query.get("boot", ""), int(query.get("after", 0)), wait_s
        )
        self._send(status.model_dump_json().encode())

    def _wish(self) -> None:
        self.server.host.follow(Wish.model_validate_json(self._body()))
        self._send()

    def _movie(self, key: str, serial: str, index: str) -> None:
        host = self.server.host
        movie, path = host.spooled((key, serial), int(index)), host.spool.movie_path((key, serial), int(index))
        if movie is None or not path.exists():
            raise _StatusError(HTTPStatus.NOT_FOUND, "it has no copy of this movie")
        with path.open("rb") as file:
            size, match = file.seek(0, 2), re.fullmatch(r"bytes=([0-9]+)-", self.headers.get("Range", ""))
            if match is None:
                start = 0
                self._head(HTTPStatus.OK, "video/mp4", size)
            elif (start := int(match[1])) < size:
                span = f"bytes {start}-{size - 1}/{size}"
                self._head(HTTPStatus.PARTIAL_CONTENT, "video/mp4", size - start, Content_Range=span)
            else:
                raise _StatusError(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, f"its copy has only {size} bytes")
            file.seek(start)
            self.connection.sendfile(file, start)

    def _recheck(self, key: str, serial: str, index: str) -> None:
        if movie := self.server.host.spooled((key, serial), int(index)):
            self.server.host.spool.recheck((key, serial), int(index), movie)
        self._send()

    def _preview(self, serial: str) -> None:
        if (jpeg := self.server.host.preview(serial)) is None:
            raise _StatusError(HTTPStatus.SERVICE_UNAVAILABLE, "the camera gives no live view just now")
        self._send(jpeg, "image/jpeg")

    def _light(self) -> None:
        self._send(self.server.host.flash(Pattern.model_validate_json(self._body())).model_dump_json().encode())
