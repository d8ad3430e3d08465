"""Hosts, transfers and the main PC, each cut off at its worst moment."""

import json
import shutil
import socket
import threading
import time

import pytest
from fleet_support import bytes_of, eventually, fleet_rig, held_by
from support import robostage

from robostage.errors import RefusedError
from robostage.rig.loader import load_lab
from robostage.takes.recording import Recording


class Wire:
    """A stretch of cable to a host, which can cut a movie's transfer or flip a bit in it."""

    def __init__(self, stack, host):
        self.cut_after = self.flip_at = None
        self.movie_requests = []
        self._server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.host = {"name": host.name, "address": "127.0.0.1", "port": self._server.getsockname()[1]}
        self.on_cut = lambda: None
        threading.Thread(target=self._accept, args=[(host.address, host.port)], daemon=True).start()

    def _accept(self, target):
        while True:
            try:
                near = self._server.accept()[0]
            except OSError:
                return
            try:
                far, state = socket.create_connection(target), {"sent": None}
            except OSError:
                near.close()
                continue
            for source, sink in (near, far), (far, near):
                threading.Thread(target=self._carry, args=[source, sink, source is near, state], daemon=True).start()

    def _carry(self, source, sink, is_request, state):
        try:
            while data := bytearray(source.recv(65536)):
                if is_request and data.startswith(b"GET /v1/movies"):
                    self.movie_requests.append(int(data.split(b"bytes=")[1].split(b"-")[0]))
                    state["sent"] = 0
                elif not is_request and state["sent"] is not None:
                    state["sent"] += len(data)
                    if self.flip_at and state["sent"] > self.flip_at:
                        data[-1], self.flip_at = data[-1] ^ 1, None
                    if self.cut_after and state["sent"] > self.cut_after:
                        self.cut_after = None
                        self.on_cut()
                        break
                sink.sendall(data)
        except OSError:
            pass
        for end in source, sink:
            try:
                end.shutdown(socket.SHUT_RDWR)
            except OSError:
                continue


@pytest.fixture
def wired(stack, fleet, start_pc):
    wire = Wire(stack, fleet.hosts["pi01"])
    return wire, start_pc(hosts=[fleet.hosts["pi00"].model_dump(), wire.host])


def film(pc):
    take = pc.start()
    time.sleep(0.5)
    pc.stop()
    return take


def assert_each_in_its_take(takes, *cameras):
    for camera in cameras:
        assert [held_by(take, camera) for take in takes] == [bytes_of(movie) for movie in camera.filmed]
        assert not camera.card


def test_a_host_that_is_down_at_the_start_is_named_and_joins_later_takes(fleet, start_pc, all_cleared):
    fleet.kill("pi01")
    pc = start_pc(ready=False)
    pc.wait(lambda report: report.missing == {"dslr02": "pi01 is down (connection refused)"} and not report.waiting)
    first = pc.start()
    fleet.boot("pi01")
    time.sleep(1)
    pc.stop()
    pc.wait(lambda report: not report.missing)
    second = film(pc)
    all_cleared()
    assert (first.summary()["missing_cameras"], second.summary()["missing_cameras"]) == (["dslr02"], [])
    assert_each_in_its_take([second], fleet.cameras["dslr02"])
    assert_each_in_its_take([first, second], fleet.cameras["dslr00"])


def test_cameras_roll_on_through_a_crash_of_their_host_or_of_the_pc(fleet, pc, all_cleared):
    first = pc.start()
    fleet.boot("pi00")
    pc.kill()
    pc.boot()
    pc.wait(lambda report: report.rolling and not report.missing and not report.waiting)
    assert all(camera.rolling for camera in fleet.cameras.values())
    fleet.kill("pi01")
    shutil.rmtree(fleet.folder / "pi01")  # and its SD card with it
    pc.stop()
    pc.wait(lambda report: "dslr02" in report.missing)
    fleet.boot("pi01")
    pc.wait(lambda report: not report.missing)
    second = film(pc)
    all_cleared()
    assert_each_in_its_take([first, second], *fleet.cameras.values())


def test_a_camera_that_moves_to_another_host_takes_its_movies_with_it(fleet, pc, all_cleared):
    camera = fleet.cameras["dslr02"]
    camera.reuses_names = True
    first = pc.start()
    fleet.kill("pi01")
    pc.stop()
    fleet.plug("dslr02", "pi00")
    eventually(lambda: camera.filmed)
    pc.wait(lambda report: not report.missing)
    second = pc.start()
    pc.kill()
    pc.stop()
    # Its first host still believes that it is filming the first take, and no PC is there to say otherwise.
    fleet.plug("dslr02", "pi01")
    fleet.boot("pi01")
    eventually(lambda: "listening" in (fleet.folder / "pi01/log").read_text().partition("\n")[2])
    pc.boot()
    all_cleared()
    assert_each_in_its_take([first, second], *fleet.cameras.values())


