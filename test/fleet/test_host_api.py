"""A host as its users meet it: its HTTP API, its floodlight, and the doctor."""

import contextlib
import http.client
import json
import shutil
import subprocess
import sys
import time

import psutil
import pytest
import yaml
from fleet_support import eventually, fleet_rig, free_port, small_fleet
from support import ROOT, SerialRelay, robostage

from robostage.dslrs.host_light import open_light
from robostage.rig.loader import load_lab


def ask(fleet, method, path, body=None, token=None, **headers):
    host = fleet.hosts["pi00"]
    with contextlib.closing(http.client.HTTPConnection(host.address, host.port, timeout=10)) as connection:
        headers["Authorization"] = f"Bearer {fleet.token_file.read_text() if token is None else token}"
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_it_needs_the_token_serves_only_its_rolls_movies_and_ignores_a_late_wish(fleet, start_pc):
    pc = start_pc(recording={"second_copy": "absent"})  # which keeps the movies on the host
    take = pc.start()
    pc.stop()
    pc.wait(lambda report: report.failed)
    pc.kill()
    camera, key = fleet.cameras["dslr00"], take.ledger().key
    movie = f"/v1/movies/{key}/{camera.serial}/0"
    assert ask(fleet, "GET", movie, Range="bytes=5-") == (206, take.movies("dslr00")[0].read_bytes()[5:])
    assert ask(fleet, "GET", f"/v1/cameras/{camera.serial}/preview")[1].startswith(b"\xff\xd8")
    for path in "/v1/status", movie, f"/v1/cameras/{camera.serial}/preview":
        assert [ask(fleet, "GET", path, token=token)[0] for token in ("", "0" * 64)] == [401, 401]
    for path in "/", "/token", "/v1/movies/../../token", f"{movie}/../../../../../token", f"{movie[:-1]}1":
        assert ask(fleet, "GET", path)[0] == 404
    assert ask(fleet, "PUT", "/v1/wish", {"key": "../x"})[0] == 400

    status = json.loads(ask(fleet, "GET", "/v1/status")[1])
    wish = {"key": "1" * 32, "arm": [camera.serial], "go": [camera.serial], "boot": status["boot"]}
    eventually(lambda: b"too late" in ask(fleet, "PUT", "/v1/wish", wish | {"seen_s": status["now_s"] - 6})[1])
    assert len(camera.told_to_record_s) == 1


def test_the_doctor_drafts_a_rig_and_checks_it_and_the_host_flashes_its_light(stack, tmp_path):
    fleet, relay = small_fleet(stack, tmp_path, boot=False), stack.enter_context(contextlib.closing(SerialRelay()))
    fleet.boot("pi00")
    fleet.boot("pi01", "--light", f"serial:{relay.port}")
    eventually(lambda: all("listening" in log.read_text() for log in tmp_path.glob("pi*/log")))
    hosts, draft = [f"{host.address}:{host.port}" for host in fleet.hosts.values()], tmp_path / "draft.yaml"
    result = robostage("doctor", "--draft", draft, "--token-file", fleet.token_file, "--hosts", *hosts)
    assert result.returncode == 0, result.stderr
    lab = load_lab(draft)
    assert {(c.serial, c.host) for c in lab.rig.canons} == {
        (c.serial, fleet.sockets[c.name][0]) for c in fleet.cameras.values()
    }
    assert (lab.rig.light.host, lab.rig.arm.address) == ("pi01", None)
    assert "exists" in robostage("doctor", "--draft", draft).stderr

    edges = []
    with contextlib.closing(open_light(lab)) as light:
        eventually(lambda: not light.problem)
        light.play([0.1, 0.3, 0.2], lambda *edge: edges.append(edge))
    eventually(lambda: len(relay.edges) >= 5)  # its listener is a thread
    assert [on for _, on in edges] == [on for _, on in relay.edges[1:]] == [True, False] * 2
    assert [time_s for time_s, _ in edges] == pytest.approx([time_s for time_s, _ in relay.edges[1:]], abs=0.3)

    rig = fleet_rig(fleet, tmp_path, light={"driver": "host", "host": "pi00"})
    fleet.cameras["dslr00"].card_bytes = 0
    fleet.plug("dslr00")
    fleet.plug("dslr02", "pi00")
    fleet.unplug("dslr01")
    time.sleep(2)
    result = robostage("doctor", "--rig", rig, "--json", "--out", tmp_path)
    found = {check["check"]: f"{check['level']}: {check['message']}" for check in json.loads(result.stdout)}
    assert result.returncode == 1
    assert found["host pi01"].startswith("ok: 0 camera")
    assert found["camera dslr00"].startswith("fix: its card has no room")
    assert found["camera dslr01"].startswith("fix: it doesn't answer")
    assert found["camera dslr02"].startswith("advice: on pi00, card for")
    assert found["light"] == "fix: pi00: it has no floodlight. Start it with --light"
    assert not fleet.cameras["dslr02"].values[0xD1B0]  # its live view was never switched on
    assert yaml.safe_load(draft.read_text())["canon"] == {"token_file": str(fleet.token_file)}


def test_by_default_it_listens_on_loopback_and_it_never_starts_without_a_token(stack, tmp_path):
    port, held = free_port()
    stack.enter_context(held)
    command = (
        "host",
        "--port",
        port,
        "--token-file",
        tmp_path / "token",
        "--spool",
        tmp_path,
        "--ptpip",
        f"127.0.0.1:{port + 1}",
    )
    assert "can't read the camera hosts' token" in robostage(*command).stderr
    (tmp_path / "token").write_text("short\n")
    assert "16 to 200" in robostage(*command).stderr
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf0123456789abcdef\r\n")
    host = psutil.Popen([sys.executable, "-m", "robostage", *map(str, command)], env={"HOME": str(tmp_path)})
    stack.callback(lambda: (host.terminate(), host.wait()))
    assert eventually(lambda: [tuple(c.laddr) for c in host.net_connections() if c.status == "LISTEN"]) == [
        ("127.0.0.1", port)
    ]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = (
        (ROOT / "params/host/robostage-host.service").read_text().replace("/opt/robostage/bin/robostage", "/bin/true")
    )
    (tmp_path / "robostage-host.service").write_text(unit)
    result = subprocess.run(["systemd-analyze", "verify", tmp_path / "robostage-host.service"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
