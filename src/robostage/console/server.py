"""The one port: the page's files, its socket, and viser's page and socket, each behind the same gate."""

import asyncio
import contextlib
import hmac
import io
import logging
import mimetypes
import secrets
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any
from unittest import mock

import viser
import viser._messages
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from robostage.console import access
from robostage.console.live import Live
from robostage.console.page import Page
from robostage.console.shelf import Shelf
from robostage.console.stage import FIRST_VIEW_M, FOV_RAD, Stage
from robostage.errors import RefusedError

MAX_PAGES = 8
WRONG_SECRET, TOO_MANY = 4401, 4429
_MAX_MESSAGE_BYTES = 64 * 1024
_HELLO_S = 5.0
_STATIC = Path(__file__).parent / "static"
_SCENE, _COARSE = "/scene/", "?fixedDpr=0.7"
_OWN_POLICY = "default-src 'self'; img-src blob: data:; frame-ancestors 'none'"
_SCENE_POLICY = "connect-src 'self' blob: data:; frame-ancestors 'self'"


class Console:
    """It serves from a thread of its own. Without `live` it only reviews."""

    def __init__(self, shelf: Shelf, live: Live | None, host: str, port: int) -> None:
        self._shelf, self._live, self._secret = shelf, live, access.ensure_secret()
        self._listener = access.listen(host, port)
        self.address = access.address_of(self._listener)
        self.link = access.link_to(self.address, self._secret)
        self.pages: dict[str, Page] = {}
        """By the path of each one's 3D view, which can't be guessed."""
        self._files = {f"/{path.name}": path for path in _STATIC.iterdir()} | {"/": _STATIC / "index.html"}
        self._is_gated = False
        # viser lets anyone in, and has no hook for a check. So it is handed our server in place of the one it asks for.
        with (
            mock.patch.object(websockets.asyncio.server, "serve", self._serve),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            self._viser = viser.ViserServer(access.LOOPBACK, 0, verbose=False)
        if not self._is_gated:
            self.close()
            raise RefusedError(
                f"viser {viser.__version__} can't be kept behind the secret. Install the version in constraints.txt"
            )
        self._viser._websock_server.unregister_handler(viser._messages.ShareUrlRequest)  # it opens a public tunnel
        self._viser.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self._viser.scene.configure_default_lights(cast_shadow=False)
        self._viser.initial_camera.position, self._viser.initial_camera.look_at = FIRST_VIEW_M
        self._viser.initial_camera.fov = FOV_RAD
        self._viser.scene.configure_environment_map(None)  # which costs a browser more than all the rest
        self._viser.scene.add_light_hemisphere(
            "/sky", sky_color=(255, 255, 255), ground_color=(110, 110, 120), intensity=1.4, position=(0, 0, 1)
        )
        self._viser.on_client_connect(self._on_scene)

    def close(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            self._viser.stop()

    def _serve(self, scene: Callable[[ServerConnection], Awaitable[None]], *_: object, **options: Any) -> serve:
        async def route(connection: ServerConnection) -> None:
            assert connection.request is not None
            with contextlib.suppress(ConnectionClosed):
                await (scene if connection.request.path.startswith(_SCENE) else self._attend)(connection)

        self._is_gated = True
        quiet = logging.getLogger(__name__)
        quiet.setLevel(logging.CRITICAL)  # websockets logs each file served as a failed handshake
        options |= {"process_request": self._gate, "max_size": _MAX_MESSAGE_BYTES, "logger": quiet, "close_timeout": 1}
        return serve(route, sock=self._listener, **options)

    def _gate(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets a socket open."""
        host, origins = "".join(request.headers.get_all("Host")), request.headers.get_all("Origin")
        if any(origin not in (f"http://{host}", f"https://{host}") for origin in origins):
            return connection.respond(HTTPStatus.FORBIDDEN, "Another site can't use the console\n")
        if "Upgrade" in request.headers:
            if request.path == "/socket" or request.path in self.pages:
                return None
        elif request.path.removesuffix(_COARSE) in self.pages:  # another query could name another server to viser
            return _file(Path(viser.__file__).parent / "client/build/index.html", _SCENE_POLICY)
        elif path := self._files.get(request.path.partition("?")[0]):
            return _file(path, _OWN_POLICY)
        return connection.respond(HTTPStatus.NOT_FOUND, "Not found\n")

    async def _attend(self, connection: ServerConnection) -> None:
        try:
            offered = await asyncio.wait_for(connection.recv(decode=False), _HELLO_S)
        except TimeoutError:
            return
        if not hmac.compare_digest(offered, self._secret.encode()):
            await connection.close(WRONG_SECRET, "Open the whole link that RoboStage printed as it started.")
        elif len(self.pages) >= MAX_PAGES:
            await connection.close(TOO_MANY, f"{MAX_PAGES} pages are open already. Close one.")
        else:
            scene_path = _SCENE + secrets.token_hex(16)
            self.pages[scene_path] = page = Page(connection, self._shelf, self._live)
            try:
                await page.run(scene_path)
            except ConnectionClosed:
                pass
            except Exception:
                logging.exception("a page of the console failed")
            finally:
                del self.pages[scene_path]
                for view in self._scene_sockets().values():
                    if view.request and view.request.path == scene_path:
                        await view.close()

    def _scene_sockets(self) -> dict[int, ServerConnection]:
        return dict(self._viser._websock_server._live_connections)

    async def _on_scene(self, client: viser.ClientHandle) -> None:
        connection = self._scene_sockets().get(client.client_id)
        if connection and connection.request and (page := self.pages.get(connection.request.path)):
            page.painter.stage = Stage(client)
            client.camera.on_update(page.painter.on_viewer_moved)


def _file(path: Path, policy: str) -> Response:
    body = path.read_bytes()
    headers = {
        "Content-Type": f"{mimetypes.guess_type(path)[0]}; charset=utf-8",
        "Content-Length": str(len(body)),
        "Content-Security-Policy": policy,
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "Connection": "close",
    }
    return Response(HTTPStatus.OK, "OK", Headers(headers), body)
