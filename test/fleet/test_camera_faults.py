"""The real array, hosts and libgphoto2, against emulated Canons that misbehave."""

import time
from fractions import Fraction

import av
import pytest
from fleet_support import bytes_of, eventually, held_by
from support import robostage

from robostage.dslrs.client import HostClient, HostError
from robostage.twin import canon


def film(pc, seconds=0.3):
    take = pc.start()
    time.sleep(seconds)
    pc.stop()
    return take


def kinds(take):
    return {finding["kind"]: finding["message"] for finding in take.summary()["findings"]}


def test_each_movie_reaches_its_take_before_it_leaves_its_card(fleet, pc, all_cleared):
    deleted_too_soon = []
    for camera in fleet.cameras.values():
        camera.reuses_names = True  # and every camera's date stands still

        def check(movie, name=camera.name):
            copies = [path.read_bytes() for path in pc.store.path.glob(f"*/video/{name}/000.mp4")]
            deleted_too_soon.extend([movie] * (bytes_of(movie)[0] not in copies))

        camera.on_delete = check
    takes = [film(pc) for _ in range(3)]
    all_cleared()
    assert not deleted_too_soon
    for camera in fleet.cameras.values():
        assert [held_by(take, camera) for take in takes] == [bytes_of(movie) for movie in camera.filmed]
        assert not camera.card
        # 1/200 s, f/8, ISO 3200 and fluorescent, in Canon's own codes
        assert [camera.values[code] for code in (0xD102, 0xD101, 0xD103, 0xD109)] == [0x75, 0x38, 0x70, 4]
        assert not any(camera.values[code] for code in (canon.SERVO_AF, canon.CONTINUOUS_AF, canon.AUTO_POWER_OFF))
    assert [(take.summary()["movies"], kinds(take)) for take in takes] == [(3, {})] * 3
    with av.open(str(takes[0].movies("dslr00")[0])) as movie:
        assert len(list(movie.decode(video=0))) == 10


def test_a_busy_camera_is_retried_and_a_hung_one_holds_up_no_neighbour(fleet, pc, all_cleared):
    hung, neighbour, busy = fleet.cameras.values()
    hung.hung = busy.busy = True
    take = pc.open_take()
    eventually(lambda: neighbour.rolling)
    busy.busy = False
    report = pc.wait(lambda report: report.rolling)
    assert list(report.missing) == ["dslr00"]
    busy.busy = True
    pc.stop()
    eventually(lambda: held_by(take, neighbour))
    assert busy.rolling
    hung.hung = busy.busy = False
    all_cleared()
    assert [held_by(take, camera) for camera in (hung, neighbour, busy)] == [
        [],
        bytes_of(*neighbour.filmed),
        bytes_of(*busy.filmed),
    ]
    assert take.summary()["missing_cameras"] == ["dslr00"]
    pc.wait(lambda report: not report.missing)


def test_a_camera_that_sleeps_or_is_unplugged_is_named_and_comes_back(fleet, pc, all_cleared):
    asleep, unplugged, _ = fleet.cameras.values()
    fleet.unplug("dslr00")
    asleep.switch_off()
    assert "asleep" in pc.wait(lambda report: report.missing).missing["dslr00"]
    first = pc.start()
    fleet.unplug("dslr01")
    pc.stop()
    assert pc.wait(lambda report: report.failed).failed == [first.path.name]
    assert "1 of 3 DSLR movies" in kinds(first)["movies_missing"]
    assert kinds(first)["camera_missing"].startswith("dslr00: ")
    fleet.plug("dslr00")
    fleet.plug("dslr01", "pi00")  # another socket
    pc.wait(lambda report: not report.missing)
    second = film(pc)
    all_cleared()
    assert [held_by(take, unplugged) for take in (first, second)] == [bytes_of(movie) for movie in unplugged.filmed]
    assert [held_by(take, asleep) for take in (first, second)] == [[], bytes_of(*asleep.filmed)]
    assert "dslr01: its host lost touch" in kinds(first)["movie_interrupted"]


def test_a_full_card_ends_its_movie_early_and_keeps_its_camera_out(fleet, pc, all_cleared):
    camera = fleet.cameras["dslr01"]
    camera.card_bytes = 3_000_000
    take = pc.start()
    eventually(lambda: camera.filmed)
    pc.stop()
    all_cleared()
    assert held_by(take, camera) == bytes_of(*camera.filmed)
    assert "dslr01: it stopped by itself" in kinds(take)["movie_interrupted"]
    camera.card_bytes = 1000
    fleet.plug("dslr01")
    pc.wait(lambda report: "card has no room" in report.missing.get("dslr01", ""))


