"""HTTP to one camera host. It goes straight there, whatever proxy the environment names."""

import contextlib
import http.client
from collections.abc import Iterator, Mapping
from urllib.parse import urlencode

import pydantic

from robostage.camera_host.protocol import API, HostStatus, read_token
from robostage.errors import RefusedError
from robostage.rig.hosts import Host
from robostage.rig.loader import Lab

TIMEOUT_S = 6.0
_MAX_REPLY_BYTES = 64 << 20


class HostError(RefusedError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
        """Zero if the host didn't answer."""


def token_of(lab: Lab) -> str:
    return read_token(lab.file(lab.rig.canon.token_file))


class HostClient:
    """One connection, for one thread."""

    def __init__(self, host: Host, token: str, timeout_s: float = TIMEOUT_S) -> None:
        if host.address is None:
            raise RefusedError(f"the host {host.name} has no address. Add it under `hosts` in the rig")
        self.name, self._token = host.name, token
        self._connection = http.client.HTTPConnection(host.address, host.port, timeout=timeout_s)

    @contextlib.contextmanager
    def open(
        self, method: str, path: str, body: pydantic.BaseModel | None = None, headers: Mapping[str, str] = {}
    ) -> Iterator[http.client.HTTPResponse]:
        """Read the response with `guarded`, so that the network's errors aren't taken for the disk's."""
        try:
            with self.guarded():
                response = self._ask(method, path, body.model_dump_json().encode() if body else None, headers)
                if response.status >= 300:
                    raise HostError(f"{self.name}: {response.read(1000).decode(errors='replace')}", response.status)
            yield response
        except BaseException:
            self.close()
            raise
        if not response.isclosed():
            self.close()

    def _ask(self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]) -> http.client.HTTPResponse:
        was_open = self._connection.sock is not None
        try:
            self._connection.request(method, API + path, body, {"Authorization": f"Bearer {self._token}", **headers})
            return self._connection.getresponse()
        except ConnectionError:
            if not was_open:
                raise
            self.close()  # the host had dropped an idle connection
            return self._ask(method, path, body, headers)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or ("timed out" if isinstance(error, TimeoutError) else "cut off")
            raise HostError(f"{self.name} is down ({cause.lower()})") from error

    def ask(self, method: str, path: str, body: pydantic.BaseModel | None = None) -> bytes:
        with self.open(method, path, body) as response, self.guarded():
            return response.read(min(response.length or _MAX_REPLY_BYTES, _MAX_REPLY_BYTES))

    def parse[ModelT: pydantic.BaseModel](self, reply: bytes, model: type[ModelT]) -> ModelT:
        try:
            return model.model_validate_json(reply)
        except pydantic.ValidationError as error:
            raise HostError(f"{self.name} doesn't answer as a camera host of this RoboStage does") from error

    def status(self, owner: str = "", last: HostStatus | None = None, wait_s: float = 0.0) -> HostStatus:
        """Given `last`, it waits for a change, and has only the rolls that changed."""
        query = {"owner": owner, "boot": last.boot if last else "", "after": last.version if last else 0}
        return self.parse(self.ask("GET", f"/status?{urlencode(query)}&wait_s={wait_s}"), HostStatus)

    def close(self) -> None:
        self._connection.close()
