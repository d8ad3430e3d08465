"""The console's server, as a page, another site and a slow connection meet it, and the review of a folder."""

import asyncio
import base64
import contextlib
import json
import time
import urllib.error
import urllib.request

import cv2
import numpy as np
import pytest
import viser
from playwright.sync_api import expect
from support import list_takes, robostage
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from robostage.bench.browser import chromium, open_page, reviewing
from robostage.bench.mock_takes import OPENING_S, joints_at, mock_take, read_marks
from robostage.console import access
from robostage.console.controls import Controls
from robostage.console.live import Live
from robostage.console.requests import Relabel
from robostage.console.server import MAX_PAGES, Console
from robostage.console.shelf import Shelf
from robostage.errors import RefusedError
from robostage.messages.health import Health

MARKUP = '<img src=x onerror="window.hit=1"> **{1+1}** </div>'


class Graph:
    takes_jogs = True

    def __init__(self):
        self.calls, self.jogs = [], []

    async def call(self, service):
        self.calls.append(service)

    async def set_texts(self, **texts):
        self.calls.append(texts)

    def offers(self, service):
        return True

    def jog(self, driver, jog):
        self.jogs.append(jog)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my takes é")
    mock_take(folder, 1.0, 1, 0, task="Fold the towel", label="success")
    mock_take(folder, 1.0, 1, 0, task="fold  the towel", label="Failure")
    mock_take(folder, 3.0, 1, 2, (320, 180), "joint_gap", task=MARKUP)
    return folder


@pytest.fixture
def served(folder):
    graph = Graph()
    with contextlib.closing(Console(Shelf(folder), Live(graph), access.LOOPBACK, 0)) as console:
        console.graph, console.root = graph, console.address.replace("http", "ws").rstrip("/")
        yield console


@contextlib.contextmanager
def page_of(console, secret=None, **options):
    with connect(f"{console.root}/socket", max_queue=None, **options) as socket:
        socket.send(console.link.partition("#")[2] if secret is None else secret)
        yield socket


def hear(socket, part):
    while part not in (parts := json.loads(socket.recv(30))):
        pass
    return parts[part]


def status_of(url):
    try:
        return urllib.request.urlopen(url).status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.parametrize("secret", ["", "0" * 32, "é", '{"do": "resume"}'])
def test_without_the_secret_nothing_is_heard_or_done(served, secret):
    with page_of(served, secret) as socket:
        with contextlib.suppress(ConnectionClosed):
            socket.send(json.dumps({"do": "start"}))
        with pytest.raises(ConnectionClosed, match="whole link"):
            socket.recv(10)
    assert not served.graph.calls


def test_another_site_is_refused_even_with_the_secret(served):
    for origin in "http://127.0.0.1:1", "null":
        with pytest.raises(InvalidStatus, match="403"), page_of(served, origin=origin):
            pass
    assert "frame-ancestors 'none'" in urllib.request.urlopen(served.address).headers["Content-Security-Policy"]


def test_the_3d_view_opens_only_for_a_page_that_is_open(served):
    root, protocols = served.address.rstrip("/"), [f"viser-v{viser.__version__}"]
    with page_of(served) as socket:
        scene = hear(socket, "scene")
        assert [status_of(root + path) for path in (scene, f"{scene}?playbackPath=x", "/scene/", "/../server.py")] == [
            200,
            404,
            404,
            404,
        ]
        for path in "/", "/scene/" + "0" * 32:
            with pytest.raises(InvalidStatus, match="404"):
                connect(served.root + path, subprotocols=protocols)
        view = connect(served.root + scene, subprotocols=protocols, max_queue=None)
        assert view.recv(10)
    with pytest.raises(ConnectionClosed):
        [view.recv(10) for _ in range(1000)]


def test_late_keys_and_a_late_resume_do_nothing_and_a_late_stop_stands(served):
    with page_of(served) as socket:
        for verb in "drive", "resume", "halt":
            socket.send(json.dumps({"do": verb, "tick_s": time.monotonic() - 2.5, "shift": [1, 0, 0]}))
        assert "held up" in hear(socket, "refusal")
        assert hear(socket, "done") == "halt"
        assert (served.graph.calls, served.graph.jogs) == (["/safety/stop"], [])
        while not served.graph.jogs:  # this machine may itself be late
            socket.send(json.dumps({"do": "drive", "tick_s": time.monotonic(), "shift": [0, 1, 0]}))
            time.sleep(0.02)
    served.close()
    assert served.graph.jogs[0].shift == (-1, 0, 0)  # away from the viewer, who faces the arm
    assert served.graph.jogs[-1].is_idle