def test_a_transfer_resumes_after_its_host_dies_and_after_the_pc_does(fleet, wired, all_cleared):
    wire, pc = wired
    camera, takes = fleet.cameras["dslr02"], []
    camera.bytes_per_s = 20e6
    for kill, revive in (lambda: fleet.kill("pi01"), lambda: fleet.boot("pi01")), (pc.kill, pc.boot):
        wire.cut_after, cut = 6_000_000, threading.Event()
        wire.on_cut = lambda kill=kill, cut=cut: (time.sleep(0.3), kill(), cut.set())
        takes.append(film(pc))
        assert cut.wait(20)
        assert not held_by(takes[-1], camera)
        assert len(camera.card) == 1
        revive()
        all_cleared()
        assert wire.movie_requests[-2] == 0
        assert wire.movie_requests[-1] > 4_000_000
        pc.wait(lambda report: not report.missing)
    assert_each_in_its_take(takes, *fleet.cameras.values())


def test_a_movie_corrupted_on_the_wire_or_on_the_hosts_disk_is_fetched_again(fleet, wired, all_cleared):
    wire, pc = wired
    wire.flip_at = 1_000_000
    first = film(pc)
    all_cleared()
    assert wire.movie_requests == [0, 0]

    def rot():
        (copy,) = (fleet.folder / "pi01/spool").glob("*.movie")
        with copy.open("r+b") as file:
            file.seek(-100_000, 2)
            file.write(b"rot")

    wire.cut_after, wire.on_cut = 100_000, rot
    second = film(pc)
    all_cleared()
    assert_each_in_its_take([first, second], *fleet.cameras.values())


def test_cards_wait_for_the_second_copy_and_the_commands_finish_and_check_it(fleet, start_pc, tmp_path):
    camera, recording = fleet.cameras["dslr00"], {"second_copy": "mirror"}
    pc = start_pc(recording=recording)
    take = film(pc)
    assert "mirror is not there" in pc.wait(lambda report: report.failed).problem
    assert take.summary()["movies"] == 3
    assert len(camera.card) == 1
    pc.kill()
    # The take's copy goes bad before the card is cleared, so that must not be trusted either.
    take.movies("dslr00")[0].write_bytes(bytes(camera.filmed[0].size))
    (tmp_path / "mirror").mkdir()
    result = robostage("fetch", pc.store.path, "--rig", fleet_rig(fleet, tmp_path, recording=recording), "--json")
    assert result.returncode == 0, result.stderr
    assert_each_in_its_take([take], *fleet.cameras.values())
    copy = tmp_path / "mirror" / take.path.name / "video/dslr00/000.mp4"
    assert [copy.read_bytes()] == bytes_of(*camera.filmed)

    verify = "verify", pc.store.path, "--second-copy", tmp_path / "mirror", "--json"
    assert json.loads(robostage(*verify).stdout) == [{"id": take.path.name, "files": 7, "problems": []}]
    copy.write_bytes(copy.read_bytes()[::-1])
    take.movies("dslr01")[0].unlink()
    result = robostage(*verify)
    assert result.returncode == 1
    assert [problem["path"] for problem in json.loads(result.stdout)[0]["problems"]] == [
        str(copy),
        str(take.path / "video/dslr01/000.mp4"),
    ]


def test_another_folder_neither_takes_these_movies_nor_stops_these_cameras(fleet, pc, start_pc, all_cleared):
    first = pc.start()
    other = start_pc(ready=False, folder="other")
    other.wait(lambda report: "in use by" in report.missing.get("dslr00", ""))
    assert all(camera.rolling for camera in fleet.cameras.values())
    pc.kill()
    pc.stop()
    other.wait(lambda report: not report.missing)
    second = film(other)
    other.wait(lambda report: not report.pending and not report.failed)
    other.kill()
    pc.boot()
    eventually(lambda: first.summary()["movies"] == 3)
    for camera in fleet.cameras.values():
        assert [held_by(take, camera) for take in (first, second)] == [bytes_of(movie) for movie in camera.filmed]


def test_unfetched_movies_count_against_the_disk_and_never_fill_it(fleet, start_pc, tmp_path):
    pc = start_pc()
    take = pc.start()
    pc.kill()
    pc.stop()
    free_gb = shutil.disk_usage(tmp_path).free / 1e9
    cramped = start_pc(recording={"reserve_gb": free_gb + 5})
    report = cramped.wait(lambda report: report.failed)
    assert "the disk has no room" in report.problem
    assert report.owed_bytes == sum(camera.filmed[0].size for camera in fleet.cameras.values())
    assert not take.summary()["movies"]
    lab = load_lab(fleet_rig(fleet, tmp_path))
    with pytest.raises(RefusedError, match="GB of unfetched movies"):
        Recording(pc.store, lab, owed_bytes=round(free_gb * 1e9))