def test_wrong_settings_are_put_right_or_named_and_a_wrong_rate_marks_the_take(fleet, start_pc, all_cleared):
    nudged, on_auto, deaf = fleet.cameras.values()
    deaf.ignored, nudged.ignored = {canon.ISO}, {canon.AUTO_POWER_OFF}
    on_auto.choices[canon.SHUTTER] = [0x68]
    pc = start_pc(ready=False, canon=fleet.rig()["canon"] | {"settings": {"Aperture": "F5.6", "iso": 1600}})
    missing = pc.wait(lambda report: len(report.missing) == 2 and "ignores" in report.missing.get("dslr02", "")).missing
    assert "doesn't offer shutterspeed 1/200, but 1/60" in missing["dslr01"]
    assert "ignores iso 1600" in missing["dslr02"]
    deaf.ignored = set()
    on_auto.change(canon.SHUTTER, 0x68, [0x68, 0x75])
    pc.wait(lambda report: not report.missing)
    nudged.change(canon.APERTURE, 0x40)
    on_auto.rate_hz = Fraction(25)
    take = pc.start()
    assert [(camera.values[canon.APERTURE], camera.values[canon.ISO]) for camera in fleet.cameras.values()] == [
        (0x30, 0x68)
    ] * 3
    pc.stop()
    all_cleared()
    assert kinds(take) == {"movie_format": "dslr01: it films 160x90 at 25 Hz, and the rig says 160x90 at 30"}
    pc.wait(lambda report: "dslr01: it films" in report.warning and "dslr00: it ignores autopoweroff" in report.warning)


def test_split_unannounced_and_foreign_movies_are_each_told_apart(fleet, pc, all_cleared):
    split, silent, pressed = fleet.cameras.values()
    split.split_bytes, silent.announces_nothing = 3_000_000, True
    pressed.press_record()
    time.sleep(0.7)
    take = film(pc, 0.7)
    all_cleared()
    assert len(split.filmed) > 1
    assert held_by(take, split) == bytes_of(*split.filmed)
    assert held_by(take, silent) == bytes_of(*silent.filmed)
    own, ours = pressed.filmed
    assert held_by(take, pressed) == bytes_of(ours)
    assert list(pressed.card.values()) == [own]


def test_a_movie_that_may_be_anothers_stays_on_its_card(fleet, pc, all_cleared):
    camera = fleet.cameras["dslr02"]
    take = pc.start()
    fleet.unplug("dslr02")
    pc.stop()
    for _ in range(3):  # someone stops it, and films something of their own
        camera.press_record()
        time.sleep(0.3)
        camera.catch_up()
    fleet.plug("dslr02")
    all_cleared()
    assert not held_by(take, camera)
    assert len(camera.card) == 2
    assert "Left on the card: MVI_0001.MP4, MVI_0002.MP4" in kinds(take)["camera_missing"]


def test_a_movie_that_is_misreported_unreadable_or_undeletable_stays_and_holds_up_nothing(fleet, pc):
    short, unreadable, locked = fleet.cameras.values()
    first_handle, info, read, delete = 3, short._object_info, unreadable._read, locked._delete

    def understate(handle):
        described = info(handle)
        return described[:8] + (1000).to_bytes(4, "little") + described[12:] if handle == first_handle else described

    short._object_info, short._preview = understate, lambda: 0x2002
    unreadable._read = lambda handle, at, count: (
        0x2002 if (handle, at) == (first_handle, 0) else read(handle, at, count)
    )
    locked._delete = lambda handle: 0x200D if handle == first_handle else delete(handle)
    first = film(pc)
    report = pc.wait(lambda report: "can't be deleted" in report.warning and "can't be read" in report.problem)
    assert "dslr01: MVI_0001.MP4" in report.problem
    second = pc.start()
    with pytest.raises(HostError, match="no live view"):
        HostClient(fleet.hosts["pi00"], fleet.token_file.read_text()).ask("GET", f"/cameras/{short.serial}/preview")
    pc.stop()
    eventually(lambda: second.summary()["movies"] == 3 and all(len(c.card) == 1 for c in fleet.cameras.values()))
    assert not kinds(second)
    assert all(first_handle in camera.card for camera in fleet.cameras.values())
    assert "dslr00: what the camera sent is no whole movie" in kinds(first)["movie_format"]
    assert "has not arrived" in robostage("verify", first.path).stdout


def test_an_armed_camera_that_was_never_told_to_start_claims_nobodys_movie(fleet, pc, all_cleared):
    straggler, _, camera = fleet.cameras.values()
    straggler.hung = True  # which keeps the others armed and waiting
    take = pc.open_take()
    eventually(lambda: (ledger := take.ledger()) and ledger.cameras["dslr02"].roll)
    fleet.kill("pi01")
    straggler.hung = False
    pc.wait(lambda report: report.rolling)
    pc.stop()
    camera.press_record()
    time.sleep(0.2)
    fleet.boot("pi01")
    all_cleared()
    assert camera.rolling
    assert not camera.told_to_record_s
    assert "dslr02" in take.summary()["missing_cameras"]