def test_a_folder_on_another_machine_is_labelled_through_the_director(tmp_path):
    live = Live(graph := Graph())
    live.on_status("take", Health("", values={"id": "000007-a", "state": "recording", "path": "/there/000007-a"}))
    controls = Controls(Shelf(tmp_path / "there"), live)
    asyncio.run(controls.relabel(Relabel(do="relabel", take="000007-a", label="failure")))
    assert graph.calls == [{"label": "failure"}, "/take/label", "/take/stop"]
    with pytest.raises(RefusedError, match="can't see the folder"):
        asyncio.run(controls.relabel(Relabel(do="relabel", take="000006-a", discarded=True)))


def test_bad_requests_are_named_and_limits_hold(served):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(page_of(served)) for _ in range(MAX_PAGES)]
        assert len({hear(socket, "scene") for socket in sockets}) == MAX_PAGES
        with page_of(served) as socket, pytest.raises(ConnectionClosed, match="open already"):
            socket.recv(10)
        for request, expected in [
            ({"do": "drive", "tick_s": 0, "shift": [9, 0, 0]}, "shift"),
            ({"do": "texts", "texts": {"task": "x" * 2001}}, "2000"),
            ({"do": "texts", "texts": {"rig": "x"}}, "operator"),
            ({"do": "open", "take": "../.."}, "there is no take"),
        ]:
            sockets[0].send(json.dumps(request))
            assert expected in hear(sockets[0], "refusal")


def test_progress_counts_what_an_export_would_keep_of_the_task(folder):
    listing = Shelf(folder).listing("TOWEL fail", "FOLD THE TOWEL ")
    assert (listing["kept"], [take["id"][:6] for take in listing["takes"]]) == (1, ["000002"])


def test_a_taken_port_is_passed_over_and_bad_settings_are_refused(tmp_path):
    with access.listen(access.LOOPBACK, 0) as first, access.listen(*first.getsockname()) as second:
        assert second.getsockname() != first.getsockname()
    with pytest.raises(RefusedError, match="16 or more"):
        access.ensure_secret({access.SECRET_VARIABLE: "short"})
    result = robostage("review", tmp_path)
    assert (result.returncode, "holds no takes" in result.stderr) == (1, True)


def test_a_folder_is_scrubbed_in_step_and_labelled_with_no_graph(folder):
    expect.set_options(timeout=60_000)
    with reviewing(folder) as link, chromium() as browser, open_page(browser, link) as page:
        expect(page.locator(".tile")).to_have_count(3)
        expect(page.locator("#reviewed")).to_contain_text(MARKUP)
        expect(page.locator("#halt")).to_be_hidden()
        for row in 85, 7:
            page.locator("#row").fill(str(row))
            page.wait_for_function("row => window.shown?.row === row", arg=row)
            time_s = float(page.inner_text("#time").split()[0])
            for url in page.locator(".tile canvas").evaluate_all("all => all.map(each => each.toDataURL())"):
                bgr = cv2.imdecode(np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8), cv2.IMREAD_COLOR)
                assert read_marks(bgr[..., ::-1]) == (pytest.approx(time_s, abs=0.025), 3)
            shown_rad = float(page.locator(".plot span").first.inner_text().split()[1])
            assert shown_rad == pytest.approx(joints_at(np.array([time_s]), 3)[0, 0], abs=0.01)
        page.locator("#findings .error").first.click()
        page.wait_for_function("() => shown.row !== 7")
        assert float(page.inner_text("#time").split()[0]) == pytest.approx(OPENING_S + 0.75, abs=0.06)
        expect(page.locator("#defects .error")).not_to_have_count(0)

        page.keyboard.press("n")
        expect(page.locator("#reviewed")).to_contain_text("failure")
        page.keyboard.press("ArrowDown")
        expect(page.locator(".tile")).to_have_count(1)
        page.keyboard.press("x")
        expect(page.locator("#reviewed")).to_contain_text("discarded")
        assert page.evaluate("[window.hit, document.images.length]") == [None, 0]
    assert [(take["status"], take["label"]) for take in list_takes(folder)[1:]] == [
        ("discarded", "Failure"),
        ("complete", "failure"),
    ]
